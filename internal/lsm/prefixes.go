package lsm

import (
	"slices"
	"strings"
)

// Prefixes is a set of keys: all that start with one of them.
type Prefixes []string

// PrefixesOf returns the same keys' prefixes in order, without those that others include.
func PrefixesOf(prefixes ...[]string) Prefixes {
	var result Prefixes
	for _, p := range slices.Sorted(slices.Values(slices.Concat(prefixes...))) {
		if !result.Include(p) {
			result = append(result, p)
		}
	}
	return result
}

// Include reports whether a text starts with one of the prefixes.
func (ps Prefixes) Include(text string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return strings.HasPrefix(text, p) })
}
