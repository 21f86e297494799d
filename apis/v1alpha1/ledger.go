package v1alpha1

// Ledger is the bookkeeping of the client library. docs/design/format.md specifies it.
//
// +kubebuilder:validation:XValidation:rule="self.sequence >= oldSelf.sequence",message="the sequence must not fall: this is an old copy of the object",fieldPath=".sequence"
type Ledger struct {
	// sequence counts the library's commits and never falls.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Sequence int64 `json:"sequence"`

	// commits lists the last commit of each recent writer, so that a writer whose
	// reply was lost can tell whether its commit landed.
	// +required
	// +kubebuilder:validation:MaxLength=16384
	Commits string `json:"commits"`

	// stamps holds a random stamp for each key, from which its version is derived.
	// +required
	Stamps string `json:"stamps"`

	// pauseMillis is set by a writer that keeps losing to faster ones. It asks them
	// to pause for this many milliseconds, at most 5,000. The next commit removes it.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	PauseMillis int32 `json:"pauseMillis,omitempty"`
}
