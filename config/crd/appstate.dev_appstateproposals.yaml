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
  name: appstateproposals.appstate.dev
spec:
  group: appstate.dev
  names:
    kind: AppStateProposal
    listKind: AppStateProposalList
    plural: appstateproposals
    singular: appstateproposal
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AppStateProposal carries one process's waiting writes to the process that commits for all
          writers of an AppState. The client library creates and deletes proposals. They hold no state, and
          deleting one by hand only delays its writes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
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
          sealed:
            description: sealed holds the writes, encrypted with a key that is in
              the AppState.
            maxLength: 131072
            type: string
        type: object
    served: true
    storage: true
