apiVersion: batch/v1
kind: Job
metadata:
  name: script
  annotations:
    # Under Argo CD, each sync runs the Job anew, once the AppStates of the wave before are projected.
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: "1"
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: script
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes:
      - {name: script, configMap: {name: script, defaultMode: 0555}}
      - {name: plugin, emptyDir: {}}
      containers:
      - name: from-directory
        image: busybox:1.37
        command: [/scripts/run.sh, directory]
        volumeMounts:
        - {name: script, mountPath: /scripts}
        - {name: plugin, mountPath: /appstate}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      - name: from-subpath
        image: busybox:1.37
        command: [/opt/run.sh, subpath]
        volumeMounts:
        - {name: script, mountPath: /opt/run.sh, subPath: run.sh}
        - {name: plugin, mountPath: /appstate}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      initContainers:
      - name: copy-plugin
        image: appstate
        imagePullPolicy: IfNotPresent
        command: [kubectl-appstate, copy-self, /appstate]
        volumeMounts:
        - {name: plugin, mountPath: /appstate}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
