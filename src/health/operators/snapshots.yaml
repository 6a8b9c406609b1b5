# The snapshot controller keeps trying after an error.
- group: snapshot.storage.k8s.io
  kind: VolumeSnapshot
  ready: &ready self.status.readyToUse
  message: &message self.status.error.message
- {group: snapshot.storage.k8s.io, kind: VolumeSnapshotContent, ready: *ready, message: *message}
