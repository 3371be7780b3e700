# The example Job, for a daemon on each node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../replicas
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
