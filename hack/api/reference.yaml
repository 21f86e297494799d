# How crd-ref-docs writes docs/api.md.
processor:
  ignoreTypes: [List$]
  ignoreFields: [TypeMeta$]
render:
  kubernetesVersion: "1.34"
