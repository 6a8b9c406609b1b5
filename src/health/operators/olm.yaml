# With manual approval, an installed operator is well while a newer version waits. A first install is paused.
- group: operators.coreos.com
  kind: Subscription
  ready: >-
    has(self.status.installedCSV) &&
    !self.status.?conditions.orValue([]).exists(c,
      c.type in ['InstallPlanFailed', 'ResolutionFailed', 'BundleUnpackFailed'] && c.status == 'True') &&
    (self.status.state in ['AtLatestKnown', 'UpgradeAvailable'] ||
      self.status.conditions.exists(c, c.reason == 'RequiresApproval' && c.status == 'True'))
  paused: >-
    !has(self.status.installedCSV) &&
    self.status.conditions.exists(c, c.reason == 'RequiresApproval' && c.status == 'True')
  message: self.status.conditions.filter(c, c.status == 'True').map(c, c.?message.orValue(c.reason)).join('; ')
