apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fencepost
  labels:
    app.kubernetes.io/name: fencepost
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fencepost
