# The replicas' pod, as a DaemonSet on a Unix socket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base/replicas
patches:
  - target: { kind: StatefulSet }
    options: { allowKindChange: true, allowNameChange: true }
    patch: |-
      - { op: replace, path: /kind, value: DaemonSet }
      - { op: replace, path: /metadata/name, value: shardfeed-node }
      - { op: remove, path: /spec/serviceName }
      - { op: remove, path: /spec/replicas }
      - { op: remove, path: /spec/podManagementPolicy }
      - { op: remove, path: /spec/template/spec/topologySpreadConstraints }
      - { op: replace, path: /spec/selector/matchLabels/app.kubernetes.io~1component, value: node }
      - { op: replace, path: /spec/template/metadata/labels/app.kubernetes.io~1component, value: node }
      - op: add
        path: /spec/template/spec/tolerations
        value: [{ key: nvidia.com/gpu, operator: Exists }]
      - { op: replace, path: /spec/template/spec/containers/0/args/2, value: "--listen=unix:/run/shardfeed/socket" }
      - { op: remove, path: /spec/template/spec/containers/0/ports/0 }
      # The folder, and not the socket, which is made anew at each start.
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: { name: socket, mountPath: /run/shardfeed }
      - op: add
        path: /spec/template/spec/volumes/-
        value: { name: socket, hostPath: { path: /run/shardfeed, type: DirectoryOrCreate } }
      # The kubelet makes that folder root's.
      - op: add
        path: /spec/template/spec/initContainers
        value:
          - name: own-folder
            image: shardfeed:0.1.0
            command: [chown, "10001:10001", /run/shardfeed]
            securityContext:
              runAsNonRoot: false
              runAsUser: 0
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: { drop: [ALL], add: [CHOWN] }
            volumeMounts:
              - { name: socket, mountPath: /run/shardfeed }
