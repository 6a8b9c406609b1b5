# Ceph also warns of what harms no data, such as a crash report that nobody has archived.
- group: ceph.rook.io
  kind: CephCluster
  ready: >-
    self.status.?state.orValue('Created') in ['Created', 'Connected'] &&
    (self.status.ceph.health == 'HEALTH_OK' || self.status.ceph.health == 'HEALTH_WARN' &&
      !self.status.ceph.details.exists(check,
        ['_DOWN', '_DEGRADED', '_FULL', '_AVAILABILITY'].exists(ending, check.endsWith(ending))))
  message: >-
    self.status.ceph.health + ': ' + self.status.ceph.details.map(check, self.status.ceph.details[check].message).join('; ')
- group: ceph.rook.io
  kind: CephObjectStore
  ready: self.status.phase in ['Ready', 'Connected']
