storage: 200Gi
