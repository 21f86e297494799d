package exportfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fieldSet is one level of a managedFields entry.
type fieldSet map[string]json.RawMessage

// declared reports whether a top-level field is one that manifests set.
func declared(field string) bool { return field == "f:spec" || field == "f:metadata" }

// RestoredOwners returns the managedFields for a restored AppState that now has those
// given. Creating it made us the owner of everything, so a later apply would conflict
// with us, and could not remove a default. This hands spec and metadata back to their
// managers, and leaves the state with its writers.
func (f *File) RestoredOwners(now []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
	saved, err := savedOwners(f.Owners)
	if err != nil {
		return nil, err
	}
	owners, err := keepFields(now, func(field string) bool { return !declared(field) })
	if err != nil {
		return nil, err
	}
	for _, entry := range saved {
		i := slices.IndexFunc(owners, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.APIVersion == entry.APIVersion && e.Subresource == entry.Subresource
		})
		if i < 0 {
			owners = append(owners, entry)
			continue
		}
		// The server would keep only the last of two entries for one manager.
		fields, err := fieldsOf(owners[i], entry)
		if err != nil {
			return nil, err
		}
		owners[i] = fields.in(entry)
	}
	return owners, nil
}

// savedOwners cuts entries down to what an export keeps: spec, and metadata without the
// transient annotations.
func savedOwners(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		for _, name := range transientAnnotations {
			fields.remove("f:metadata", "f:annotations", "f:"+name)
		}
		entries[i] = fields.in(entry)
	}
	return keepFields(entries, declared)
}

// remove deletes the field at a path, and each parent that this leaves without a child.
// It reports whether the field was there.
func (s fieldSet) remove(path ...string) bool {
	text, found := s[path[0]]
	var children fieldSet
	if !found || len(path) > 1 && (json.Unmarshal(text, &children) != nil || !children.remove(path[1:]...)) {
		return false
	}
	// The member "." stands for the parent itself.
	if _, self := children["."]; len(children) == 0 || self && len(children) == 1 {
		delete(s, path[0])
	} else {
		s[path[0]], _ = json.Marshal(children) // each member has been parsed as JSON
	}
	return true
}

// keepFields cuts entries down to some top-level fields, and drops those left empty.
func keepFields(entries []metav1.ManagedFieldsEntry, keep func(field string) bool) (kept []metav1.ManagedFieldsEntry, err error) {
	for _, entry := range entries {
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(fields, func(field string, _ json.RawMessage) bool { return !keep(field) })
		if len(fields) > 0 {
			kept = append(kept, fields.in(entry))
		}
	}
	return kept, nil
}

func fieldsOf(entries ...metav1.ManagedFieldsEntry) (fieldSet, error) {
	fields := fieldSet{}
	for _, entry := range entries {
		text, err := json.Marshal(entry.FieldsV1)
		var own fieldSet
		if err == nil {
			err = json.Unmarshal(text, &own)
		}
		if err != nil {
			return nil, fmt.Errorf("read the fields of manager %.100q: %w", entry.Manager, err)
		}
		maps.Copy(fields, own)
	}
	return fields, nil
}

// in returns entry with these fields.
func (s fieldSet) in(entry metav1.ManagedFieldsEntry) metav1.ManagedFieldsEntry {
	text, _ := json.Marshal(s) // each member has been parsed as JSON
	entry.FieldsV1 = &metav1.FieldsV1{}
	_ = entry.FieldsV1.UnmarshalJSON(text) // it only copies
	return entry
}
