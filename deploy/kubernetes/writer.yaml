# The one writer of some models. docs/replicas.md says what to create first.
apiVersion: v1
kind: Service
metadata:
  name: sedem-writer
spec:
  clusterIP: None
  selector: {app: sedem-writer}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
    - {name: metrics, port: 9464}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sedem-writer
spec:
  # Never more: a second pod would be another set of models, and would be refused the URL.
  replicas: 1
  serviceName: sedem-writer
  selector:
    matchLabels: {app: sedem-writer}
  template:
    metadata:
      labels: {app: sedem-writer}
    spec:
      # The daemon drains its calls for up to 15 seconds, and then publishes and saves.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: sedem
          image: registry.example.com/sedem:0.2.0
          env:
            - {name: SEDEM_PUBLISH, value: "s3://my-bucket/sedem"}
            - {name: SEDEM_TOKEN_FILE, value: /etc/sedem/tokens}
            # torch counts the node's cores, not the pod's.
            - {name: SEDEM_THREADS, value: "1"}
          envFrom:
            - secretRef: {name: sedem-store}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # Health needs no token. The port answers once every model has replayed its log.
          startupProbe: {grpc: {port: 50051}, periodSeconds: 2, failureThreshold: 300}
          readinessProbe: {grpc: {port: 50051}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {grpc: {port: 50051}, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tokens, mountPath: /etc/sedem, readOnly: true}
      volumes:
        - {name: tokens, secret: {secretName: sedem-tokens}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
