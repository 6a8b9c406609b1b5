# Available is `Degraded` while only some Pods are ready. Earlier operators write only the counts.
- group: monitoring.coreos.com
  kind: Prometheus
  ready: &ready >-
    self.spec.?paused.orValue(false) || self.spec.?replicas.orValue(1) == 0 ||
    (has(self.status.conditions)
      ? self.status.conditions.all(c, !(c.type in ['Available', 'Reconciled']) || c.status == 'True' &&
          (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.generation))
      : self.status.unavailableReplicas == 0)
- {group: monitoring.coreos.com, kind: PrometheusAgent, ready: *ready}
- {group: monitoring.coreos.com, kind: Alertmanager, ready: *ready}
- {group: monitoring.coreos.com, kind: ThanosRuler, ready: *ready}
