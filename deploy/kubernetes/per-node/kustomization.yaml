# A daemon on each node, which its trainers reach in shared memory. One replica stays, as the rendezvous.
# Its hostPath volume needs a namespace with Pod Security's level `privileged`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - daemons
replicas:
  - { name: shardfeed, count: 1 }
