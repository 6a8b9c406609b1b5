apiVersion: v1
kind: Service
metadata:
  name: shop-preview
spec:
  selector:
    app: shop
  ports:
    - port: 8080
      targetPort: http
