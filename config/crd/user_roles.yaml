# These let the built-in roles view, edit and admin reach AppStates. They are installed with the
# CRD, since state outlasts the controller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appstate-view
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [appstate.dev]
  resources: [appstates, appstatesegments, appstateheartbeats, appstateproposals]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appstate-edit
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [appstate.dev]
  resources: [appstates, appstatesegments, appstateheartbeats, appstateproposals]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# An administrator can grant only rights that they hold, and a controller in their namespace needs these.
# Kubernetes lets them write the same events already, through its core API.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appstate-admin
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [appstate.dev]
  resources: [appstates/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
