apiVersion: v1
kind: Service
metadata:
  name: shop-db
  namespace: default
  annotations:
    crossplane.io/composition-resource-name: service
spec:
  clusterIP: 10.96.0.17
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: shop
  namespace: default
  annotations:
    crossplane.io/composition-resource-name: quota
status:
  hard:
    count/jobs.batch: "5"
