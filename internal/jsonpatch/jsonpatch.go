// Package jsonpatch writes JSON patches (RFC 6902) for Kubernetes objects.
package jsonpatch

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Operation is one step of a patch.
type Operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Test makes the whole patch fail unless path holds value.
func Test[T any](path string, value T) Operation { return Operation{"test", path, encode(value)} }

// TestAbsent makes the whole patch fail if path holds a value. The API server takes an absent one for null.
func TestAbsent(path string) Operation { return Operation{"test", path, json.RawMessage("null")} }

// Add sets path to value.
func Add[T any](path string, value T) Operation { return Operation{"add", path, encode(value)} }

// Remove removes path, which must exist.
func Remove(path string) Operation { return Operation{Op: "remove", Path: path} }

// Escape turns a name into one segment of a path.
func Escape(name string) string { return strings.NewReplacer("~", "~0", "/", "~1").Replace(name) }

// For returns a patch that applies to the object with this UID, and fails on a later
// object of the same name.
func For(uid types.UID, operations ...Operation) []byte {
	return encode(append([]Operation{Test("/metadata/uid", uid)}, operations...))
}

func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // only a type that JSON cannot hold, which is the caller's mistake
	}
	return text
}
