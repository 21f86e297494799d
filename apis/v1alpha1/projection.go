package v1alpha1

// DeletionPolicy says what becomes of a ConfigMap that is no longer projected.
//
// +kubebuilder:validation:Enum=Delete;Retain
type DeletionPolicy string

const (
	// DeletionPolicyDelete deletes the ConfigMap.
	DeletionPolicyDelete DeletionPolicy = "Delete"
	// DeletionPolicyRetain leaves the ConfigMap with its last content.
	DeletionPolicyRetain DeletionPolicy = "Retain"
)

// Projection describes one ConfigMap and what goes into it.
type Projection struct {
	// name is the name of the ConfigMap, in the AppState's namespace. One that
	// exists already is used only if it has the label appstate.dev/owner with this
	// AppState's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`

	// keys lists up to 256 exact names and globs. Each key that they select is
	// projected under its own name. "*" does not cross "/", and "**" does. Absent keys
	// are left out.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Keys []string `json:"keys,omitzero"`

	// items lists up to 256 values to project under another name, whole or one
	// field of them. An item takes precedence over a key of the same name.
	// +optional
	// +listType=map
	// +listMapKey=as
	// +kubebuilder:validation:MaxItems=256
	Items []ProjectionItem `json:"items,omitzero"`

	// labels are up to 64 labels for the ConfigMap. One that is taken out here is
	// removed there. Names under appstate.dev/ are the controller's.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('appstate.dev/'))",message="labels under appstate.dev/ are the controller's"
	Labels map[string]string `json:"labels,omitzero"`

	// annotations are up to 64 annotations for the ConfigMap, under the same rules
	// as labels.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('appstate.dev/'))",message="annotations under appstate.dev/ are the controller's"
	Annotations map[string]string `json:"annotations,omitzero"`

	// deletionPolicy says what becomes of the ConfigMap when this projection or the
	// AppState is removed: Delete (the default) or Retain.
	// +optional
	// +kubebuilder:default=Delete
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// ItemSource is where a projected item comes from.
//
// +kubebuilder:validation:Enum=Key;Leader
// +kubebuilder:validation:MaxLength=16
type ItemSource string

const (
	// ItemSourceKey takes the value of a key.
	ItemSourceKey ItemSource = "Key"
	// ItemSourceLeader takes the leader record.
	ItemSourceLeader ItemSource = "Leader"
)

// ItemFormat is the syntax of a value from which a field is read.
//
// +kubebuilder:validation:Enum=JSON;JSON5;YAML;TOML;Properties;INI;Python;PHP;Git;MySQL;GoINI
// +kubebuilder:validation:MaxLength=16
type ItemFormat string

const (
	// ItemFormatJSON is JSON, which may have comments and trailing commas.
	ItemFormatJSON ItemFormat = "JSON"
	// ItemFormatJSON5 is JSON5.
	ItemFormatJSON5 ItemFormat = "JSON5"
	// ItemFormatYAML is YAML.
	ItemFormatYAML ItemFormat = "YAML"
	// ItemFormatTOML is TOML.
	ItemFormatTOML ItemFormat = "TOML"
	// ItemFormatProperties is the format of Java's .properties files, in UTF-8.
	ItemFormatProperties ItemFormat = "Properties"
	// ItemFormatINI is lines of NAME=VALUE, in sections. A field is what the five dialects below agree on.
	ItemFormatINI ItemFormat = "INI"
	// ItemFormatPython is INI as Python's configparser reads it.
	ItemFormatPython ItemFormat = "Python"
	// ItemFormatPHP is the dialect of php.ini.
	ItemFormatPHP ItemFormat = "PHP"
	// ItemFormatGit is the dialect of git config.
	ItemFormatGit ItemFormat = "Git"
	// ItemFormatMySQL is the dialect of my.cnf.
	ItemFormatMySQL ItemFormat = "MySQL"
	// ItemFormatGoINI is the dialect of gopkg.in/ini.v1, which Grafana and Gitea use.
	ItemFormatGoINI ItemFormat = "GoINI"
)

// ProjectionItem is one entry of a projected ConfigMap.
//
// +kubebuilder:validation:XValidation:rule="[has(self.key), has(self.prefix), self.source == 'Leader'].exists_one(given, given)",message="give one of key, prefix and source: Leader"
// +kubebuilder:validation:XValidation:rule="!has(self.prefix) || !has(self.field) || size(self.field) == 0",message="a prefix has no fields",fieldPath=".field"
// +kubebuilder:validation:XValidation:rule="self.__as__ != '.' && !self.__as__.startsWith('..')",message="a ConfigMap key must not be '.' or start with '..'",fieldPath=".as"
// +kubebuilder:validation:XValidation:rule="!has(self.format) && !has(self.document) || has(self.key) && has(self.field) && size(self.field) > 0",message="format and document need a key and a field"
// +kubebuilder:validation:XValidation:rule="!has(self.document) || !has(self.format) || self.format in ['YAML', 'Properties']",message="only YAML and Properties have documents",fieldPath=".document"
type ProjectionItem struct {
	// as is the key in the ConfigMap: up to 253 letters, digits, "-", "_" and ".".
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	As string `json:"as"`

	// source is Key (the default) for the value of key, or Leader for the leader record.
	// +optional
	// +kubebuilder:default=Key
	Source ItemSource `json:"source,omitempty"`

	// key is the exact name of the key to take.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Key string `json:"key,omitempty"`

	// prefix takes the keys that start with it, as one JSON object whose names lack the
	// prefix. Values are strings, unless spec.types makes them numbers, booleans or documents.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Prefix string `json:"prefix,omitempty"`

	// field is a JSON Pointer, such as /db/host, into the value. A scalar is
	// projected as it was written, an object or a list as JSON. Without field the
	// whole value is projected. At most 512 characters.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^(/([^~/]|~[01])*)*$`
	// +kubebuilder:default=""
	Field string `json:"field,omitempty"`

	// format is the syntax in which field reads the value: JSON (which may have comments),
	// JSON5, YAML, TOML, Properties, INI, or one of INI's dialects Python, PHP, Git, MySQL
	// and GoINI. By default the key's name chooses, and else it is strict JSON or YAML.
	// +optional
	Format ItemFormat `json:"format,omitempty"`

	// document picks one of several documents for field, in YAML or in Spring's
	// properties, counting from 0. Empty ones do not count.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Document *int32 `json:"document,omitempty"`

	// required makes an absent key or field, or a prefix without keys, an error, and the
	// ConfigMap keeps its last content. By default the item is left out, with a warning
	// if only the field is absent, and a prefix without keys gives {}.
	// +optional
	// +kubebuilder:default=false
	Required bool `json:"required,omitempty"`
}
