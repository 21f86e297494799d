# The settings of a service in production. Git declares them, operators change them with kubectl appstate
# set and edit, and pods mount the ConfigMap checkout-config. CI runs: kubectl appstate check -f checkout.yaml
apiVersion: appstate.dev/v1alpha1
kind: AppState
metadata:
  name: checkout
  labels: {app.kubernetes.io/name: checkout}
spec:
  protected: true
  defaults:
    region: eu-1
    timeout: 30s
    tenants/default/limit: "100"
    settings.json: |
      {"url": "https://payments.example.com", "retry": {"attempts": 3, "backoff": "200ms"}}
  types:
  - {key: region, pattern: "^[a-z]+-[0-9]$", readOnly: true}
  - {key: timeout, type: Duration}
  - {key: "tenants/*/limit", type: Integer, minimum: 0}
  - {key: "tenants/*/suspended", type: Boolean}
  - key: settings.json
    type: JSON
    schema:
      type: object
      required: [url]
      additionalProperties: false
      properties:
        url: {type: string, format: uri}
        retry:
          type: object
          additionalProperties: false
          properties:
            attempts: {type: integer, minimum: 1, maximum: 10}
            backoff: {type: string, format: duration}
  projections:
  - name: checkout-config
    keys: [region, timeout, settings.json]
    items:
    - {as: tenants.json, prefix: tenants/}
