apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shardfeed
spec:
  serviceName: shardfeed
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: shardfeed
      app.kubernetes.io/component: replica
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shardfeed
        app.kubernetes.io/component: replica
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: shardfeed
      containers:
        - name: shardfeed
          image: shardfeed:0.1.0
          args:
            - --config=/etc/shardfeed/config/shardfeed.toml
            - --cache-dir=/var/cache/shardfeed
            - --listen=0.0.0.0:50551
          ports:
            - { name: grpc, containerPort: 50551 }
            - { name: metrics, containerPort: 50552 }
          # Kubernetes' gRPC probes can't do TLS.
          readinessProbe:
            httpGet: { scheme: HTTPS, port: metrics, path: /readyz }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { scheme: HTTPS, port: metrics, path: /healthz }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "4", memory: 8Gi, ephemeral-storage: 10Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/shardfeed/config, readOnly: true }
            - { name: tls, mountPath: /etc/shardfeed/tls, readOnly: true }
            - { name: tokens, mountPath: /etc/shardfeed/tokens, readOnly: true }
            - { name: data, mountPath: /data, readOnly: true }
            - { name: cache, mountPath: /var/cache/shardfeed }
      volumes:
        - { name: config, configMap: { name: shardfeed } }
        - { name: tls, secret: { secretName: shardfeed-tls } }
        - { name: tokens, secret: { secretName: shardfeed-tokens } }
        - { name: data, persistentVolumeClaim: { claimName: shardfeed-data, readOnly: true } }
        - { name: cache, emptyDir: { sizeLimit: 10Gi } }
