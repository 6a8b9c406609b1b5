# A proposal waits for the annotation that approves it.
- group: kafka.strimzi.io
  kind: KafkaRebalance
  ready: self.status.conditions.exists(c, c.type in ['Ready', 'Stopped', 'ReconciliationPaused'] && c.status == 'True')
  paused: >-
    self.status.conditions.exists(c, c.type == 'ProposalReady' && c.status == 'True') &&
    self.metadata.?annotations[?'strimzi.io/rebalance-auto-approval'].orValue('') != 'true'

# Trouble is the condition NotReady. A KafkaNodePool has no conditions, and warnings stand beside Ready.
- group: kafka.strimzi.io
  kind: "*"
  ready: >-
    self.status.?conditions.orValue([]).all(c,
      c.type == 'NotReady' ? c.status != 'True' : c.type != 'Ready' || c.status == 'True')
