package store

import "context"

// Compact does at once the upkeep of packed keys that writers otherwise do in the
// background. It packs or unpacks keys as spec.packed says, merges all segments, and deletes
// those that have been out of use for a minute. No key or version changes.
// It fails with [ErrTooLarge] if keys do not fit where they should go.
func (s *Store) Compact(ctx context.Context) error {
	return s.wrap("compact", classify(s.packer.Compact(ctx)))
}

// KeyRange is the keys from From up to, but not including, Until, in the order of their bytes.
type KeyRange struct{ From, Until string }

// DropDamaged gives up the segments that are missing or altered, so that the rest can be
// read again. Keys in the ranges that it returns may be gone, or back at earlier values.
// For this, open the store with [OnlyKeys] and no key: [Open] fails with [ErrCorrupt] if it
// must load a damaged segment.
func (s *Store) DropDamaged(ctx context.Context) ([]KeyRange, error) {
	blocks, err := s.packer.DropDamaged(ctx)
	var lost []KeyRange
	for _, b := range blocks {
		lost = append(lost, KeyRange{From: b.From, Until: b.Until})
	}
	return lost, s.wrap("compact", classify(err))
}
