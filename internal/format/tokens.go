package format

import (
	"math"
	"time"
)

// A token is the number that an outside system remembers, to refuse earlier leaders and holders.
// It must rise even if the AppState is deleted and created again, when nothing of the earlier
// object is left. So each object counts up from its creationTimestamp, in microseconds, which is
// far faster than tokens can be issued.
//
// That time is cut to the second. An object therefore issues no token before [Metadata.TokensFrom]:
// if it lives until then, every later object of its name has a later second.

// TokensFrom returns the time, on the API server's clock, from which tokens may be issued.
func (m *Metadata) TokensFrom() time.Time { return m.Created.Add(time.Second) }

// TokenFloor returns a number that is below every token of the object.
func (m *Metadata) TokenFloor() int64 { return max(m.Created.UnixMicro(), 0) }

// TokenOfTerm returns the token of one of the object's terms.
func (m *Metadata) TokenOfTerm(term int64) int64 {
	return m.TokenFloor() + min(term, math.MaxInt64-m.TokenFloor())
}
