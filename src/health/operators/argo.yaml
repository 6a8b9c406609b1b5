# Argo Rollouts. A Rollout with `workloadRef` keeps its generation when its workload changes, so an abort may be
# about the version before. It is then left to the timeout. So is InvalidSpec, which also means that a Service or
# a template does not exist yet. Controllers before 1.0 write no phase.
- group: argoproj.io
  kind: Rollout
  failed: >-
    !has(self.spec.workloadRef) && (
      self.status.?abort.orValue(false) ||
      self.status.conditions.exists(c, c.reason == 'ProgressDeadlineExceeded') ||
      self.status.phase == 'Degraded' && !self.status.?message.orValue('').startsWith('InvalidSpec'))
  # `spec.paused` with no update under way is a choice, and holds nothing back.
  paused: >-
    size(self.status.pauseConditions) > 0 ||
    (self.spec.?paused.orValue(false)
      ? self.status.?stableRS.orValue('none') != self.status.?currentPodHash.orValue('')
      : self.status.phase == 'Paused')
  resumes: >-
    !self.spec.?paused.orValue(false) && size(self.status.pauseConditions) > 0 &&
    self.status.pauseConditions.all(p,
      p.reason == 'CanaryPauseStep' &&
        has(self.spec.strategy.canary.steps[self.status.currentStepIndex].pause.duration) ||
      p.reason == 'BlueGreenPause' && self.spec.strategy.blueGreen.autoPromotionSeconds > 0 &&
        self.spec.strategy.blueGreen.?autoPromotionEnabled.orValue(true))
  ready: >-
    (self.status.?phase.orValue('') == 'Healthy' ||
      self.status.?phase.orValue('Paused') == 'Paused' &&
      !self.status.?conditions.orValue([]).exists(c, c.type == 'InvalidSpec' && c.status == 'True') &&
      ['replicas', 'updatedReplicas', 'availableReplicas'].all(count,
        self.status[?count].orValue(0) == self.spec.?replicas.orValue(1))) &&
    (!has(self.status.workloadObservedGeneration) ||
      self.metadata.?annotations[?'rollout.argoproj.io/workload-generation']
        .orValue(self.status.workloadObservedGeneration) == self.status.workloadObservedGeneration)
  message: self.status.message

- group: argoproj.io
  kind: AnalysisRun
  ready: &successful self.status.phase == 'Successful'
  failed: &unsuccessful self.status.phase in ['Failed', 'Error', 'Inconclusive']
- {group: argoproj.io, kind: Experiment, ready: *successful, failed: *unsuccessful}

# Argo Workflows.
- group: argoproj.io
  kind: Workflow
  ready: self.status.phase == 'Succeeded'
  failed: self.status.phase in ['Failed', 'Error']
  paused: >-
    self.status.phase == 'Running' && (self.spec.suspend ||
      self.status.nodes.exists(id, self.status.nodes[id].type == 'Suspend' && self.status.nodes[id].phase == 'Running'))
  resumes: >-
    !self.spec.?suspend.orValue(false) && self.spec.templates.exists(t, has(t.suspend.duration))
- group: argoproj.io
  kind: CronWorkflow
  ready: >-
    !has(self.status.conditions) || self.status.conditions == null ||
    !self.status.conditions.exists(c, c.type in ['SpecError', 'SubmissionError'] && c.status == 'True')

# Argo Events: every condition is good when true.
- group: argoproj.io
  kind: EventBus
  ready: &all-true self.status.conditions.all(c, c.status == 'True')
- {group: argoproj.io, kind: EventSource, ready: *all-true}
- {group: argoproj.io, kind: Sensor, ready: *all-true}

# Argo CD.
- group: argoproj.io
  kind: ApplicationSet
  ready: >-
    self.status.conditions.exists(c, c.type == 'ResourcesUpToDate' && c.status == 'True') &&
    !self.status.conditions.exists(c, c.type in ['ErrorOccurred', 'RolloutProgressing'] && c.status == 'True')
