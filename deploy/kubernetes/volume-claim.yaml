# Operators' overrides and the admin token, which outlive the pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fencepost-state
  labels:
    app.kubernetes.io/name: fencepost
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
