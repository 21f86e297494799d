package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

// ValueType is the kind of text that a key may hold.
//
// +kubebuilder:validation:Enum=String;Integer;Number;Boolean;Duration;JSON;YAML
// +kubebuilder:validation:MaxLength=16
type ValueType string

const (
	// ValueTypeString allows any value.
	ValueTypeString ValueType = "String"
	// ValueTypeInteger allows a decimal 64-bit integer.
	ValueTypeInteger ValueType = "Integer"
	// ValueTypeNumber allows a decimal number, such as 0.5 or 1e-3.
	ValueTypeNumber ValueType = "Number"
	// ValueTypeBoolean allows "true" and "false".
	ValueTypeBoolean ValueType = "Boolean"
	// ValueTypeDuration allows a duration as Go writes it, such as 30s or 1h30m.
	ValueTypeDuration ValueType = "Duration"
	// ValueTypeJSON allows one JSON document.
	ValueTypeJSON ValueType = "JSON"
	// ValueTypeYAML allows one YAML document.
	ValueTypeYAML ValueType = "YAML"
)

// KeyType restricts the values of some keys.
//
// +kubebuilder:validation:XValidation:rule="self.type in ['Integer', 'Number'] || !has(self.minimum) && !has(self.maximum)",message="minimum and maximum need type: Integer or Number"
// +kubebuilder:validation:XValidation:rule="!has(self.minimum) || !has(self.maximum) || self.minimum <= self.maximum",message="minimum must not be above maximum"
// +kubebuilder:validation:XValidation:rule="self.type in ['JSON', 'YAML'] || !has(self.schema)",message="schema needs type: JSON or YAML"
type KeyType struct {
	// key is the name of a key, or a glob. "*" does not cross "/", and "**" does.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Key string `json:"key"`

	// type is String (the default: any value), Integer (decimal, 64 bits), Number,
	// Boolean (true or false), Duration (such as 30s), JSON or YAML.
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

	// pattern is a regular expression in RE2's syntax, of up to 256 characters, that
	// must match the value. Without ^ and $ it may match any part.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="''.matches(self) in [true, false]",message="must be a regular expression"
	Pattern string `json:"pattern,omitempty"`

	// minimum is the least value of an Integer or a Number. It is a whole number.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self <= 9223372036854775807",message="must be a whole number"
	Minimum *int64 `json:"minimum,omitempty"`

	// maximum is the greatest value of an Integer or a Number. It is a whole number.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self <= 9223372036854775807",message="must be a whole number"
	Maximum *int64 `json:"maximum,omitempty"`

	// schema is a JSON Schema of up to 128 KiB that a JSON or YAML document must fit.
	// Formats are asserted, and a $ref must stay within the schema.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Schema *runtime.RawExtension `json:"schema,omitempty"`

	// readOnly means that only the key's default counts: no writer can override it.
	// +optional
	// +kubebuilder:default=false
	ReadOnly bool `json:"readOnly,omitempty"`
}
