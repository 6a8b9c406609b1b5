storage: 1Gi
