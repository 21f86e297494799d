package consulapi

import (
	"context"
	"net/http"
	"slices"
	"time"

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
	minPatience = time.Second
)

var errNoContact = refuse(http.StatusInternalServerError, "no contact with the Kubernetes API server")

func (s *server) contactLost() bool { return s.Store.Staleness() >= ContactLimit }

// keepContact logs when contact ends and returns. It also asks the API server whenever a deadline
// draws near, so that only a real loss of contact lets one pass.
func (s *server) keepContact(ctx context.Context) {
	near := func(session locks.Session) bool {
		at := stake{Session: &session}
		return session.Consul != nil && !session.IsEndless() && time.Until(s.deadline(at)) <= at.patience()*3/4
	}
	for lost := false; waiting.Sleep(ctx, minPatience/4); {
		if now := s.contactLost(); now && !lost {
			s.Log.Warn("No contact with the API server, so requests are held")
		} else if lost && !now {
			s.Log.Info("In contact with the API server again")
		}
		if lost = s.contactLost(); slices.ContainsFunc(s.Store.Snapshot().Object().Sessions.Open, near) {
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

// patience is the least time without contact after which its client is told.
func (at stake) patience() time.Duration { return max(at.Duration()/16, minPatience) }

// deadline returns when the client must be told, unless the API server answers first. That leaves one
// who renews in time a quarter of the session's duration to give up.
func (s *server) deadline(at stake) time.Time {
	confirmed := time.Now().Add(-s.Store.Staleness())
	renewed := s.lastRenewal(at.Session)
	if renewed.IsZero() {
		renewed = confirmed.Add(-at.Duration() / 2) // a client renews within its TTL
	}
	return confirmed.Add(max(renewed.Sub(confirmed)+at.Duration()*3/4+at.grace, at.patience()))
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
			for wait := remaining(); wait > 0; wait = remaining() {
				if !waiting.Sleep(ctx, wait) {
					return
				}
			}
			cancel(errNoContact)
		}()
	}
	return ctx, func() { cancel(nil) }
}
