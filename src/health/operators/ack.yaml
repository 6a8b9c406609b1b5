# AWS Controllers for Kubernetes. ACK.Terminal names no generation, so it may be about the spec before a fix.
- group: "*.services.k8s.aws"
  kind: "*"
  ready: >-
    self.status.conditions.exists(c, c.type == 'ACK.ResourceSynced' && c.status == 'True') &&
    !self.status.conditions.exists(c, c.type in ['ACK.Terminal', 'ACK.Recoverable'] && c.status == 'True')
  message: >-
    self.status.conditions.filter(c, c.type in ['ACK.Terminal', 'ACK.Recoverable'] && c.status == 'True')
    .map(c, c.?message.orValue(c.type)).join('; ')
