apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: ${REPLICAS}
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
          env:
            - name: PUBLIC_URL
              value: https://shop.${DOMAIN:=staging.example.com}
          envFrom:
            - configMapRef:
                name: shop
          ports:
            - name: http
              containerPort: 80
          readinessProbe:
            httpGet:
              port: http
