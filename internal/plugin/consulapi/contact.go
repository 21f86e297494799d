package consulapi

import (
	"context"
	"net/http"
	"time"

	"github.com/appstate-dev/appstate/internal/liveness"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// This file decides how long requests are held while the API server does not answer. A client that
// holds a lock watches it with a blocking read, and stops its work when that fails. So such a read
// must fail before anyone else can acquire, and should not fail sooner. Other requests just wait.

const (
	// ContactLimit is how long the API server may stay silent before a server counts as out of contact.
	ContactLimit = 5 * time.Second
	// holdTimeout bounds how long a read waits for the API server.
	holdTimeout = 30 * time.Second
)

var errNoContact = refuse(http.StatusInternalServerError, "no contact with the Kubernetes API server")

func (s *server) contactLost() bool { return s.Store.Staleness() >= ContactLimit }

// keepContact logs when contact ends and returns. It also asks the API server more often than the
// store does by itself, if a session is too short for that.
func (s *server) keepContact(ctx context.Context) {
	const tick = 250 * time.Millisecond
	for lost := false; waiting.Sleep(ctx, tick); {
		if now := s.contactLost(); now && !lost {
			s.Log.Warn("No contact with the API server, so requests are held")
		} else if lost && !now {
			s.Log.Info("In contact with the API server again")
		}
		lost = s.contactLost()
		shortest := liveness.Witness(s.Store.Snapshot().Object().Sessions)
		if shortest != nil && shortest.Consul != nil && shortest.Duration()/8 < Resync/2 && s.Store.Staleness()+tick >= shortest.Duration()/8 {
			asking, cancel := context.WithTimeout(ctx, ContactLimit)
			_, _ = s.Store.Confirm(asking)
			cancel()
		}
	}
}

// stake is a session whose client may be relying on a request.
type stake struct {
	*locks.Session
	// grace is for how long after the session's end no one can take what the request is about.
	grace time.Duration
}

// deadline returns when the client must be told, unless the API server answers first. That leaves it
// a quarter of the session's duration to give up.
func (s *server) deadline(at stake) time.Time {
	confirmed, duration := time.Now().Add(-s.Store.Staleness()), at.Duration()
	renewed := s.lastRenewal(at.Session)
	if renewed.IsZero() {
		renewed = confirmed.Add(-duration / 2) // a client renews within its TTL
	} else if confirmed.Sub(renewed) > duration/2 {
		// This one has not, although it could have. So it has most likely gone.
		return confirmed.Add(max(ContactLimit, duration/4))
	}
	return renewed.Add(duration*3/4 + at.grace)
}

func (s *server) lastRenewal(session *locks.Session) time.Time {
	if s.sessions == nil {
		return time.Time{}
	}
	return s.sessions.LastRenewal(session)
}

// bound returns a context that also ends, with the cause errNoContact, at the first deadline of some
// stakes. A request that comes after that still gets a moment, so that its client does not spin.
func (s *server) bound(parent context.Context, stakes []stake) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	start := time.Now()
	remaining := func() time.Duration {
		var first time.Time
		for _, at := range stakes {
			first = waiting.Earliest(first, start.Add(max(s.deadline(at).Sub(start), min(at.Duration()/32, time.Second))))
		}
		return time.Until(first)
	}
	if len(stakes) > 0 {
		go func() {
			// A deadline can also move nearer, when a renewal turns out to be overdue.
			for wait := remaining(); wait > 0; wait = remaining() {
				if !waiting.Sleep(ctx, min(wait, ContactLimit)) {
					return
				}
			}
			cancel(errNoContact)
		}()
	}
	return ctx, func() { cancel(nil) }
}
