# An analysis takes as long as its steps, and Flagger ends it by its own limits, so it has no timeout here.
#
# The phase `Failed` stays until Flagger notices the next change of its target, which is another object. As `failed`
# it would fail the very commit that brings the fix, so it is left to the timeout.
- group: flagger.app
  kind: Canary
  ready: self.status.phase in ['Initialized', 'Succeeded']
  paused: self.status.phase in ['Waiting', 'WaitingPromotion', 'Progressing']
  resumes: self.status.phase == 'Progressing'
