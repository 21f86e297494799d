package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// AppStateSpec is the part of an AppState that people and Git write.
//
// +kubebuilder:validation:XValidation:rule="!has(self.types) || !has(self.defaults) || self.types.all(t, !has(t.enum) || !(t.key in self.defaults) || self.defaults[t.key] in t.enum)",message="a default is not in the enum that spec.types gives its key",fieldPath=".defaults"
// +kubebuilder:validation:XValidation:rule="!has(self.types) || !has(self.defaults) || self.types.all(t, t.type != 'Boolean' || !(t.key in self.defaults) || self.defaults[t.key] in ['true', 'false'])",message="the default of a key of type Boolean must be true or false",fieldPath=".defaults"
// +kubebuilder:validation:XValidation:rule="!has(self.types) || !has(self.defaults) || self.types.all(t, t.type != 'Integer' || !(t.key in self.defaults) || int(self.defaults[t.key]) <= 9223372036854775807)",message="the default of a key of type Integer must be a decimal 64-bit integer",fieldPath=".defaults"
// +kubebuilder:validation:XValidation:rule="!has(self.types) || !has(self.defaults) || self.types.all(t, !has(t.minimum) && !has(t.maximum) || !(t.key in self.defaults) || (!has(t.minimum) || int(self.defaults[t.key]) >= t.minimum) && (!has(t.maximum) || int(self.defaults[t.key]) <= t.maximum))",message="a default is outside the minimum and maximum that spec.types gives its key",fieldPath=".defaults"
// +kubebuilder:validation:XValidation:rule="!has(self.types) || !has(self.packed) || self.types.all(t, t.key.startsWith('.appstate/') || self.packed.all(p, !t.key.startsWith(p)))",message="the API server cannot check a packed key, so spec.types must not name one",fieldPath=".types"
type AppStateSpec struct {
	// defaults gives a key its value while data and binaryData have none. Deleting
	// what an app wrote brings the default back. At most 10,000 keys.
	// +optional
	// +kubebuilder:validation:MaxProperties=10000
	Defaults map[string]string `json:"defaults,omitzero"`

	// types restricts the values of up to 32 keys. The API server enforces it on
	// data and defaults, for every writer.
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

// ValueType is the kind of text that a key may hold.
//
// +kubebuilder:validation:Enum=String;Integer;Boolean
// +kubebuilder:validation:MaxLength=16
type ValueType string

const (
	// ValueTypeString allows any value.
	ValueTypeString ValueType = "String"
	// ValueTypeInteger allows a decimal 64-bit integer.
	ValueTypeInteger ValueType = "Integer"
	// ValueTypeBoolean allows "true" and "false".
	ValueTypeBoolean ValueType = "Boolean"
)

// KeyType restricts the value of one key.
//
// +kubebuilder:validation:XValidation:rule="self.type == 'Integer' || !has(self.minimum) && !has(self.maximum)",message="minimum and maximum need type: Integer"
// +kubebuilder:validation:XValidation:rule="!has(self.minimum) || !has(self.maximum) || self.minimum <= self.maximum",message="minimum must not be above maximum"
type KeyType struct {
	// key is the exact name of the key.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Key string `json:"key"`

	// type is String (the default: any value), Integer (decimal, 64 bits) or
	// Boolean (true or false).
	// +optional
	// +kubebuilder:default=String
	Type ValueType `json:"type,omitempty"`

	// enum lists the only values allowed: up to 64, of up to 256 characters each.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	Enum []string `json:"enum,omitempty"`

	// minimum is the least value of an Integer.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self <= 9223372036854775807",message="must be a whole number"
	Minimum *int64 `json:"minimum,omitempty"`

	// maximum is the greatest value of an Integer.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self <= 9223372036854775807",message="must be a whole number"
	Maximum *int64 `json:"maximum,omitempty"`

	// readOnly means that only the key's default counts: no writer can override it.
	// +optional
	// +kubebuilder:default=false
	ReadOnly bool `json:"readOnly,omitempty"`
}
