apiVersion: v1
kind: Service
metadata:
  name: fencepost
  labels:
    app.kubernetes.io/name: fencepost
spec:
  selector:
    app.kubernetes.io/name: fencepost
  # List a node's port before its broker joins. docs/reference/addresses.md has the layouts for other ids.
  ports:
    - { name: bootstrap, port: 19092 }
    - { name: node-0, port: 19093 }
    - { name: node-1, port: 19094 }
    - { name: node-2, port: 19095 }
    - { name: node-3, port: 19096 }
    - { name: node-4, port: 19097 }
    - { name: node-5, port: 19098 }
---
# A separate Service, so that exposing the clients' ports does not expose the admin port.
apiVersion: v1
kind: Service
metadata:
  name: fencepost-admin
  labels:
    app.kubernetes.io/name: fencepost
spec:
  selector:
    app.kubernetes.io/name: fencepost
  # A headless Service names each replica for Prometheus.
  clusterIP: None
  # A proxy that is not ready still has metrics and a status page.
  publishNotReadyAddresses: true
  ports:
    - { name: admin, port: 19000 }
