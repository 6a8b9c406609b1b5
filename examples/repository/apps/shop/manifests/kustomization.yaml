apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - migration.yaml
  - service.yaml
configMapGenerator:
  - name: shop
    literals:
      - CURRENCY=EUR
      - LOG_LEVEL=info
