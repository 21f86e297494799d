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

  # A typed client that writes back what it read does not send the same spec: it leaves out
  # fields with these values, and rewrites quantities. Any other difference is a change, in
  # whichever field. CEL has no recursion, so the comparison goes down level by level, and
  # what lies deeper must be identical.
  - name: blank
    expression: "[dyn(false), dyn(''), dyn([]), dyn({})]"
  # In these fields, unset means something else than false or [].
  - name: exact
    expression: "['protected', 'packed', 'history']"
  - name: quantities
    expression: "['writeBudget']"
  # The numbers 0 to 255, since Kubernetes 1.30 has no range. A longer list must be identical.
  - name: indexes
    expression: >-
      [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]].map(digits,
      digits.map(high, digits.map(low, string(16 * high + low)).join(' ')).join(' '))[0].split(' ').map(i, int(i))

  - name: sameFields
    expression: >-
      variables.exact.all(f, variables.before[?f] == variables.after[?f]) &&
      variables.before.all(f, f in variables.after || variables.before[f] in variables.blank) &&
      variables.after.all(f, f in variables.before || variables.after[f] in variables.blank)
  - name: differing
    expression: variables.before.filter(f, f in variables.after && variables.before[f] != variables.after[f])
  - name: sameQuantities
    expression: >-
      variables.differing.all(f, !(f in variables.quantities) ||
      quantity(string(variables.before[f])).compareTo(quantity(string(variables.after[f]))) == 0)

  # From here on, a pair is the two versions of something that differs.
  - name: pairs
    expression: variables.differing.map(f, !(f in variables.quantities), [variables.before[f], variables.after[f]])
  # An object may be a map such as defaults, where an entry counts even if it is "".
  - name: sameObjects
    expression: >-
      variables.pairs.all(p, type(p[0]) == list || type(p[0]) == map &&
      p[0].all(k, k in p[1] ? p[0][k] == p[1][k] : p[0][k] in [dyn(false), dyn([])]) &&
      p[1].all(k, k in p[0] || p[1][k] in [dyn(false), dyn([])]))

  # For each list in spec, such as projections, the pairs of its elements.
  - name: elements
    expression: >-
      variables.pairs.map(p, type(p[0]) == list, size(p[0]) != size(p[1]) || size(p[0]) > size(variables.indexes) ? dyn([p]) :
      dyn(variables.indexes.map(i, i < size(p[0]) && p[0][i] != p[1][i], [p[0][i], p[1][i]])))
  # Lists that could not be paired up stand for themselves above, and fail here as no objects.
  - name: sameElements
    expression: >-
      variables.elements.all(pairs, pairs.all(p, type(p[0]) == map &&
      p[0].all(f, f in p[1] ? type(p[0][f]) == list || p[0][f] == p[1][f] : p[0][f] in variables.blank) &&
      p[1].all(f, f in p[0] || p[1][f] in variables.blank)))

  # The same for each list in those elements, such as a projection's items.
  - name: innerElements
    expression: >-
      variables.elements.map(pairs, pairs.map(element,
      element[0].map(f, f in element[1] && element[0][f] != element[1][f], [element[0][f], element[1][f]]).map(p,
      size(p[0]) != size(p[1]) || size(p[0]) > size(variables.indexes) ? dyn([p]) :
      dyn(variables.indexes.map(i, i < size(p[0]) && p[0][i] != p[1][i], [p[0][i], p[1][i]])))))
  # These are two expressions because the server limits the cost of each.
  - name: innerElementsKeepTheirFields
    expression: >-
      variables.innerElements.all(elements, elements.all(lists, lists.all(pairs, pairs.all(p, type(p[0]) == map &&
      p[0].all(f, f in p[1] ? p[0][f] == p[1][f] : p[0][f] in variables.blank)))))
  - name: innerElementsGainNoField
    expression: >-
      variables.innerElements.all(elements, elements.all(lists, lists.all(pairs, pairs.all(p,
      p[1].all(f, f in p[0] || p[1][f] in variables.blank)))))

  - name: configMaps
    expression: authorizer.group('').resource('configmaps').namespace(request.namespace)
  validations:
  - expression: >-
      variables.configMaps.check('create').allowed() && variables.configMaps.check('update').allowed() ||
      variables.sameFields && variables.sameQuantities && variables.sameObjects && variables.sameElements &&
      variables.innerElementsKeepTheirFields && variables.innerElementsGainNoField
    reason: Forbidden
    message: only those who may create and update ConfigMaps in this namespace may set or change spec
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
