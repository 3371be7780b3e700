# A daemon on each node, which its trainers reach in shared memory. One replica stays, as the rendezvous.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - daemons
replicas:
  - { name: shardfeed, count: 1 }
patches:
  - patch: |-
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: train-fashion
      spec:
        template:
          spec:
            containers:
              - name: trainer
                env:
                  - { name: SHARDFEED_SERVER, value: "unix:/run/shardfeed/socket" }
                volumeMounts:
                  - { name: socket, mountPath: /run/shardfeed }
            volumes:
              - { name: socket, hostPath: { path: /run/shardfeed, type: DirectoryOrCreate } }
