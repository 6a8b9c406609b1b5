- group: bitnami.com
  kind: SealedSecret
  ready: self.status.?conditions.orValue([]).all(c, c.type != 'Synced' || c.status == 'True')
