apiVersion: v1
kind: Pod
metadata: {name: clock-writer}
spec:
  serviceAccountName: clock-writer
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: writer
    image: curlimages/curl:8.11.1
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    command:
    - sh
    - -c
    - |
      cd /var/run/secrets/kubernetes.io/serviceaccount
      api=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/apis/appstate.dev/v1alpha1
      while :; do
        curl --silent --show-error --fail --max-time 10 --output /dev/null --request PATCH \
          --cacert ca.crt --header "Authorization: Bearer $(cat token)" \
          --header 'Content-Type: application/merge-patch+json' \
          --data "{\"data\": {\"time\": \"$(date -u +%FT%TZ)\"}}" \
          "$api/namespaces/$(cat namespace)/appstates/clock?fieldManager=clock-writer"
        sleep 2
      done
