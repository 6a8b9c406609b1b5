# A hibernated cluster has no Pods, by choice. With `primaryUpdateStrategy: supervised`, an update waits for a
# person to switch the primary over.
- group: postgresql.cnpg.io
  kind: Cluster
  ready: >-
    self.status.conditions.exists(c, c.type == 'cnpg.io/hibernation' && c.status == 'True') ||
    self.status.phase == 'Cluster upgrade delayed' ||
    self.status.phase == 'Cluster in healthy state' &&
      self.status.?conditions.orValue([]).all(c, c.type != 'Ready' || c.status == 'True')
  paused: self.status.phase == 'Waiting for user action'
  message: >-
    self.status.phase + (has(self.status.phaseReason) ? ': ' + self.status.phaseReason : '')
