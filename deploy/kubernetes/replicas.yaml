# Three replicas of one model. docs/scaling.md says which secrets to create first.
# Clients name the Service: `--server tacita.NAMESPACE.svc.cluster.local:4433`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tacita
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: tacita}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tacita}
    spec:
      automountServiceAccountToken: false
      # A little over --drain-timeout.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tacita}
      containers:
        - name: tacita
          image: tacita:0.2.0
          args:
            - serve
            - s3://models/cancer.tacita
            - --key=/keys/server.key
            - --allow=/keys/clients.pub
            - --listen=0.0.0.0:4433
            - --metrics=0.0.0.0:9464
            - --state=/state/budgets
            # Each pod counts for itself, from when it was created.
            - --budget=100000
            - --log-format=json
            # Half of the limit below. ResNet-50 needs more of both.
            - --query-memory=2048
          envFrom:
            - secretRef: {name: tacita-store}
          ports:
            - {name: quic, containerPort: 4433, protocol: UDP}
            - {name: tunnel, containerPort: 4433, protocol: TCP}
            - {name: metrics, containerPort: 9464, protocol: TCP}
          # The page appears once the models are loaded, and gives 503 while it cannot serve.
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: keys
          # 288 is 0440: a key that every user can read is refused.
          secret: {secretName: tacita-keys, defaultMode: 288}
        - name: state
          emptyDir: {}
---
# Headless, so the name has a record for each pod that is ready, and clients spread over them.
apiVersion: v1
kind: Service
metadata:
  name: tacita
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: tacita}
  ports:
    - {name: quic, port: 4433, protocol: UDP}
    - {name: tunnel, port: 4433, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tacita
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tacita}
