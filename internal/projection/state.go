package projection

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
)

// Server supplies what an AppState does not hold itself.
type Server interface {
	// Block returns the content of one of its blocks of packed keys.
	Block(ctx context.Context, block format.Block) (*format.Entries, error)
	// Now returns a time that the API server's clock has reached.
	Now(ctx context.Context) (time.Time, error)
}

// State is the [Source] of all keys of an AppState, packed ones too. A key that has expired
// is as if it had been deleted. It asks its Server only for what a read touches.
type State struct {
	objectSource
	// Packed describes the packed keys.
	Packed *format.Packed
	// OnlyLasting also takes a key for deleted if it will expire, or end with a session.
	OnlyLasting bool

	server Server
	// fleeting has the attributes of the plain keys that expire, or end with a session.
	fleeting map[string]format.Attributes
	// now is zero until a key with an expiry is met, and then stands still. nowLocally is
	// the same moment on the local clock.
	now, nowLocally, nextExpiry time.Time
	hasHidden                   bool
}

// Open makes no request. Its error matches [format.ErrCorrupt] or [format.ErrUnsupported].
func Open(state *v1alpha1.AppState, server Server) (s *State, err error) {
	s = &State{objectSource: objectSource{state: state}, server: server}
	if s.Packed, err = format.DecodePacked(state.Extensions); err != nil {
		return nil, err
	}
	if state.Extensions != nil && state.Extensions.Attributes != "" {
		s.fleeting, err = format.Fleeting(state)
	}
	return s, err
}

// NextExpiry returns when, on the local clock, the first of the values that Value has
// returned expires, or a day from now if that is sooner. It is zero if none expires.
func (s *State) NextExpiry() time.Time {
	if s.nextExpiry.IsZero() {
		return time.Time{}
	}
	return s.nowLocally.Add(min(s.nextExpiry.Sub(s.now), 24*time.Hour))
}

// HasHidden reports whether an expired key has been left out.
func (s *State) HasHidden() bool { return s.hasHidden }

// hides reports whether a key with these attributes counts as deleted.
func (s *State) hides(ctx context.Context, a format.Attributes) (_ bool, err error) {
	if s.OnlyLasting {
		return a.IsFleeting(), nil
	}
	millis := a.Expires
	if millis != 0 && s.now.IsZero() {
		s.now, err = s.server.Now(ctx)
		s.nowLocally = time.Now()
	}
	expired := err == nil && millis != 0 && millis <= s.now.UnixMilli()
	s.hasHidden = s.hasHidden || expired
	return expired, err
}

// Value implements [Source].
func (s *State) Value(ctx context.Context, key string) ([]byte, bool, error) {
	record, err := s.packedRecord(ctx, key)
	if err != nil {
		return nil, false, err
	}
	attributes := s.fleeting[key]
	if record != nil {
		attributes = record.Attributes
	}
	switch hidden, err := s.hides(ctx, attributes); {
	case err != nil:
		return nil, false, err
	case hidden:
		value, found := s.state.Spec.Defaults[key]
		return []byte(value), found, nil
	}
	if at := time.UnixMilli(attributes.Expires); attributes.Expires != 0 && (s.nextExpiry.IsZero() || at.Before(s.nextExpiry)) {
		s.nextExpiry = at
	}
	if record != nil {
		return []byte(record.Value), true, nil
	}
	return s.objectSource.Value(ctx, key)
}

func (s *State) packedRecord(ctx context.Context, key string) (*format.Record, error) {
	return s.Packed.Get(key, func(b format.Block) (*format.Entries, error) { return s.server.Block(ctx, b) })
}

// Keys implements [Source].
func (s *State) Keys(ctx context.Context, prefix string, slashes int) ([]string, error) {
	plain, err := s.objectSource.Keys(ctx, prefix, slashes)
	if err != nil || s.Packed.Prefixes == nil && len(s.fleeting) == 0 {
		return plain, err
	}
	var keys []string
	add := func(key string, attributes format.Attributes) error {
		if strings.Count(key, "/") > slashes {
			return nil
		}
		hidden, err := s.hides(ctx, attributes)
		if _, hasDefault := s.state.Spec.Defaults[key]; !hidden || hasDefault {
			keys = append(keys, key)
		}
		return err
	}
	for _, key := range plain {
		if err := add(key, s.fleeting[key]); err != nil {
			return nil, err
		}
	}
	// So the glob * fetches nothing of a prefix such as jobs/.
	load := func(b format.Block) (*format.Entries, error) {
		if sharedSlashes(b.From, b.Until) > slashes {
			return &format.Entries{}, nil
		}
		return s.server.Block(ctx, b)
	}
	for record, err := range s.Packed.List(prefix, load) {
		if err == nil {
			err = add(record.Key, record.Attributes)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// sharedSlashes counts those in the longest prefix of both texts, which all texts between them have too.
func sharedSlashes(a, b string) (count int) {
	for i := 0; i < len(a) && i < len(b) && a[i] == b[i]; i++ {
		if a[i] == '/' {
			count++
		}
	}
	return count
}

// Count returns the number of keys that have a value, expired ones included. It looks up each
// packed key that has a default. Once that fails, it takes the rest of them for unwritten.
func (s *State) Count(ctx context.Context) int {
	count, covered := s.Packed.Totals.Keys, []string(nil)
	for key := range Keys(s.state) {
		if count++; s.Packed.Prefixes.Cover(key) {
			covered = append(covered, key)
		}
	}
	slices.Sort(covered)
	for _, key := range covered {
		record, err := s.packedRecord(ctx, key)
		if err != nil {
			break
		}
		if record != nil {
			count--
		}
	}
	return count
}
