package format

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// ManagedKeys returns the keys that an entry of managedFields owns: in data and binaryData,
// and in spec.defaults. The API server gives a key to the manager that last changed it.
func ManagedKeys(entry metav1.ManagedFieldsEntry) (written, defaults []string) {
	text, _ := json.Marshal(entry.FieldsV1) // it was decoded from JSON
	under := func(path string) (keys []string) {
		for name := range gjson.GetBytes(text, path).ForEach {
			if key, ok := strings.CutPrefix(name.Str, "f:"); ok {
				keys = append(keys, key)
			}
		}
		return keys
	}
	return append(under("f:data"), under("f:binaryData")...), under("f:spec.f:defaults")
}

// ownsKeyInFolder takes the fieldsV1 of an entry of managedFields.
func ownsKeyInFolder(fields gjson.Result) bool {
	for _, path := range []string{"f:data", "f:binaryData"} {
		for name := range fields.Get(path).ForEach {
			if strings.Contains(name.Str, "/") && !strings.HasPrefix(name.Str, "f:"+v1alpha1.ReservedPrefix) {
				return true
			}
		}
	}
	return false
}
