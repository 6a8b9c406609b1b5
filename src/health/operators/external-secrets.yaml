- group: external-secrets.io
  kind: ExternalSecret
  ready: &ready self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
- {group: external-secrets.io, kind: PushSecret, ready: *ready}
- {group: external-secrets.io, kind: SecretStore, ready: *ready}
- {group: external-secrets.io, kind: ClusterSecretStore, ready: *ready}

# Older controllers append Ready, PartiallyReady or NotReady, and leave the earlier ones true.
- group: external-secrets.io
  kind: ClusterExternalSecret
  ready: >-
    [self.status.conditions[size(self.status.conditions) - 1]].all(c, c.type == 'Ready' && c.status == 'True')
  message: self.status.failedNamespaces.map(n, n['namespace'] + ' (' + n.reason + ')').join(', ')
