package liveness

import (
	"context"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/locks"
)

// isDead takes a stamp's word only with a margin, or once a live session would have been renewed.
func (seen *sighting) isDead(s *locks.Session) bool {
	silence := seen.age + seen.still
	return silence >= s.Duration()+format.ClockTolerance || silence >= s.Duration() && seen.still >= s.Duration()/2
}

func (seen *sighting) isSuspect(s *locks.Session) bool {
	return seen.age >= s.Duration() && !seen.isDead(s)
}

// Dead returns the sessions to leave out of what is shown. It is not settled while some that seemed
// dead at first sight may prove to live, which takes half a lease, and a minute at most.
func (c *Census) Dead(all locks.Sessions) (dead map[string]bool, settled bool) {
	dead, settled = map[string]bool{}, true
	for id, seen := range c.seen {
		if s := all.Get(id); s != nil && seen.isDead(s) {
			dead[id] = true
		} else if s != nil && seen.isSuspect(s) && c.failure == nil && time.Since(seen.since) < format.ClockTolerance {
			settled = false
		}
	}
	return dead, settled
}

// Expired returns the sessions that may be ended, each on the condition that its heartbeat still has
// this resourceVersion. stamp has the API server stamp the time on a write of a session's heartbeat. It is
// called once at most.
func (c *Census) Expired(all locks.Sessions, stamp func(id string) time.Time) (versions map[string]string) {
	versions = map[string]string{}
	var now *time.Time
	for id, seen := range c.seen {
		s := all.Get(id)
		if s == nil {
			continue
		}
		if now == nil && !c.stoodStill(s) && seen.Written.LongPast(s.Duration(), c.date) {
			now = new(stamp(id))
		}
		if c.stoodStill(s) || now != nil && seen.Written.LongPast(s.Duration(), *now) {
			versions[id] = seen.ResourceVersion
		}
	}
	return versions
}

// Overdue returns the sessions that have not been renewed within their lease, by one reading of
// the server's clock. That is for showing to people.
func Overdue(ctx context.Context, appState *kube.Client, all locks.Sessions) (overdue map[string]bool, _ error) {
	if Witness(all) == nil {
		return nil, nil
	}
	c := New(appState, Prompt)
	err := c.list(ctx, all, nil)
	overdue = map[string]bool{}
	for id, seen := range c.seen {
		if seen.age >= all.Get(id).Duration() {
			overdue[id] = true
		}
	}
	return overdue, err
}
