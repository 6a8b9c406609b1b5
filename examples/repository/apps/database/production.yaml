storage: 50Gi
resources:
  requests:
    cpu: "1"
    memory: 2Gi
