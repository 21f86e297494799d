apiVersion: appstate.dev/v1alpha1
kind: AppState
metadata: {name: kv}
---
apiVersion: v1
kind: Service
metadata: {name: kv}
spec:
  selector: {app: kv}
  ports:
  - {name: https, port: 8501, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kv}
spec:
  selector: {matchLabels: {app: kv}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kv}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: kv}}
  template:
    metadata: {labels: {app: kv}}
    spec:
      serviceAccountName: kv
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: kv}}}
      volumes:
      - {name: credentials, secret: {secretName: kv}}
      containers:
      - name: serve
        image: appstate
        imagePullPolicy: IfNotPresent
        command: [kubectl-appstate, serve, kv]
        args: ["--listen=:8501", --cert-dir=/credentials, --token-file=/credentials/tokens, "--health-addr=:8081"]
        ports:
        - {name: https, containerPort: 8501}
        - {name: metrics, containerPort: 8081}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
        # The Service stops sending new connections before the server closes.
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        resources: {requests: {cpu: 50m, memory: 64Mi}}
        volumeMounts:
        - {name: credentials, mountPath: /credentials, readOnly: true}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
