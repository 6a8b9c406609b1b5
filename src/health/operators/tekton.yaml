- group: tekton.dev
  kind: PipelineRun
  ready: &ready self.status.conditions.exists(c, c.type == 'Succeeded' && c.status == 'True')
  failed: &failed self.status.conditions.exists(c, c.type == 'Succeeded' && c.status == 'False')
  paused: self.spec.status == 'PipelineRunPending'
- {group: tekton.dev, kind: TaskRun, ready: *ready, failed: *failed}
