apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - disruption-budget.yaml
images:
  - name: nginx
    newTag: 1.27.3
replicas:
  - name: shop
    count: 3
