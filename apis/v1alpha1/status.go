package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Types of the conditions in AppStateStatus.
const (
	// ConditionReady is true when every projection holds the state of the
	// condition's observedGeneration.
	ConditionReady = "Ready"
	// ConditionStalled is present and true while a projection cannot proceed
	// until someone changes something.
	ConditionStalled = "Stalled"
	// ConditionTypesEnforced is present and false while an entry of spec.types cannot be
	// used, or a value breaks one.
	ConditionTypesEnforced = "TypesEnforced"
	// ConditionPackedAsSpecified is present and false while the prefixes that are packed
	// differ from spec.packed.
	ConditionPackedAsSpecified = "PackedAsSpecified"
)

// ReasonMovePending is the reason of ConditionPackedAsSpecified. It means that no writer
// has moved the keys yet.
const ReasonMovePending = "MovePending"

// ReasonFoldersPacked is that of the event which says that the keys in folders have packed themselves.
const ReasonFoldersPacked = "FoldersPacked"

// ReasonInvalidType is a reason of ConditionTypesEnforced, and ReasonInvalidValue is the other.
// It means that an entry of spec.types has a malformed glob, or a schema that cannot be used.
const ReasonInvalidType = "InvalidType"

// Reasons of a ready projection. All but the first are warnings.
const (
	// ReasonProjected means that the ConfigMap holds what the projection selects.
	ReasonProjected = "Projected"
	// ReasonKeysSkipped means that a glob matches keys that no ConfigMap can hold.
	ReasonKeysSkipped = "KeysSkipped"
	// ReasonFieldMissing means that an item is left out because its key's value lacks the field.
	ReasonFieldMissing = "FieldMissing"
	// ReasonScriptNotRunnable means that a script's "#!" line was saved on Windows.
	ReasonScriptNotRunnable = "ScriptNotRunnable"
	// ReasonCostly means that the AppState takes so much work to project that it takes
	// turns with others like it, so its ConfigMaps may follow late.
	ReasonCostly = "Costly"
)

// Reasons of a projection that is not ready. All but the first stall it.
const (
	// ReasonRequestFailed means that a request failed, and will be tried again.
	ReasonRequestFailed = "RequestFailed"
	// ReasonNotOwned means that the ConfigMap is someone else's.
	ReasonNotOwned = "NotOwned"
	// ReasonImmutable means that the ConfigMap is immutable and holds other content.
	ReasonImmutable = "Immutable"
	// ReasonInvalidKey means that an entry of keys is no ConfigMap key and no glob.
	ReasonInvalidKey = "InvalidKey"
	// ReasonInvalidValue means that a value breaks its type, or that a field cannot be read from it.
	ReasonInvalidValue = "InvalidValue"
	// ReasonInvalidMetadata means that no ConfigMap can have one of the labels or annotations.
	ReasonInvalidMetadata = "InvalidMetadata"
	// ReasonRequiredMissing means that the key or field of a required item is absent.
	ReasonRequiredMissing = "RequiredMissing"
	// ReasonTooLarge means that the content is over 1 MiB.
	ReasonTooLarge = "TooLarge"
	// ReasonTooCostly means that the AppState's projections take more work than is allowed.
	ReasonTooCostly = "TooCostly"
	// ReasonUndecodable means that a field of the AppState has a value of the wrong type or form.
	ReasonUndecodable = "Undecodable"
	// ReasonSegmentDamaged means that a segment with selected keys is missing or has been altered.
	ReasonSegmentDamaged = "SegmentDamaged"
	// ReasonTerminating means that the AppState has been deleted, and a finalizer holds it.
	ReasonTerminating = "Terminating"
)

// AppStateStatus is what the controller last observed. It has no
// observedGeneration, since every write of data raises the generation and a busy
// object would never look ready. The conditions carry it.
type AppStateStatus struct {
	// conditions are Ready, and Stalled while a projection needs someone's help.
	// Any other is a warning, and is present only while it is false.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedWrites is ledger.sequence plus leader.patches at the observed generation. If that
	// sum has since risen as much as the generation, only apps have written, and spec is the same.
	// +optional
	ObservedWrites int64 `json:"observedWrites,omitempty"`

	// keys is the number of keys that have a value, defaults and packed keys included.
	// +optional
	Keys *int32 `json:"keys,omitempty"`

	// size is the rounded size of the object, such as 12Ki. The limit is 1.4 MiB.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	Size string `json:"size,omitempty"`

	// packedSize is the rounded size of the packed keys and their values, such as 12Ki.
	// The limit is 64 MiB. It is absent while no key is packed.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	PackedSize string `json:"packedSize,omitempty"`

	// foldersPacked is true once the keys that have a "/" have packed themselves. kubectl get
	// and patch then no longer see them.
	// +optional
	FoldersPacked bool `json:"foldersPacked,omitempty"`

	// writeRate is about how many bytes a second all writers have lately added to etcd,
	// such as 12Ki. It is absent while the AppState is quiet. See spec.writeBudget.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	WriteRate string `json:"writeRate,omitempty"`

	// leader is leader.holder, unless that leader's heartbeat has stopped.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Leader string `json:"leader,omitempty"`

	// expiredTerm is leader.term, if the controller has seen that term's heartbeat
	// stand still for its lease duration.
	// +optional
	ExpiredTerm int64 `json:"expiredTerm,omitempty"`

	// projections has one entry for each projection in spec.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Projections []ProjectionStatus `json:"projections,omitempty"`
}

// ProjectionStatus is the state of one projection.
type ProjectionStatus struct {
	// name is the name of the ConfigMap.
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// ready is true if the ConfigMap holds what the projection selects.
	// +required
	Ready bool `json:"ready"`

	// reason names the cause in one CamelCase word.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason,omitempty"`

	// message says what is wrong, and what to do about it.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}
