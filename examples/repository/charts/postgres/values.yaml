database: shop
storage: 10Gi
resources:
  requests:
    cpu: 100m
    memory: 256Mi
