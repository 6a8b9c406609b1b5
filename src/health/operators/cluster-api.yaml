# The summary condition is Ready in v1beta1, and Available in v1beta2. The phase `Failed` is terminal.
- group: cluster.x-k8s.io
  kind: Cluster
  ready: >-
    self.status.phase == 'Provisioned' &&
    self.status.conditions.all(c, !(c.type in ['Ready', 'Available']) || c.status == 'True')
  failed: &failed self.status.phase == 'Failed'
- group: cluster.x-k8s.io
  kind: Machine
  ready: >-
    self.status.phase == 'Running' && self.status.conditions.all(c, c.type != 'Ready' || c.status == 'True')
  failed: *failed
- group: cluster.x-k8s.io
  kind: MachineDeployment
  ready: >-
    self.status.phase == 'Running' &&
    self.status.?upToDateReplicas.orValue(self.status.?updatedReplicas.orValue(0)) >= self.spec.?replicas.orValue(0)
  failed: *failed

# A pool is `Scaling` whenever an autoscaler outside Cluster API resizes it.
- group: cluster.x-k8s.io
  kind: MachinePool
  ready: >-
    self.status.phase in ['Running', 'Scaling'] &&
    self.status.conditions.all(c, !(c.type in ['Ready', 'Available']) || c.status == 'True')
  failed: *failed
- group: cluster.x-k8s.io
  kind: MachineHealthCheck
  ready: self.status.?currentHealthy.orValue(0) >= self.status.?expectedMachines.orValue(0)
  message: >-
    string(self.status.?currentHealthy.orValue(0)) + ' of ' + string(self.status.expectedMachines) + ' machines healthy'

# It has no condition until a cluster matches.
- group: addons.cluster.x-k8s.io
  kind: ClusterResourceSet
  ready: self.status.?conditions.orValue([]).all(c, c.type != 'ResourcesApplied' || c.status == 'True')

- group: controlplane.cluster.x-k8s.io
  kind: "*"
  ready: >-
    !has(self.status.failureMessage) && self.status.?ready.orValue(true) &&
    self.status.conditions.all(c, c.type in ['Ready', 'Available'] ? c.status == 'True' :
      !(c.type in ['EKSControlPlaneUpdating', 'RollingOut']) || c.status != 'True')
