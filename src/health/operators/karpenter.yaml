- group: karpenter.sh
  kind: NodeClaim
  ready: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')

# Before 1.0 these have a status without conditions.
- group: karpenter.sh
  kind: NodePool
  ready: &ready >-
    !has(self.status.conditions) || self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
- {group: karpenter.k8s.aws, kind: EC2NodeClass, ready: *ready}
