# An example: two pods of one rank each.
apiVersion: batch/v1
kind: Job
metadata:
  name: train-fashion
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: train-fashion
    spec:
      subdomain: train-fashion
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: trainer
          image: shardfeed-trainer:0.1.0
          command: [python, /opt/train_fashion.py]
          env:
            - name: RANK # For torch.distributed.
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - { name: WORLD_SIZE, value: "2" }
            - { name: LOCAL_RANK, value: "0" }
            - { name: MASTER_ADDR, value: train-fashion-0.train-fashion }
            - { name: MASTER_PORT, value: "29500" }
            - { name: SHARDFEED_SERVER, value: "shardfeed:50551" }
            - { name: SHARDFEED_RENDEZVOUS, value: "shardfeed-rendezvous:50551" }
            - { name: SHARDFEED_TOKEN_FILE, value: /etc/shardfeed/client/token }
            - { name: SHARDFEED_TLS_CA, value: /etc/shardfeed/client/ca.crt }
            - { name: SHARDFEED_TLS_SERVER_NAME, value: shardfeed }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: client, mountPath: /etc/shardfeed/client, readOnly: true }
      volumes:
        - { name: client, secret: { secretName: shardfeed-client } }
---
# Gives rank 0's pod its name.
apiVersion: v1
kind: Service
metadata:
  name: train-fashion
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: train-fashion
