package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// Changed yields, in key order, the old and the new record of each key under a prefix
// whose version differs between two states. The side that lacks the key has nil. For packed
// keys it takes time in proportion to what was written or merged, not to how many there are.
func Changed(before, after *Keys, prefix string) iter.Seq2[*format.Record, *format.Record] {
	return func(yield func(old, next *format.Record) bool) {
		for _, key := range touchedKeys(before, after, prefix) {
			old, next := before.Get(key), after.Get(key)
			if (old != nil || next != nil) && (before.uid != after.uid || !format.SameWrite(old, next)) && !yield(old, next) {
				return
			}
		}
	}
}

// touchedKeys returns at least the keys under a prefix whose records differ, in order.
func touchedKeys(before, after *Keys, prefix string) (keys []string) {
	// A default that stands in for a hidden value has no record of its own.
	readOnlyDiffers := !slices.Equal(before.readOnly, after.readOnly) || after.readOnly != nil && !maps.Equal(before.defaults, after.defaults)
	if before.uid != after.uid || !slices.Equal(before.Packed.Packing, after.Packed.Packing) || readOnlyDiffers {
		for _, side := range []*Keys{before, after} {
			for r := range side.List(prefix) {
				keys = append(keys, r.Key)
			}
		}
	} else {
		keys = slices.AppendSeq(lsm.TouchedKeys(&before.Packed, &after.Packed, prefix), lsm.ChangedKeys(&before.plain, &after.plain, prefix))
	}
	if before.hidden != after.hidden {
		by := max(before.hidden, after.hidden)
		keys = slices.Concat(keys, after.expiredOutsideRuns(by), after.Packed.ExpiringInRuns(min(before.hidden, after.hidden), by))
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !listed(key, prefix) })
	slices.Sort(keys)
	return slices.Compact(keys)
}
