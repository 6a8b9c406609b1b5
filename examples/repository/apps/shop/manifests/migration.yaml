apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    moorline.dev/hook: pre-sync
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: postgres:17
          command:
            - psql
            - postgres://postgres@database/shop
            - --command=CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, total numeric NOT NULL)
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef:
                  name: database
                  key: password
