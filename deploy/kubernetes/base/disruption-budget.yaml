apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardfeed
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: shardfeed
      app.kubernetes.io/component: replica
