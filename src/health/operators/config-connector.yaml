- group: core.cnrm.cloud.google.com
  kind: "*"
  ready: self.status.healthy
  message: self.status.errors.join('; ')
- group: "*.cnrm.cloud.google.com"
  kind: "*"
  ready: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
