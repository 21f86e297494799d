package v1alpha1

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrValueUnknown means that an AppState does not hold a key's value itself, since the key is packed.
var ErrValueUnknown = errors.New("the key is packed, so the AppState alone cannot tell its value: read it through client/store")

// Value returns a copy of a key's value: what an app wrote, or else the default. found is
// false if there is neither. For a packed key it fails with [ErrValueUnknown].
//
// It shows the object as it is stored, where a key with a TTL stays until a commit removes it.
func (s *AppState) Value(key string) (value []byte, found bool, err error) {
	covers := func(prefix string) bool {
		return strings.HasPrefix(key, prefix) || prefix == PackedFolders && strings.Contains(key, "/")
	}
	if s.Extensions != nil && slices.ContainsFunc(s.Extensions.Packed, covers) && !covers(ReservedPrefix) {
		return nil, false, fmt.Errorf("%.520q: %w", key, ErrValueUnknown)
	}
	if text, ok := s.Data[key]; ok {
		return []byte(text), true, nil
	}
	if value, ok := s.BinaryData[key]; ok {
		return append([]byte{}, value...), true, nil
	}
	if text, ok := s.Spec.Defaults[key]; ok {
		return []byte(text), true, nil
	}
	return nil, false, nil
}
