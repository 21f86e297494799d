---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appstate-controller
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - appstate.dev
  resources:
  - appstateheartbeats
  verbs:
  - get
  - list
- apiGroups:
  - appstate.dev
  resources:
  - appstates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - appstate.dev
  resources:
  - appstates/status
  verbs:
  - patch
- apiGroups:
  - appstate.dev
  resources:
  - appstatesegments
  verbs:
  - get
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: appstate-controller
  namespace: appstate-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - appstate-controller
  resources:
  - leases
  verbs:
  - get
  - update
