apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: database
spec:
  extends: ../../apps/database/release.yaml
  vars: {ENVIRONMENT: staging}
---
apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: shop
spec:
  extends: ../../apps/shop/release.yaml
  vars: {ENVIRONMENT: staging}
  components: [../../apps/shop/components/preview]
  images:
    - {name: nginx, newTag: 1.27.4}
