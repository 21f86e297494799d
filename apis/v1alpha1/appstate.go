package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The schema's integer admits 1.0000000001, which no Go client can decode. So each
// integer that apps write also has a CEL rule, which fails on such a number.
//
// Data and BinaryData are omitzero, so that a map whose last key was deleted is still
// encoded. A merge patch that is computed from two objects would otherwise remove the
// whole field, with the keys that other writers have added meanwhile.

// The server's time for a CEL loop grows with the square of its length. So the rules that keep
// packed keys out of Data skip the library's own commits, and look only at new keys.

const (
	// MaxKeys is the most keys that Data and BinaryData hold together.
	MaxKeys = 10000
	// MaxKeyBytes is the length of the longest key.
	MaxKeyBytes = 512
	// MaxObjectBytes is 1.4 MiB: the size to which the client library lets an
	// AppState grow, as the API server encodes it. The rest of etcd's 1.5 MiB
	// is kept for elections and status.
	MaxObjectBytes = 14 * 1024 * 1024 / 10

	// ReservedPrefix starts the keys that AppState itself uses. Listings, globs
	// and watches skip them unless asked for this prefix.
	ReservedPrefix = ".appstate/"

	// FieldManager is the name under which the library writes. Give any other writer a name
	// of its own, which keeps its keys in folders from being packed. Flux removes the fields
	// of a manager whose name starts with "kubectl".
	FieldManager = "appstate"
)

// AppState is state that the replicas of an application share. A key's value is
// its entry in data or binaryData, or else its entry in spec.defaults. The whole
// object is limited to 1.4 MiB, and the packed keys, which are kept outside
// data, to 64 MiB. Keys with a "/" are packed once they grow. It is no place for secrets.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced
// +kubebuilder:metadata:labels="appstate.dev/guarded=true"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Keys",type=integer,JSONPath=`.status.keys`
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name="Leader",type=string,JSONPath=`.status.leader`
// +kubebuilder:printcolumn:name="Term",type=integer,JSONPath=`.leader.term`
// +kubebuilder:printcolumn:name="Holder",type=string,priority=1,JSONPath=`.leader.holder`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name must be at most 63 characters"
// +kubebuilder:validation:XValidation:rule="!has(self.binaryData) || self.binaryData.all(k, !(k in self.data))",message="a key must not be in both data and binaryData",fieldPath=".binaryData"
// +kubebuilder:validation:XValidation:rule="!has(self.binaryData) || self.data.size() + self.binaryData.size() <= 10000",message="data and binaryData must hold at most 10000 keys together",fieldPath=".binaryData"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.leader) || has(self.leader)",message="leader must not be removed, or terms would repeat: to depose a leader, remove leader.holder"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.ledger) || has(self.ledger)",message="ledger must not be removed: use kubectl apply or patch, since replace would wipe the stored state"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.extensions) || has(self.extensions)",message="extensions must not be removed, or packed keys and locks would be lost: patch the AppState, or upgrade the client that updates it"
// +kubebuilder:validation:XValidation:rule="!has(self.extensions) || !has(self.extensions.packed) || has(self.ledger) && self.ledger.sequence == self.extensions.sequence",message="this AppState has packed keys, which this writer does not know: upgrade it"
// +kubebuilder:validation:XValidation:rule="!has(self.extensions) || !has(self.extensions.packed) || has(oldSelf.extensions) && self.extensions.sequence > oldSelf.extensions.sequence || self.data == oldSelf.data || self.data.all(k, k in oldSelf.data || k.startsWith('.appstate/') || self.extensions.packed.all(p, p == '.appstate/folders' ? !k.contains('/') : !k.startsWith(p)))",message="a key in a packed folder or under a packed prefix must not be in data: write it with kubectl appstate set",fieldPath=".data"
// +kubebuilder:validation:XValidation:rule="!has(self.extensions) || !has(self.extensions.packed) || !has(self.binaryData) || has(oldSelf.extensions) && self.extensions.sequence > oldSelf.extensions.sequence || self.binaryData.all(k, has(oldSelf.binaryData) && k in oldSelf.binaryData || k.startsWith('.appstate/') || self.extensions.packed.all(p, p == '.appstate/folders' ? !k.contains('/') : !k.startsWith(p)))",message="a key in a packed folder or under a packed prefix must not be in binaryData: write it with kubectl appstate set",fieldPath=".binaryData"
// +kubebuilder:validation:XValidation:rule="!has(self.extensions) || !has(self.extensions.packed) || self.extensions.packed.all(p, has(oldSelf.extensions) && has(oldSelf.extensions.packed) && p in oldSelf.extensions.packed || (has(self.spec) && has(self.spec.packed) ? p in self.spec.packed : p == '.appstate/folders'))",message="only a prefix in spec.packed can be packed",fieldPath=".extensions.packed"
type AppState struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what people and Git declare: defaults, types and projections.
	// Applying a manifest that has only spec never undoes what an app wrote.
	// +optional
	Spec AppStateSpec `json:"spec,omitzero"`

	// data holds the UTF-8 values that apps wrote. A key is 1 to 512 bytes without
	// control characters, and may contain "/". Keys under ".appstate/" are
	// reserved. data and binaryData hold at most 10,000 keys together.
	// +optional
	// +kubebuilder:default={}
	// +kubebuilder:validation:MaxProperties=10000
	Data map[string]string `json:"data,omitzero"`

	// binaryData holds the values that are not UTF-8, in base64. A key must not be
	// in both data and binaryData.
	// +optional
	// +kubebuilder:validation:MaxProperties=10000
	BinaryData map[string][]byte `json:"binaryData,omitzero"`

	// leader records the latest term of this AppState's election. The heartbeat is
	// in the Lease NAME.appstate.dev. Once set, it cannot be removed.
	// +optional
	Leader *Leader `json:"leader,omitempty"`

	// ledger is the client library's record of key versions and recent commits.
	// Other writers leave it as it is. Once set, it cannot be removed.
	// +optional
	Ledger *Ledger `json:"ledger,omitempty"`

	// extensions is the client library's state of packed keys, sessions, key attributes
	// and the receipts of writers that share commits. It appears when one of them is first used, and cannot be removed.
	// +optional
	Extensions *Extensions `json:"extensions,omitempty"`

	// status is what the controller last observed. It trails constant writes by up
	// to ten seconds.
	// +optional
	Status AppStateStatus `json:"status,omitzero"`
}

// AppStateList is a list of AppStates.
//
// +kubebuilder:object:root=true
type AppStateList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the AppStates.
	Items []AppState `json:"items"`
}
