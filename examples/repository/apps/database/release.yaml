apiVersion: moorline.dev/v1
kind: Release
metadata:
  name: database
spec:
  path: ../../charts/postgres
  namespace: shop-${ENVIRONMENT}
  prune: confirm
  helm:
    valuesFiles:
      - ${ENVIRONMENT}.yaml
      - {path: "clusters/${CLUSTER_NAME}.yaml", optional: true}
    valuesFrom:
      - {configMap: database-settings, key: name, targetPath: database, optional: true}
