apiVersion: example.org/v1
kind: App
metadata:
  name: shop
  namespace: default
spec:
  jobs: 5
  password: not-a-real-one
