# RBAC cannot limit create, or any verb on a random name. So an app that may write an AppState
# may write every segment, heartbeat or proposal in its namespace, as far as RBAC goes. This policy narrows that
# to the objects of the AppStates that it may update. Such an object is named APPSTATE.SUFFIX.
# The policy also refuses to delete a segment by hand.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-parts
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
      resources: [appstatesegments, appstateheartbeats, appstateproposals]
      operations: [CREATE, UPDATE, DELETE]
  variables:
  # The request has no name when a whole collection is deleted.
  - name: name
    expression: "string((request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)).metadata.name)"
  - name: owner
    expression: "variables.name.contains('.') ? variables.name.substring(0, variables.name.lastIndexOf('.')) : variables.name"
  - name: appState
    expression: authorizer.group('appstate.dev').resource('appstates').namespace(request.namespace).name(variables.owner)
  validations:
  # The storage version migrator may only patch, and the garbage collector may only delete and patch.
  - expression: >-
      variables.appState.check('update').allowed() ||
      request.operation == 'UPDATE' && variables.appState.check('patch').allowed() ||
      request.operation == 'DELETE' && variables.appState.check('delete').allowed()
    reason: Forbidden
    messageExpression: "'only those who may update the AppState ' + variables.owner + ' may create, change or delete this'"
  # The library and the garbage collector send preconditions, and kubectl delete sends none.
  - expression: >-
      request.operation != 'DELETE' || request.resource.resource != 'appstatesegments' || has(dyn(request.options).preconditions) ||
      namespaceObject.?status.?phase.orValue('') == 'Terminating' ||
      dyn(oldObject).metadata.?annotations[?'appstate.dev/allow-deletion'].orValue('') == 'true'
    reason: Forbidden
    messageExpression: >-
      'deleting this segment could lose packed keys of the AppState ' + variables.owner + '. Segments go with their AppState, ' +
      'and kubectl appstate compact removes those that it no longer needs. To allow the deletion, run: kubectl annotate -n ' +
      request.namespace + ' appstatesegment ' + variables.name + ' appstate.dev/allow-deletion=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-parts
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-parts
  validationActions: [Deny]
