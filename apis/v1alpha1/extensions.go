package v1alpha1

const (
	// MaxPackedKeys is the most keys that an AppState holds under its packed prefixes.
	MaxPackedKeys = 100000
	// MaxPackedBytes is 64 MiB: the most that those keys and their values add up to.
	MaxPackedBytes = 64 << 20
	// MaxPackedWriteBytes is 16 MiB: the most that the packed values of one transaction add up to.
	MaxPackedWriteBytes = 16 << 20

	// PackedFolders stands, in Extensions.Packed, for every key that has a "/". No prefix can have this text.
	PackedFolders = ReservedPrefix + "folders"
)

// Extensions is the state of packed keys, sessions, key attributes and receipts. Only the client
// library writes it, and docs/design/format.md specifies it.
//
// +kubebuilder:validation:XValidation:rule="self.sequence >= oldSelf.sequence",message="the sequence must not fall: this is an old copy of the object",fieldPath=".sequence"
// +kubebuilder:validation:XValidation:rule="self.tokens >= oldSelf.tokens",message="the counter must not fall, or tokens would repeat",fieldPath=".tokens"
// +kubebuilder:validation:XValidation:rule="self.sequence > oldSelf.sequence || (has(self.packed) ? has(oldSelf.packed) && self.packed == oldSelf.packed : !has(oldSelf.packed)) && (has(self.journal) ? has(oldSelf.journal) && self.journal == oldSelf.journal : !has(oldSelf.journal)) && (has(self.segments) ? has(oldSelf.segments) && self.segments == oldSelf.segments : !has(oldSelf.segments))",message="only a commit of the library may change packed keys: use kubectl appstate"
type Extensions struct {
	// sequence is ledger.sequence as of the last commit by a program that knows extensions.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Sequence int64 `json:"sequence"`

	// readers names the features that a program must know to read this AppState,
	// with spaces between them.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Readers string `json:"readers,omitempty"`

	// writers names the features that a program must know to write it.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Writers string `json:"writers,omitempty"`

	// tokens is the last token that a lock was granted with. It never falls.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Tokens int64 `json:"tokens"`

	// sessions holds the open sessions, with their locks and memberships.
	// +optional
	Sessions string `json:"sessions,omitempty"`

	// attributes holds the expiry and the other attributes of the keys that are not packed.
	// +optional
	Attributes string `json:"attributes,omitempty"`

	// revisions holds what is needed to number transactions, as Consul's indexes do.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Revisions string `json:"revisions,omitempty"`

	// packed lists the prefixes whose keys are packed now. It follows spec.packed.
	// The entry .appstate/folders stands for every key that has a "/".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=64
	Packed []string `json:"packed,omitempty"`

	// totals is three numbers: how many keys are packed, the bytes of those keys and
	// their values, and the bytes of their entries.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Totals string `json:"totals,omitempty"`

	// journal holds the latest writes to packed keys.
	// +optional
	// +kubebuilder:validation:MaxLength=1048576
	Journal string `json:"journal,omitempty"`

	// segments lists the AppStateSegments that hold the earlier writes.
	// +optional
	// +kubebuilder:validation:MaxLength=1048576
	Segments string `json:"segments,omitempty"`

	// receipts says which AppStateProposals have been committed, and holds the key that seals them.
	// +optional
	// +kubebuilder:validation:MaxLength=131072
	Receipts string `json:"receipts,omitempty"`
}
