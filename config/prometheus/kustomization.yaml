# Samples for the Prometheus operator. They are not part of config/default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- alerts.yaml
- monitor.yaml
- reader.yaml
# Grafana's dashboard sidecar finds a ConfigMap by this label.
configMapGenerator:
- name: appstate-dashboard
  namespace: appstate-system
  files: [dashboard.json]
  options: {disableNameSuffixHash: true, labels: {grafana_dashboard: "1"}}
