# This applies spec.types to the keys that a write changes, with the same verdicts and words as the
# package internal/valuetype. It is a policy since the CRD's own rules can neither afford globs, nor
# name a key. It passes over the library's commits, which are checked before they are sent, and
# over a restore, which is a creation with a ledger.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: appstate-types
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
    - apiGroups: [appstate.dev]
      apiVersions: ["*"]
      resources: [appstates]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: has-types-and-is-no-commit-or-restore
    expression: >-
      object.?spec.?types.hasValue() &&
      (oldObject == null ? !has(object.ledger) : object.?ledger.?sequence.orValue(0) <= oldObject.?ledger.?sequence.orValue(0))
  variables:
  - name: fields
    expression: "['data', 'binaryData', 'defaults']"
  - name: states
    expression: >-
      [oldObject == null ? dyn({}) : dyn(oldObject), dyn(object)].map(o,
      {'data': o.?data.orValue({}), 'binaryData': o.?binaryData.orValue({}), 'defaults': o.?spec.?defaults.orValue({})})
  - name: before
    expression: variables.states[0]
  - name: after
    expression: variables.states[1]

  # Each well-formed glob, as a regular expression for a key with "/" before it.
  - name: character
    expression: r'(\\.|[^\\\]-])'
  - name: class
    expression: >-
      r'\[(\^' + variables.character + r'|\\.|[^\\\]^-])(-' + variables.character + ')?(' +
      variables.character + '(-' + variables.character + r')?)*\]'
  - name: wildcards
    expression: "{'**': '.*', '*': '[^/]*', '?': '[^/]'}"
  - name: globs
    expression: >-
      dyn(object).spec.types.filter(t, t.key.matches('[*?[]') && t.key.matches(r'^(\\.|[^\\[]|' + variables.class + ')*$')).map(t, {
      'type': t, 'prefix': dyn(t.key.find(r'^[^*?[\\]*')), 'suffix': dyn(t.key.find(r'[^*?/\]\\]*$')),
      'regex': dyn('(?s)^' + ('/' + t.key).findAll(r'\\?/(\*\*/)+|\*\*|\\.|' + variables.class + '|.').map(term,
      term in variables.wildcards ? variables.wildcards[term] :
      term.endsWith('**/') ? '/(.*/)?' :
      term.startsWith('[') ?
      (term.startsWith('[^') ? r'[^\x00' : r'[\x00') +
      term.substring(term.startsWith('[^') ? 2 : 1).findAll(variables.character + '(-' + variables.character + ')?').map(range,
      range.findAll(variables.character).map(c, c.substring(size(c) - 1))).filter(ends, ends.isSorted()).map(ends,
      ends.map(c, c.matches('[[:punct:]]') ? r'\' + c : c).join('-')).join('') + ']' :
      term.matches('[[:punct:]]$') ? r'\' + term.substring(size(term) - 1) : term.substring(size(term) - 1)).join('') + '$')})

  # Only globs need to know all the keys that have changed.
  - name: changed
    expression: >-
      variables.fields.map(f, {'field': dyn(f), 'keys': dyn(size(variables.globs) == 0 || variables.after[f] == variables.before[f] ? [] :
      [[variables.before[f], variables.after[f]]].map(both, both[1].filter(k, !(k in both[0]) || both[0][k] != both[1][k]))[0])})

  # Groups of changed keys, each with an entry that they match and the field that they are in.
  - name: named
    expression: >-
      variables.fields.map(f, dyn(object).spec.types.map(t,
      t.key in variables.after[f] && variables.before[f][?t.key] != variables.after[f][?t.key], {'t': t, 'field': dyn(f), 'keys': dyn([t.key])}))
  - name: candidates
    expression: >-
      variables.changed.map(c, variables.globs.map(g,
      {'glob': dyn(g), 'field': c.field, 'keys': dyn(c.keys.filter(k, k.endsWith(g.suffix) && k.startsWith(g.prefix)))}))
  - name: matched
    expression: >-
      variables.candidates.map(all, all.map(c, {'t': c.glob.type, 'field': c.field, 'keys': dyn(c.keys.filter(k,
      ('/' + k).matches(c.glob.regex) && k.startsWith('.appstate/') == c.glob.prefix.startsWith('.appstate/')))}))
  - name: groups
    expression: variables.named[0] + variables.named[1] + variables.named[2] + variables.matched[0] + variables.matched[1] + variables.matched[2]
  - name: values
    expression: >-
      variables.groups.map(g, g.keys.map(k, {'t': g.t, 'field': g.field, 'key': dyn(k), 'text': dyn(
      g.field != 'binaryData' && g.t.type in ['Integer', 'Number', 'Boolean', 'Duration'] && variables.after[g.field][k].endsWith('\n') ?
      [string(variables.after[g.field][k])].map(text, text.substring(0, size(text) - (text.endsWith('\r\n') ? 2 : 1)))[0] :
      string(variables.after[g.field][k]))}))

  # Past this, the server would give up halfway, with a message that helps no one.
  - name: tooMuch
    expression: >-
      variables.changed.exists(c, size(c.keys) > 1000) ||
      variables.candidates.map(all, all.map(c, size(c.keys)).sum()).sum() > 3000 ||
      variables.values.map(group, group.map(v, has(v.t.pattern), size(v.text) * size(v.t.pattern)).sum()).sum() > 16000000

  - name: seconds
    expression: "{'ns': 1e-9, 'us': 1e-6, 'µs': 1e-6, 'μs': 1e-6, 'ms': 1e-3, 's': 1.0, 'm': 60.0, 'h': 3600.0}"
  # In each group, the keys that break a rule, with that rule.
  - name: rules
    expression: >-
      variables.values.map(group, group.map(v, [v.key,
      v.t.readOnly && v.field != 'defaults' ? dyn('marks the key readOnly') : dyn(
      v.t.type in ['JSON', 'YAML'] && v.field != 'defaults' && oldObject != null ?
      'makes the key a document, which the API server cannot check: write it with kubectl appstate set or edit' :
      v.field == 'binaryData' ? (v.t.type in ['String', 'JSON', 'YAML'] && !has(v.t.enum) && !has(v.t.pattern) ? '' : 'allows only text, so the key must not be in binaryData') :
      has(v.t.enum) && !(v.text in v.t.enum) ? 'allows only [' + v.t.enum.map(e, strings.quote(e)).join(' ') + ']' :
      has(v.t.pattern) && !v.text.matches(v.t.pattern) ? 'allows only text that matches ' + v.t.pattern :
      v.t.type == 'Boolean' ? (v.text in ['true', 'false'] ? '' : 'allows only true or false') :
      v.t.type == 'Duration' ? (v.text in ['0', '+0', '-0'] || size(bytes(string(v.text))) <= 64 &&
      v.text.matches(r'^[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([nuµμm]?s|m|h))+$') &&
      v.text.findAll('[0-9.]+[^0-9.]+').map(p, double(p.find('[0-9.]+')) * double(variables.seconds[p.find('[^0-9.]+')])).sum() < 9e9 ?
      '' : 'allows only a duration, such as 30s or 1h30m') :
      v.t.type == 'Integer' && !(v.text.matches('^[-+]?[0-9]+$') && (size(v.text) < 19 || [v.text.find('[1-9][0-9]*')].all(digits,
      size(digits) < 19 || size(digits) == 19 && digits <= (v.text.startsWith('-') ? '9223372036854775808' : '9223372036854775807')))) ?
      'allows only a decimal 64-bit integer' :
      v.t.type == 'Number' && !(size(v.text) <= 64 && v.text.matches(r'^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?$')) ?
      'allows only a decimal number, such as 0.5' :
      has(v.t.minimum) && (v.t.type == 'Integer' ? int(v.text) < v.t.minimum : double(v.text) < double(v.t.minimum)) ?
      'sets a minimum of ' + string(v.t.minimum) :
      has(v.t.maximum) && (v.t.type == 'Integer' ? int(v.text) > v.t.maximum : double(v.text) > double(v.t.maximum)) ?
      'sets a maximum of ' + string(v.t.maximum) : '')]).filter(r, r[1] != ''))
  - name: broken
    expression: variables.rules.filter(group, size(group) > 0)
  - name: others
    expression: variables.broken.map(group, size(group)).sum() - 1

  validations:
  # Defaults and a new AppState pass unchecked then. The controller checks those.
  - expression: >-
      oldObject == null || !variables.tooMuch ||
      variables.after.data == variables.before.data && variables.after.binaryData == variables.before.binaryData
    reason: Invalid
    message: this changes more than the API server can check against spec.types; write it with kubectl appstate set or import
  - expression: variables.tooMuch || size(variables.broken) == 0
    reason: Invalid
    messageExpression: >-
      strings.quote(string(variables.broken[0][0][0])) + ': spec.types ' + string(variables.broken[0][0][1]).replace('\n', r'\n').find('^.{0,800}') +
      (variables.others > 0 ? ' (and ' + string(variables.others) + ' more)' : '')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: appstate-types
  labels: {appstate.dev/guarded: "true"}
  finalizers: [appstate.dev/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: appstate-types
  validationActions: [Deny]
