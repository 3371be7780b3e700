# Headless, so that clients see every ready replica and choose for themselves.
apiVersion: v1
kind: Service
metadata:
  name: shardfeed
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: shardfeed
    app.kubernetes.io/component: replica
  ports:
    - { name: grpc, port: 50551, targetPort: grpc }
    - { name: metrics, port: 50552, targetPort: metrics }
---
# All ranks of a group must meet at one daemon.
apiVersion: v1
kind: Service
metadata:
  name: shardfeed-rendezvous
spec:
  selector:
    app.kubernetes.io/name: shardfeed
    app.kubernetes.io/component: replica
    apps.kubernetes.io/pod-index: "0"
  ports:
    - { name: grpc, port: 50551, targetPort: grpc }
