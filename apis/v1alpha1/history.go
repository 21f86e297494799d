package v1alpha1

// ConditionHistoryComplete is present and false while the controller cannot record all
// the keys that it should. It has the reasons of a projection that is not ready.
const ConditionHistoryComplete = "HistoryComplete"

// History says which keys have their earlier values kept.
type History struct {
	// keys lists up to 64 exact names and globs. "*" does not cross "/", and "**" does.
	// Unset, the keys that projections take whole are recorded, and with [] none is. Keys
	// that expire, end with a session or start with ".appstate/" are never recorded.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Keys []string `json:"keys,omitzero"`

	// limit is how many revisions are kept: 10 by default, and 100 at most.
	// +optional
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +kubebuilder:validation:XValidation:rule="self >= 1",message="must be a whole number"
	Limit int32 `json:"limit,omitempty"`
}
