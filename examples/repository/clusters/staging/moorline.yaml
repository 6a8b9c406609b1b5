apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: database
spec:
  path: ../../charts/postgres
  namespace: shop-staging
  helm:
    valuesFiles: [database-values.yaml]
---
apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: shop
spec:
  path: ../../apps/shop/staging
  namespace: shop-staging
  dependsOn: [database]
