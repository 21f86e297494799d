package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// AppStateSpec is the part of an AppState that people and Git write.
type AppStateSpec struct {
	// defaults gives a key its value while data and binaryData have none. Deleting
	// what an app wrote brings the default back. At most 10,000 keys.
	// +optional
	// +kubebuilder:validation:MaxProperties=10000
	Defaults map[string]string `json:"defaults,omitzero"`

	// types has up to 32 entries that restrict the values of keys. Every entry that
	// matches a key applies. A value that breaks one reaches no ConfigMap.
	// +optional
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=32
	Types []KeyType `json:"types,omitzero"`

	// projections lists up to 16 ConfigMaps that the controller keeps filled with
	// chosen keys and fields.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Projections []Projection `json:"projections,omitzero"`

	// packed lists up to 8 prefixes, of up to 64 characters, whose keys are kept in
	// compressed segments instead of data. A write to them costs the same at any size,
	// but kubectl get and patch do not see them. "" is every key but the reserved ones.
	// Unset, the keys that have a "/" are packed once they pass 32 KiB together. [] packs none.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.all(p, !p.startsWith('.appstate/'))",message="the keys under .appstate/ cannot be packed"
	Packed []string `json:"packed,omitzero"`

	// writeBudget is how many bytes a second this AppState may add to etcd, after a
	// burst of 1,024 seconds' worth. Each commit adds the whole object. Past the budget,
	// the library and the plugin wait, and so do projections. It is a whole number
	// such as 64Ki or 1Mi. The default is 256Ki, and 0 is no limit.
	// +optional
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^[0-9]{1,18}([KMGTPE]i|[kMGTPE])?$')",message="must be a whole number of bytes, such as 64Ki or 1Mi"
	WriteBudget *resource.Quantity `json:"writeBudget,omitempty"`

	// history says which keys have their last revisions kept, for kubectl appstate
	// history, diff and rollback. By default those are the keys that projections take whole.
	// +optional
	History *History `json:"history,omitempty"`

	// protected says whether admission refuses to delete this AppState: always if true,
	// and never if false. Unset, it refuses while the AppState holds a written key, unless
	// the AppState has an owner. Its namespace can always be deleted.
	// +optional
	Protected *bool `json:"protected,omitempty"`
}
