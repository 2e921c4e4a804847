apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  type: ExternalName
  externalName: db.example.internal
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: vacuum
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: shop
          restartPolicy: Never
          containers:
            - name: vacuum
              image: postgres:18
              command: [vacuumdb, --all, --analyze, --host=db, --username=postgres]
              env:
                - name: PGPASSWORD
                  valueFrom:
                    secretKeyRef: {name: db, key: password}
