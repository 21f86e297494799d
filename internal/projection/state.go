package projection

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/valuetype"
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
	// Packed describes the packed keys.
	Packed *lsm.Packed
	// OnlyLasting also takes a key for deleted if it will expire, or end with a session.
	OnlyLasting bool
	// EndsWithDead, unless it is nil, says which keys to take for deleted because their session has died.
	EndsWithDead func(format.Attributes) bool

	object *v1alpha1.AppState
	view   state.View
	server Server
	// now is zero until a key with an expiry is met, and then stands still. nowLocally is
	// the same moment on the local clock.
	now, nowLocally, nextExpiry time.Time
	hasHidden                   bool
}

// Open makes no request. Its error matches [format.ErrCorrupt] or [format.ErrUnsupported].
func Open(object *v1alpha1.AppState, server Server) (*State, error) {
	view, err := state.ViewOf(object)
	if err != nil {
		return nil, err
	}
	return &State{Packed: view.Packed, object: object, view: view, server: server}, nil
}

// Leader implements [Source].
func (s *State) Leader() *v1alpha1.Leader {
	if l := s.object.Leader; l != nil && l.Term == 1 && s.object.Extensions != nil && !format.HadElection(*l) {
		return nil
	}
	return s.object.Leader
}

// Types implements [Source].
func (s *State) Types() valuetype.Types { return s.object.Spec.Types }

// NextExpiry returns when, on the local clock, the first of the values that Value has
// returned expires, or a day from now if that is sooner. It is zero if none expires.
func (s *State) NextExpiry() time.Time {
	if s.nextExpiry.IsZero() {
		return time.Time{}
	}
	return s.nowLocally.Add(min(s.nextExpiry.Sub(s.now), 24*time.Hour))
}

// HasHidden reports whether a key that has expired, or whose session has died, has been left out.
func (s *State) HasHidden() bool { return s.hasHidden }

// hides reports whether a key with these attributes counts as deleted.
func (s *State) hides(ctx context.Context, a format.Attributes) (_ bool, err error) {
	if s.OnlyLasting {
		return a.IsFleeting(), nil
	}
	if s.EndsWithDead != nil && s.EndsWithDead(a) {
		s.hasHidden = true
		return true, nil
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

// reader reads the keys that have at most so many slashes. So the glob * fetches nothing of a prefix such as jobs/.
func (s *State) reader(ctx context.Context, slashes int) state.Reader {
	return state.Reader{
		Load: func(b format.Block) (*format.Entries, error) {
			if sharedSlashes(b.From, b.Until) > slashes {
				return &format.Entries{}, nil
			}
			return s.server.Block(ctx, b)
		},
		Gone: func(r *format.Record) (bool, error) {
			if strings.Count(r.Key, "/") > slashes {
				return true, nil
			}
			return s.hides(ctx, r.Attributes)
		},
	}
}

// Value implements [Source].
func (s *State) Value(ctx context.Context, key string) ([]byte, bool, error) {
	r, err := s.view.Get(key, s.reader(ctx, math.MaxInt))
	if r == nil {
		return nil, false, err
	}
	if at := time.UnixMilli(r.Expires); r.Expires != 0 && (s.nextExpiry.IsZero() || at.Before(s.nextExpiry)) {
		s.nextExpiry = at
	}
	return []byte(r.Value), true, nil
}

// Keys implements [Source].
func (s *State) Keys(ctx context.Context, prefix string, slashes int) (keys []string, _ error) {
	for r, err := range s.view.List(prefix, s.reader(ctx, slashes)) {
		if err != nil {
			return nil, err
		} else if strings.Count(r.Key, "/") <= slashes {
			keys = append(keys, r.Key)
		}
	}
	return keys, nil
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
	plain := state.PlainNames(s.object)
	count := s.Packed.Totals.Keys + len(plain)
	for _, key := range plain {
		if r, err := s.Packed.Get(key, s.reader(ctx, math.MaxInt).Load); err != nil {
			break
		} else if r != nil {
			count--
		}
	}
	return count
}
