apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: shop
spec:
  path: manifests
  namespace: shop-${ENVIRONMENT}
  dependsOn: [database]
  vars:
    REPLICAS: 1
  drift:
    ignore:
      # A vertical autoscaler may set these.
      - {group: apps, kind: Deployment, paths: ["/spec/template/spec/containers/*/resources"]}
