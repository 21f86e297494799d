package lsm

import (
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Packing says which keys are packed. Each entry is a prefix, or [v1alpha1.PackedFolders].
type Packing []string

// Folders is the packing of every key that has a "/".
var Folders = Packing{v1alpha1.PackedFolders}

// InFolder reports whether a key has a "/", and is not reserved.
func InFolder(key string) bool { return Folders.Covers(key) }

// PackingOf returns the packing of the same keys in order, without the entries that others include.
func PackingOf(lists ...[]string) (result Packing) {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	for _, entry := range all {
		if !slices.ContainsFunc(all, func(other string) bool { return other != entry && includes(other, entry) }) {
			result = append(result, entry)
		}
	}
	return result
}

// includes reports whether one entry covers every key that another covers.
func includes(outer, inner string) bool {
	if inner == v1alpha1.PackedFolders {
		return outer == inner || outer == ""
	}
	return strings.HasPrefix(inner, outer) || outer == v1alpha1.PackedFolders && strings.Contains(inner, "/")
}

// Includes reports whether every key is packed that an entry of another packing covers.
func (p Packing) Includes(entry string) bool {
	return slices.ContainsFunc(p, func(outer string) bool { return includes(outer, entry) })
}

// IncludesAll is [Packing.Includes] for each entry.
func (p Packing) IncludesAll(other Packing) bool {
	return !slices.ContainsFunc(other, func(entry string) bool { return !p.Includes(entry) })
}

// HasFolders reports whether it has that entry.
func (p Packing) HasFolders() bool { return slices.Contains(p, v1alpha1.PackedFolders) }

// Covers reports whether a key is packed. A reserved key never is.
func (p Packing) Covers(key string) bool {
	return !strings.HasPrefix(key, v1alpha1.ReservedPrefix) && p.Includes(key)
}

// Meets reports whether any key under this prefix is packed.
func (p Packing) Meets(prefix string) bool {
	return !strings.HasPrefix(prefix, v1alpha1.ReservedPrefix) &&
		(p.HasFolders() || slices.ContainsFunc(p, func(entry string) bool { return includes(entry, prefix) || includes(prefix, entry) }))
}

// Wanted returns what should be packed, given spec.packed and what is packed now. Folders that have
// packed themselves stay packed while spec.packed is unset.
func (p Packing) Wanted(spec []string) Packing {
	if spec == nil && p.HasFolders() {
		return Folders
	}
	return PackingOf(spec)
}
