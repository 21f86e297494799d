# A write that replaces data whole removes the keys that apps wrote: a tool sends a manifest that
# lacks them, or a patch sets the field to null. The CRD's own rules cannot tell that from a
# deliberate delete. A policy can, since it also sees who sends a request and who owns each key.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-state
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
      operations: [UPDATE]
  matchConditions:
  - name: not-a-commit-of-the-library
    expression: object.?ledger.?sequence.orValue(0) <= oldObject.?ledger.?sequence.orValue(0)
  variables:
  - name: manager
    expression: dyn(request.options).?fieldManager.orValue('')
  # Before and after the write: the entries of managedFields, and how many keys each one owns.
  - name: owners
    expression: >-
      [dyn(oldObject), dyn(object)].map(o, o.metadata.?managedFields.orValue([]).map(e, dyn({
      'manager': dyn(e.?manager.orValue('')), 'applies': dyn(e.operation == 'Apply'),
      'data': dyn(e.?fieldsV1[?'f:data'].optMap(keys, size(dyn(keys)) - ('.' in dyn(keys) ? 1 : 0)).orValue(0)),
      'binaryData': dyn(e.?fieldsV1[?'f:binaryData'].optMap(keys, size(dyn(keys)) - ('.' in dyn(keys) ? 1 : 0)).orValue(0))
      })))

  # Argo CD names no manager when it replaces. Only an apply or a replacement changes kubectl's
  # record of the last manifest, whichever tool sends it.
  - name: fromManifest
    expression: >-
      variables.manager in ['kubectl-replace', 'kubectl-client-side-apply', 'helm', 'helm-controller', 'argocd-controller', 'kustomize-controller'] ||
      request.userInfo.username.endsWith('argocd-application-controller') ||
      dyn(object).metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('') !=
      dyn(oldObject).metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
  - name: before
    expression: "{'data': dyn(oldObject).?data.orValue({}), 'binaryData': dyn(oldObject).?binaryData.orValue({})}"
  - name: after
    expression: "{'data': dyn(object).?data.orValue({}), 'binaryData': dyn(object).?binaryData.orValue({})}"
  # The fields that had keys, of which none is left in either field.
  - name: emptied
    expression: >-
      ['data', 'binaryData'].filter(field, size(variables.before[field]) > 0 &&
      !variables.before[field].exists(k, k in variables.after.data || k in variables.after.binaryData))
  # An apply may take back the keys that it declared. Other writers own keys by having edited
  # them too, so that proves nothing.
  - name: wiped
    expression: >-
      variables.emptied.filter(field, !variables.owners[0].exists(o,
      o.manager == variables.manager && o[field] >= size(variables.before[field]) &&
      (o.applies || variables.fromManifest && variables.manager != 'kubectl-replace')))
  - name: lost
    expression: variables.wiped.map(field, size(variables.before[field])).sum()
  # Anyone may delete a last key, but for a manifest that merely lacks the field.
  - name: wipes
    expression: variables.lost > 1 || variables.fromManifest && variables.wiped.exists(field, size(variables.after[field]) == 0)

  # Flux's apply library gives itself the fields of these managers by a patch of managedFields,
  # and its next apply removes them. What kubectl applied client-side did come from a manifest.
  - name: keysOfKubectl
    expression: >-
      variables.owners.map(all, all.map(o,
      o.manager == 'before-first-apply' || o.manager.startsWith('kubectl') && o.manager != 'kubectl-client-side-apply',
      int(o.data) + int(o.binaryData)).sum())
  - name: keysOfAppliers
    expression: variables.owners.map(all, all.map(o, o.applies && !o.manager.startsWith('kubectl'), int(o.data) + int(o.binaryData)).sum())
  - name: takesKeysOver
    expression: >-
      dyn(object).metadata.generation == dyn(oldObject).metadata.generation &&
      variables.keysOfKubectl[1] < variables.keysOfKubectl[0] && variables.keysOfAppliers[1] > variables.keysOfAppliers[0]

  validations:
  - expression: "!variables.wipes"
    reason: Forbidden
    messageExpression: >-
      'this write would wipe the stored state, and lose ' + string(variables.lost) + (variables.lost == 1 ? ' key' : ' keys') +
      '. Apply a manifest instead of replacing it, and server-side if an earlier one had data or binaryData.' +
      ' To delete keys, run: kubectl appstate delete -n ' + request.namespace + ' ' + request.name + ' KEY...'
  - expression: "!variables.takesKeysOver"
    reason: Forbidden
    message: >-
      this gives stored keys to a manager whose next apply would delete them: for Flux, annotate the AppState
      with kustomize.toolkit.fluxcd.io/ssa=merge, or else rename their manager in managedFields to appstate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-state
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-state
  validationActions: [Deny]
---
# An apply removes the keys that its manager applied before, so writers must not share that name.
# One writer that deletes a key of its own sends the same request, so this only warns.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-shared-manager
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups: [appstate.dev]
      apiVersions: ["*"]
      resources: [appstates]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: writes-as-appstate
    expression: dyn(request.options).?fieldManager.orValue('') == 'appstate'
  - name: not-a-commit-of-the-library
    expression: oldObject == null || object.?ledger.?sequence.orValue(0) <= oldObject.?ledger.?sequence.orValue(0)
  variables:
  - name: applied
    expression: >-
      [dyn(oldObject), dyn(object)].map(o, o == null ? [] : o.metadata.?managedFields.orValue([]).filter(e,
      e.?manager.orValue('') == 'appstate' && e.operation == 'Apply' && ('f:data' in e.fieldsV1 || 'f:binaryData' in e.fieldsV1)))
  validations:
  - expression: size(variables.applied[1]) == 0 || variables.applied[0] == variables.applied[1]
    message: >-
      an apply as the manager appstate removes the keys that other writers applied under that name:
      give each writer that applies a field manager of its own
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-shared-manager
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-shared-manager
  validationActions: [Warn]
