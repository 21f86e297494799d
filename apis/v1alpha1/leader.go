package v1alpha1

// Leader is the record of one term of an election.
//
// +kubebuilder:validation:XValidation:rule="self.term >= oldSelf.term",message="the term must not fall",fieldPath=".term"
// +kubebuilder:validation:XValidation:rule="self.term > oldSelf.term || !has(self.holder) || size(self.holder) == 0 || has(oldSelf.holder) && self.holder == oldSelf.holder && (has(self.nonce) ? has(oldSelf.nonce) && self.nonce == oldSelf.nonce : !has(oldSelf.nonce))",message="a new holder or nonce needs a higher term",fieldPath=".holder"
type Leader struct {
	// term rises with every new leader and never falls.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Term int64 `json:"term"`

	// holder is the identity of the term's leader, at most 253 characters. It is
	// absent after a release. Removing it deposes the leader.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Holder string `json:"holder,omitempty"`

	// nonce is drawn at random for each claim. It tells apart two claims of one
	// term, which a restored backup can cause.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Nonce string `json:"nonce,omitempty"`

	// leaseDurationMillis is how long, in milliseconds, the heartbeat must stand
	// still before another candidate may take over. At most one day.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	LeaseDurationMillis int64 `json:"leaseDurationMillis,omitempty"`

	// addresses are what the leader published in this term, by name: at most 16,
	// of up to 1,024 characters each.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(k, self[k].size() <= 1024)",message="an address must be at most 1024 characters"
	Addresses map[string]string `json:"addresses,omitempty"`

	// patches counts the election's changes of this record. It tells them apart
	// from patches of other programs, which may have changed keys.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Patches int64 `json:"patches,omitempty"`

	// Term, with a capital, means nothing. Some stored AppStates with packed keys have it.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Guard string `json:"Term,omitempty"`
}
