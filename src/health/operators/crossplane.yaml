- group: stacks.crossplane.io
  kind: "*"
  ready: self.status.conditionedStatus.conditions.all(c, c.status == 'True')

# Ready is about the external resource, and Synced about the last attempt to make it match. Packages have Installed
# and Healthy, and a ProviderConfig has no conditions. `crossplane.io/paused` is a choice, and no fault.
- group: "*.crossplane.io"
  kind: "*"
  ready: &ready >-
    self.status.?conditions.orValue([]).all(c, c.status == 'True' || c.?reason.orValue('') == 'ReconcilePaused' ||
      !(c.type in ['Ready', 'Synced', 'LastAsyncOperation', 'Installed', 'Healthy', 'RevisionHealthy',
        'RuntimeHealthy', 'Established', 'Offered'])) &&
    (!has(self.status.atProvider) && !self.?spec.?forProvider.hasValue() ||
      self.status.conditions.exists(c, c.type == 'Ready' || c.reason == 'ReconcilePaused'))
  paused: &paused >-
    self.status.conditions.exists(c, c.reason == 'ReconcilePaused') &&
    self.status.conditions.exists(c, c.type == 'Ready' && c.status != 'True')
  message: &message >-
    self.status.conditions.filter(c, c.status != 'True').map(c, c.?message.orValue(c.reason)).join('; ')
- {group: "*.upbound.io", kind: "*", ready: *ready, paused: *paused, message: *message}
