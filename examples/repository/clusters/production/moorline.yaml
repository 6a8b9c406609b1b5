apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: database
spec:
  path: ../../charts/postgres
  namespace: shop-production
  helm:
    valuesFiles: [database-values.yaml]
---
apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: shop
spec:
  path: ../../apps/shop/production
  namespace: shop-production
  dependsOn: [database]
  health:
    timeout: 10m
  onFailure: rollback
