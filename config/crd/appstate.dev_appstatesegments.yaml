---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    appstate.dev/guarded: "true"
  name: appstatesegments.appstate.dev
spec:
  group: appstate.dev
  names:
    kind: AppStateSegment
    listKind: AppStateSegmentList
    plural: appstatesegments
    singular: appstatesegment
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AppStateSegment holds a compressed part of an AppState's packed keys. The client library
          creates and deletes segments, and admission refuses to delete one by hand.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          data:
            description: data is the content, in base64. It never changes.
            maxLength: 1400000
            type: string
            x-kubernetes-validations:
            - message: a segment never changes
              rule: self == oldSelf
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
        required:
        - data
        type: object
    served: true
    storage: true
