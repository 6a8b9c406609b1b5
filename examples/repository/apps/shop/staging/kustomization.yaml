apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - preview-service.yaml
images:
  - name: nginx
    newTag: 1.27.4
configMapGenerator:
  - name: shop
    behavior: merge
    literals:
      - LOG_LEVEL=debug
