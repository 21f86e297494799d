# Refuses to delete an AppState that would take state with it. The CRD's own rules never see a deletion.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-protection
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    appstate.dev/revision: "2"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [appstate.dev]
      apiVersions: ["*"]
      resources: [appstates]
      operations: [DELETE]
  variables:
  - name: state
    expression: dyn(oldObject)
  - name: plainKeys
    expression: size(variables.state.?data.orValue({})) + size(variables.state.?binaryData.orValue({}))
  - name: packedKeys
    expression: string(variables.state.?extensions.?totals.orValue('')).find('^[0-9]{1,9}')
  - name: keys
    expression: "variables.plainKeys + (variables.packedKeys == '' ? 0 : int(variables.packedKeys))"
  - name: protected
    expression: >-
      variables.state.?spec.?protected.orValue(
      variables.keys > 0 && size(variables.state.metadata.?ownerReferences.orValue([])) == 0) == true
  # The name comes from the object, since a request that deletes a collection has none.
  - name: name
    expression: string(variables.state.metadata.name)
  validations:
  # A refusal could not save a namespace that is being deleted, and would keep it from ever going.
  - expression: "!variables.protected || namespaceObject.?status.?phase.orValue('') == 'Terminating'"
    reason: Forbidden
    messageExpression: >-
      (variables.state.?spec.?protected.hasValue() ? 'spec.protected is set, and deleting' : 'deleting') +
      ' this AppState would lose its state, which has ' + string(variables.keys) + (variables.keys == 1 ? ' written key' : ' written keys') +
      '. Save it with: kubectl appstate export -n ' + request.namespace + ' ' + variables.name + ' > ' + variables.name + '.json' +
      ' To allow the deletion, run: kubectl patch -n ' + request.namespace + ' appstate ' + variables.name +
      ' --type=merge -p \'{"spec":{"protected":false}}\''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-protection
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-protection
  validationActions: [Deny]
---
# Deleting a CRD deletes all its objects, and admission sees none of those deletions.
#
# Admission cannot guard policies. So each of ours, and its binding, has a finalizer, with which
# it stays in force after kubectl delete -k. docs/guides/install.md has the step that lifts all this.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-crds
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: ["*"]
      resources: [customresourcedefinitions]
      operations: [DELETE]
  matchConditions:
  - name: is-ours
    expression: dyn(oldObject).spec.group == 'appstate.dev'
  variables:
  - name: name
    expression: string(dyn(oldObject).metadata.name)
  validations:
  - expression: dyn(oldObject).metadata.?annotations[?'appstate.dev/allow-deletion'].orValue('') == 'true'
    reason: Forbidden
    messageExpression: >-
      'deleting this CRD would lose ' +
      {'appstatesegments.appstate.dev': 'the packed keys', 'appstateheartbeats.appstate.dev': 'the sessions and locks',
      'appstateproposals.appstate.dev': 'the waiting writes'}[?variables.name].orValue('all state') +
      ' of every AppState in the cluster. Save them with kubectl appstate export --all.' +
      ' To allow the deletion, run: kubectl annotate crd ' + variables.name + ' appstate.dev/allow-deletion=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-crds
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-crds
  validationActions: [Deny]
