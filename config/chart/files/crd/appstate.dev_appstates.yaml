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
  name: appstates.appstate.dev
spec:
  group: appstate.dev
  names:
    kind: AppState
    listKind: AppStateList
    plural: appstates
    singular: appstate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.keys
      name: Keys
      type: integer
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .leader.term
      name: Term
      type: integer
    - jsonPath: .leader.holder
      name: Holder
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AppState is state that the replicas of an application share. A key's value is
          its entry in data or binaryData, or else its entry in spec.defaults. The whole
          object is limited to 1.4 MiB, and the packed keys, which are kept outside
          data, to 64 MiB. Keys with a "/" are packed once they grow. It is no place for secrets.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          binaryData:
            additionalProperties:
              format: byte
              type: string
            description: |-
              binaryData holds the values that are not UTF-8, in base64. A key must not be
              in both data and binaryData.
            maxProperties: 10000
            type: object
          data:
            additionalProperties:
              type: string
            default: {}
            description: |-
              data holds the UTF-8 values that apps wrote. A key is 1 to 512 bytes without
              control characters, and may contain "/". Keys under ".appstate/" are
              reserved. data and binaryData hold at most 10,000 keys together.
            maxProperties: 10000
            type: object
          extensions:
            description: |-
              extensions is the client library's state of packed keys, sessions, key attributes
              and the receipts of writers that share commits. It appears when one of them is first used, and cannot be removed.
            properties:
              attributes:
                description: attributes holds the expiry and the other attributes
                  of the keys that are not packed.
                type: string
              journal:
                description: journal holds the latest writes to packed keys.
                maxLength: 1048576
                type: string
              packed:
                description: |-
                  packed lists the prefixes whose keys are packed now. It follows spec.packed.
                  The entry .appstate/folders stands for every key that has a "/".
                items:
                  maxLength: 64
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              readers:
                description: |-
                  readers names the features that a program must know to read this AppState,
                  with spaces between them.
                maxLength: 1024
                type: string
              receipts:
                description: receipts says which AppStateProposals have been committed,
                  and holds the key that seals them.
                maxLength: 131072
                type: string
              revisions:
                description: revisions holds what is needed to number transactions,
                  as Consul's indexes do.
                maxLength: 256
                type: string
              segments:
                description: segments lists the AppStateSegments that hold the earlier
                  writes.
                maxLength: 1048576
                type: string
              sequence:
                description: sequence is ledger.sequence as of the last commit by
                  a program that knows extensions.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              sessions:
                description: sessions holds the open sessions, with their locks and
                  memberships.
                type: string
              tokens:
                description: tokens is the last token that a lock was granted with.
                  It never falls.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              totals:
                description: |-
                  totals is three numbers: how many keys are packed, the bytes of those keys and
                  their values, and the bytes of their entries.
                maxLength: 64
                type: string
              writers:
                description: writers names the features that a program must know to
                  write it.
                maxLength: 1024
                type: string
            required:
            - sequence
            - tokens
            type: object
            x-kubernetes-validations:
            - fieldPath: .sequence
              message: 'the sequence must not fall: this is an old copy of the object'
              rule: self.sequence >= oldSelf.sequence
            - fieldPath: .tokens
              message: the counter must not fall, or tokens would repeat
              rule: self.tokens >= oldSelf.tokens
            - message: 'only a commit of the library may change packed keys: use kubectl
                appstate'
              rule: 'self.sequence > oldSelf.sequence || (has(self.packed) ? has(oldSelf.packed)
                && self.packed == oldSelf.packed : !has(oldSelf.packed)) && (has(self.journal)
                ? has(oldSelf.journal) && self.journal == oldSelf.journal : !has(oldSelf.journal))
                && (has(self.segments) ? has(oldSelf.segments) && self.segments ==
                oldSelf.segments : !has(oldSelf.segments))'
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          leader:
            description: |-
              leader records the latest term of this AppState's election. The heartbeat is
              in the Lease NAME.appstate.dev. Once set, it cannot be removed.
            properties:
              Term:
                description: Term, with a capital, means nothing. Some stored AppStates
                  with packed keys have it.
                maxLength: 64
                type: string
              addresses:
                additionalProperties:
                  type: string
                description: |-
                  addresses are what the leader published in this term, by name: at most 16,
                  of up to 1,024 characters each.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: an address must be at most 1024 characters
                  rule: self.all(k, self[k].size() <= 1024)
              holder:
                description: |-
                  holder is the identity of the term's leader, at most 253 characters. It is
                  absent after a release. Removing it deposes the leader.
                maxLength: 253
                type: string
              leaseDurationMillis:
                description: |-
                  leaseDurationMillis is how long, in milliseconds, the heartbeat must stand
                  still before another candidate may take over. At most one day.
                format: int64
                maximum: 86400000
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              nonce:
                description: |-
                  nonce is drawn at random for each claim. It tells apart two claims of one
                  term, which a restored backup can cause.
                maxLength: 64
                type: string
              patches:
                description: |-
                  patches counts the election's changes of this record. It tells them apart
                  from patches of other programs, which may have changed keys.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              term:
                description: term rises with every new leader and never falls.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
            required:
            - term
            type: object
            x-kubernetes-validations:
            - fieldPath: .term
              message: the term must not fall
              rule: self.term >= oldSelf.term
            - fieldPath: .holder
              message: a new holder or nonce needs a higher term
              rule: 'self.term > oldSelf.term || !has(self.holder) || size(self.holder)
                == 0 || has(oldSelf.holder) && self.holder == oldSelf.holder && (has(self.nonce)
                ? has(oldSelf.nonce) && self.nonce == oldSelf.nonce : !has(oldSelf.nonce))'
          ledger:
            description: |-
              ledger is the client library's record of key versions and recent commits.
              Other writers leave it as it is. Once set, it cannot be removed.
            properties:
              commits:
                description: |-
                  commits lists the last commit of each recent writer, so that a writer whose
                  reply was lost can tell whether its commit landed.
                maxLength: 16384
                type: string
              pauseMillis:
                description: |-
                  pauseMillis is set by a writer that keeps losing to faster ones. It asks them
                  to pause for this many milliseconds, at most 5,000. The next commit removes it.
                format: int32
                maximum: 5000
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              sequence:
                description: sequence counts the library's commits and never falls.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              stamps:
                description: stamps holds a random stamp for each key, from which
                  its version is derived.
                type: string
            required:
            - commits
            - sequence
            - stamps
            type: object
            x-kubernetes-validations:
            - fieldPath: .sequence
              message: 'the sequence must not fall: this is an old copy of the object'
              rule: self.sequence >= oldSelf.sequence
          metadata:
            type: object
          spec:
            description: |-
              spec is what people and Git declare: defaults, types and projections.
              Applying a manifest that has only spec never undoes what an app wrote.
            properties:
              defaults:
                additionalProperties:
                  type: string
                description: |-
                  defaults gives a key its value while data and binaryData have none. Deleting
                  what an app wrote brings the default back. At most 10,000 keys.
                maxProperties: 10000
                type: object
              history:
                description: |-
                  history says which keys have their last revisions kept, for kubectl appstate
                  history, diff and rollback. By default those are the keys that projections take whole.
                properties:
                  keys:
                    description: |-
                      keys lists up to 64 exact names and globs. "*" does not cross "/", and "**" does.
                      Unset, the keys that projections take whole are recorded, and with [] none is. Keys
                      that expire, end with a session or start with ".appstate/" are never recorded.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  limit:
                    default: 10
                    description: 'limit is how many revisions are kept: 10 by default,
                      and 100 at most.'
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 1
                type: object
              packed:
                description: |-
                  packed lists up to 8 prefixes, of up to 64 characters, whose keys are kept in
                  compressed segments instead of data. A write to them costs the same at any size,
                  but kubectl get and patch do not see them. "" is every key but the reserved ones.
                  Unset, the keys that have a "/" are packed once they pass 32 KiB together. [] packs none.
                items:
                  maxLength: 64
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: the keys under .appstate/ cannot be packed
                  rule: self.all(p, !p.startsWith('.appstate/'))
              projections:
                description: |-
                  projections lists up to 16 ConfigMaps that the controller keeps filled with
                  chosen keys and fields.
                items:
                  description: Projection describes one ConfigMap and what goes into
                    it.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: |-
                        annotations are up to 64 annotations for the ConfigMap, under the same rules
                        as labels.
                      maxProperties: 64
                      type: object
                      x-kubernetes-validations:
                      - message: annotations under appstate.dev/ are the controller's
                        rule: self.all(k, !k.startsWith('appstate.dev/'))
                    deletionPolicy:
                      default: Delete
                      description: |-
                        deletionPolicy says what becomes of the ConfigMap when this projection or the
                        AppState is removed: Delete (the default) or Retain.
                      enum:
                      - Delete
                      - Retain
                      type: string
                    items:
                      description: |-
                        items lists up to 256 values to project under another name, whole or one
                        field of them. An item takes precedence over a key of the same name.
                      items:
                        description: ProjectionItem is one entry of a projected ConfigMap.
                        properties:
                          as:
                            description: 'as is the key in the ConfigMap: up to 253
                              letters, digits, "-", "_" and ".".'
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          document:
                            description: |-
                              document picks one of several documents for field, in YAML or in Spring's
                              properties, counting from 0. Empty ones do not count.
                            format: int32
                            maximum: 65535
                            minimum: 0
                            type: integer
                            x-kubernetes-validations:
                            - message: must be a whole number
                              rule: self >= 0
                          field:
                            default: ""
                            description: |-
                              field is a JSON Pointer, such as /db/host, into the value. A scalar is
                              projected as it was written, an object or a list as JSON. Without field the
                              whole value is projected. At most 512 characters.
                            maxLength: 512
                            pattern: ^(/([^~/]|~[01])*)*$
                            type: string
                          format:
                            description: |-
                              format is the syntax in which field reads the value: JSON (which may have comments),
                              JSON5, YAML, TOML, Properties, INI, or one of INI's dialects Python, PHP, Git, MySQL
                              and GoINI. By default the key's name chooses, and else it is strict JSON or YAML.
                            enum:
                            - JSON
                            - JSON5
                            - YAML
                            - TOML
                            - Properties
                            - INI
                            - Python
                            - PHP
                            - Git
                            - MySQL
                            - GoINI
                            maxLength: 16
                            type: string
                          key:
                            description: key is the exact name of the key to take.
                            maxLength: 512
                            minLength: 1
                            type: string
                          prefix:
                            description: |-
                              prefix takes the keys that start with it, as one JSON object whose names lack the
                              prefix. Values are strings, unless spec.types makes them numbers, booleans or documents.
                            maxLength: 512
                            minLength: 1
                            type: string
                          required:
                            default: false
                            description: |-
                              required makes an absent key or field, or a prefix without keys, an error, and the
                              ConfigMap keeps its last content. By default the item is left out, with a warning
                              if only the field is absent, and a prefix without keys gives {}.
                            type: boolean
                          source:
                            default: Key
                            description: source is Key (the default) for the value
                              of key, or Leader for the leader record.
                            enum:
                            - Key
                            - Leader
                            maxLength: 16
                            type: string
                        required:
                        - as
                        type: object
                        x-kubernetes-validations:
                        - message: 'give one of key, prefix and source: Leader'
                          rule: '[has(self.key), has(self.prefix), self.source ==
                            ''Leader''].exists_one(given, given)'
                        - fieldPath: .field
                          message: a prefix has no fields
                          rule: '!has(self.prefix) || !has(self.field) || size(self.field)
                            == 0'
                        - fieldPath: .as
                          message: a ConfigMap key must not be '.' or start with '..'
                          rule: self.__as__ != '.' && !self.__as__.startsWith('..')
                        - message: format and document need a key and a field
                          rule: '!has(self.format) && !has(self.document) || has(self.key)
                            && has(self.field) && size(self.field) > 0'
                        - fieldPath: .document
                          message: only YAML and Properties have documents
                          rule: '!has(self.document) || !has(self.format) || self.format
                            in [''YAML'', ''Properties'']'
                      maxItems: 256
                      type: array
                      x-kubernetes-list-map-keys:
                      - as
                      x-kubernetes-list-type: map
                    keys:
                      description: |-
                        keys lists up to 256 exact names and globs. Each key that they select is
                        projected under its own name. "*" does not cross "/", and "**" does. Absent keys
                        are left out.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    labels:
                      additionalProperties:
                        type: string
                      description: |-
                        labels are up to 64 labels for the ConfigMap. One that is taken out here is
                        removed there. Names under appstate.dev/ are the controller's.
                      maxProperties: 64
                      type: object
                      x-kubernetes-validations:
                      - message: labels under appstate.dev/ are the controller's
                        rule: self.all(k, !k.startsWith('appstate.dev/'))
                    name:
                      description: |-
                        name is the name of the ConfigMap, in the AppState's namespace. One that
                        exists already is used only if it has the label appstate.dev/owner with this
                        AppState's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              protected:
                description: |-
                  protected says whether admission refuses to delete this AppState: always if true,
                  and never if false. Unset, it refuses while the AppState holds a written key, unless
                  the AppState has an owner. Its namespace can always be deleted.
                type: boolean
              types:
                description: |-
                  types has up to 32 entries that restrict the values of keys. Every entry that
                  matches a key applies. A value that breaks one reaches no ConfigMap.
                items:
                  description: KeyType restricts the values of some keys.
                  properties:
                    enum:
                      description: 'enum lists the only values allowed: up to 64,
                        of up to 256 characters each.'
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    key:
                      description: key is the name of a key, or a glob. "*" does not
                        cross "/", and "**" does.
                      maxLength: 512
                      minLength: 1
                      type: string
                    maximum:
                      description: maximum is the greatest value of an Integer or
                        a Number. It is a whole number.
                      format: int64
                      type: integer
                      x-kubernetes-validations:
                      - message: must be a whole number
                        rule: self <= 9223372036854775807
                    minimum:
                      description: minimum is the least value of an Integer or a Number.
                        It is a whole number.
                      format: int64
                      type: integer
                      x-kubernetes-validations:
                      - message: must be a whole number
                        rule: self <= 9223372036854775807
                    pattern:
                      description: |-
                        pattern is a regular expression in RE2's syntax, of up to 256 characters, that
                        must match the value. Without ^ and $ it may match any part.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a regular expression
                        rule: '''''.matches(self) in [true, false]'
                    readOnly:
                      default: false
                      description: 'readOnly means that only the key''s default counts:
                        no writer can override it.'
                      type: boolean
                    schema:
                      description: |-
                        schema is a JSON Schema of up to 128 KiB that a JSON or YAML document must fit.
                        Formats are asserted, and a $ref must stay within the schema.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      default: String
                      description: |-
                        type is String (the default: any value), Integer (decimal, 64 bits), Number,
                        Boolean (true or false), Duration (such as 30s), JSON or YAML.
                      enum:
                      - String
                      - Integer
                      - Number
                      - Boolean
                      - Duration
                      - JSON
                      - YAML
                      maxLength: 16
                      type: string
                  required:
                  - key
                  type: object
                  x-kubernetes-validations:
                  - message: 'minimum and maximum need type: Integer or Number'
                    rule: self.type in ['Integer', 'Number'] || !has(self.minimum)
                      && !has(self.maximum)
                  - message: minimum must not be above maximum
                    rule: '!has(self.minimum) || !has(self.maximum) || self.minimum
                      <= self.maximum'
                  - message: 'schema needs type: JSON or YAML'
                    rule: self.type in ['JSON', 'YAML'] || !has(self.schema)
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              writeBudget:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  writeBudget is how many bytes a second this AppState may add to etcd, after a
                  burst of 1,024 seconds' worth. Each commit adds the whole object. Past the budget,
                  the library and the plugin wait, and so do projections. It is a whole number
                  such as 64Ki or 1Mi. The default is 256Ki, and 0 is no limit.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a whole number of bytes, such as 64Ki or 1Mi
                  rule: 'type(self) == int ? self >= 0 : self.matches(''^[0-9]{1,18}([KMGTPE]i|[kMGTPE])?$'')'
            type: object
          status:
            description: |-
              status is what the controller last observed. It trails constant writes by up
              to ten seconds.
            properties:
              conditions:
                description: |-
                  conditions are Ready, and Stalled while a projection needs someone's help.
                  Any other is a warning, and is present only while it is false.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              expiredTerm:
                description: |-
                  expiredTerm is leader.term, if the controller has seen that term's heartbeat
                  stand still for its lease duration.
                format: int64
                type: integer
              foldersPacked:
                description: |-
                  foldersPacked is true once the keys that have a "/" have packed themselves. kubectl get
                  and patch then no longer see them.
                type: boolean
              keys:
                description: keys is the number of keys that have a value, defaults
                  and packed keys included.
                format: int32
                type: integer
              leader:
                description: leader is leader.holder, unless that leader's heartbeat
                  has stopped.
                maxLength: 253
                type: string
              observedWrites:
                description: |-
                  observedWrites is ledger.sequence plus leader.patches at the observed generation. If that
                  sum has since risen as much as the generation, only apps have written, and spec is the same.
                format: int64
                type: integer
              packedSize:
                description: |-
                  packedSize is the rounded size of the packed keys and their values, such as 12Ki.
                  The limit is 64 MiB. It is absent while no key is packed.
                maxLength: 16
                type: string
              projections:
                description: projections has one entry for each projection in spec.
                items:
                  description: ProjectionStatus is the state of one projection.
                  properties:
                    message:
                      description: message says what is wrong, and what to do about
                        it.
                      maxLength: 1024
                      type: string
                    name:
                      description: name is the name of the ConfigMap.
                      maxLength: 253
                      type: string
                    ready:
                      description: ready is true if the ConfigMap holds what the projection
                        selects.
                      type: boolean
                    reason:
                      description: reason names the cause in one CamelCase word.
                      maxLength: 64
                      type: string
                  required:
                  - name
                  - ready
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              size:
                description: size is the rounded size of the object, such as 12Ki.
                  The limit is 1.4 MiB.
                maxLength: 16
                type: string
              writeRate:
                description: |-
                  writeRate is about how many bytes a second all writers have lately added to etcd,
                  such as 12Ki. It is absent while the AppState is quiet. See spec.writeBudget.
                maxLength: 16
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters
          rule: self.metadata.name.size() <= 63
        - fieldPath: .binaryData
          message: a key must not be in both data and binaryData
          rule: '!has(self.binaryData) || self.binaryData.all(k, !(k in self.data))'
        - fieldPath: .binaryData
          message: data and binaryData must hold at most 10000 keys together
          rule: '!has(self.binaryData) || self.data.size() + self.binaryData.size()
            <= 10000'
        - message: 'leader must not be removed, or terms would repeat: to depose a
            leader, remove leader.holder'
          rule: '!has(oldSelf.leader) || has(self.leader)'
        - message: 'ledger must not be removed: use kubectl apply or patch, since
            replace would wipe the stored state'
          rule: '!has(oldSelf.ledger) || has(self.ledger)'
        - message: 'extensions must not be removed, or packed keys and locks would
            be lost: patch the AppState, or upgrade the client that updates it'
          rule: '!has(oldSelf.extensions) || has(self.extensions)'
        - message: 'this AppState has packed keys, which this writer does not know:
            upgrade it'
          rule: '!has(self.extensions) || !has(self.extensions.packed) || has(self.ledger)
            && self.ledger.sequence == self.extensions.sequence'
        - fieldPath: .data
          message: 'a key in a packed folder or under a packed prefix must not be
            in data: write it with kubectl appstate set'
          rule: '!has(self.extensions) || !has(self.extensions.packed) || has(oldSelf.extensions)
            && self.extensions.sequence > oldSelf.extensions.sequence || self.data
            == oldSelf.data || self.data.all(k, k in oldSelf.data || k.startsWith(''.appstate/'')
            || self.extensions.packed.all(p, p == ''.appstate/folders'' ? !k.contains(''/'')
            : !k.startsWith(p)))'
        - fieldPath: .binaryData
          message: 'a key in a packed folder or under a packed prefix must not be
            in binaryData: write it with kubectl appstate set'
          rule: '!has(self.extensions) || !has(self.extensions.packed) || !has(self.binaryData)
            || has(oldSelf.extensions) && self.extensions.sequence > oldSelf.extensions.sequence
            || self.binaryData.all(k, has(oldSelf.binaryData) && k in oldSelf.binaryData
            || k.startsWith(''.appstate/'') || self.extensions.packed.all(p, p ==
            ''.appstate/folders'' ? !k.contains(''/'') : !k.startsWith(p)))'
        - fieldPath: .extensions.packed
          message: only a prefix in spec.packed can be packed
          rule: '!has(self.extensions) || !has(self.extensions.packed) || self.extensions.packed.all(p,
            has(oldSelf.extensions) && has(oldSelf.extensions.packed) && p in oldSelf.extensions.packed
            || (has(self.spec) && has(self.spec.packed) ? p in self.spec.packed :
            p == ''.appstate/folders''))'
    served: true
    storage: true
    subresources:
      status: {}
