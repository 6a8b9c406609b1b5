# Earlier versions write `ready` instead of the condition.
- group: kyverno.io
  kind: Policy
  ready: &ready >-
    has(self.status.conditions)
      ? self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
      : self.status.ready
- {group: kyverno.io, kind: ClusterPolicy, ready: *ready}
