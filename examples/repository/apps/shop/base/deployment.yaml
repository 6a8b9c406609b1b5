apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 1
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: nginx
          envFrom:
            - configMapRef:
                name: shop
          ports:
            - name: http
              containerPort: 80
          readinessProbe:
            httpGet:
              port: http
