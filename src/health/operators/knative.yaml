# Ready is Unknown while a revision rolls out. False is not final: a revision whose Pods start late recovers.
- group: serving.knative.dev
  kind: "*"
  ready: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
