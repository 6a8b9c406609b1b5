# A Certificate that is being renewed stays Ready, with `Issuing` beside it.
- group: cert-manager.io
  kind: Certificate
  ready: &ready self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
- {group: cert-manager.io, kind: Issuer, ready: *ready}
- {group: cert-manager.io, kind: ClusterIssuer, ready: *ready}
