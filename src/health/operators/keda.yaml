# Active is false while there is no load. Fallback is true while a scaler keeps failing. Paused is a choice.
- group: keda.sh
  kind: ScaledObject
  ready: &ready >-
    self.status.conditions.exists(c, c.type in ['Ready', 'Paused'] && c.status == 'True') &&
    !self.status.conditions.exists(c, c.type == 'Fallback' && c.status == 'True' || c.type == 'Ready' && c.status == 'False')
  message: &message >-
    self.status.conditions.filter(c, c.type == 'Ready' && c.status != 'True' || c.type == 'Fallback' && c.status == 'True')
    .map(c, c.message).join('; ')
- {group: keda.sh, kind: ScaledJob, ready: *ready, message: *message}
