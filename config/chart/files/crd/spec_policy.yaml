# spec tells the controller which ConfigMaps to write, and holds the limits that an app must keep.
# Without this policy, an app that may write its state could create any ConfigMap in its namespace,
# or lift its own write budget.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-spec
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    # Raise this with each change of the rules. kubectl appstate doctor goes by it.
    appstate.dev/revision: "3"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [appstate.dev]
      apiVersions: ["*"]
      resources: [appstates]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: spec-is-not-identical
    expression: >-
      oldObject == null ? has(object.spec) :
      has(object.spec) != has(oldObject.spec) || has(object.spec) && object.spec != oldObject.spec
  variables:
  - name: before
    expression: "oldObject != null && has(oldObject.spec) ? dyn(oldObject.spec) : dyn({})"
  - name: after
    expression: "has(object.spec) ? dyn(object.spec) : dyn({})"

  # A typed client writes back the spec that it read, but may spell a quantity differently.
  - name: same
    expression: >-
      size(variables.before) == size(variables.after) && variables.before.all(f, f in variables.after &&
      (variables.before[f] == variables.after[f] ||
      f == 'writeBudget' && quantity(string(variables.before[f])).compareTo(quantity(string(variables.after[f]))) == 0))
  - name: configMaps
    expression: authorizer.group('').resource('configmaps').namespace(request.namespace)
  validations:
  - expression: >-
      variables.same || variables.configMaps.check('create').allowed() && variables.configMaps.check('update').allowed()
    reason: Forbidden
    message: >-
      only those who may create and update ConfigMaps in this namespace may set or change spec. If you meant
      to leave spec as it is, your client has dropped an empty or unknown field of it: patch, or rebuild with newer types
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-spec
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-spec
  validationActions: [Deny]
