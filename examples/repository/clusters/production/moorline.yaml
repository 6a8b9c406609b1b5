apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: database
spec:
  extends: ../../apps/database/release.yaml
  vars: {ENVIRONMENT: production}
  clusters: env=production
  approval: manual
---
apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: shop
spec:
  extends: ../../apps/shop/release.yaml
  vars: {ENVIRONMENT: production, REPLICAS: 3}
  components: [../../apps/shop/components/disruption-budget]
  images:
    - {name: nginx, newTag: 1.27.3}
  onFailure: rollback
  clusters:
    - {name: canary, select: "env=production,ring=0", soak: 30m}
    - {name: rest, select: env=production, maxParallel: 5, tolerate: 1}
