// Package liveness tells dead sessions from live ones, for a process that has no session of its own.
//
// Sessions time each other, so while one lives the dead ones are soon ended. A [Census] therefore
// reads the heartbeat of only one, the witness, and those of the others only once that has fallen
// silent. Its cost does not grow with the number of sessions while they live.
package liveness

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/locks"
)

const (
	// Prompt is the pace at which all dead sessions are found within five thirds of a lease.
	Prompt Pace = 6
	// Sparing finds them within two leases.
	Sparing Pace = 2

	minInterval = 100 * time.Millisecond
	// deniedInterval is the time between looks for want of a right.
	deniedInterval = time.Minute
)

// Pace is how many looks a [Census] takes in a lease.
type Pace int

// Census follows the heartbeats of one AppState. It only reads, and is not for concurrent use.
type Census struct {
	heartbeats *kube.Client
	pace       Pace
	seen       map[string]*sighting

	// looked is when the last look ended, and failure is its error.
	looked  time.Time
	failure error
	// date is the time that the server last told.
	date time.Time
	// renewed is whether the last look saw the witness's heartbeat change.
	renewed bool
}

// sighting is one state of a heartbeat, whose resourceVersion is empty if it is missing.
type sighting struct {
	format.Heartbeat
	// since is when it was first seen, and still for how long after that it is known to have lasted.
	since time.Time
	still time.Duration
	// age is how old the server's clock made it then. It is zero if an earlier state had been seen.
	age time.Duration
}

// New returns the census of the AppState that a client is for.
func New(appState *kube.Client, pace Pace) *Census {
	return &Census{heartbeats: appState.Of(kube.Heartbeats), pace: pace, seen: map[string]*sighting{}}
}

// Witness returns the oldest of the sessions that have the shortest lease, or nil if none can die.
func Witness(all locks.Sessions) (witness *locks.Session) {
	for i := range all.Open {
		if s := &all.Open[i]; !s.IsEndless() && (witness == nil || s.Millis < witness.Millis) {
			witness = s
		}
	}
	return witness
}

// OutageAfter is how much later than expected an answer must come to show that the API server was
// away. The time until then does not count against a Consul session with this lease.
func OutageAfter(lease time.Duration) time.Duration { return max(lease/4, time.Second/2) }

// Interval returns the time between looks, or zero if no session can die.
func (c *Census) Interval(all locks.Sessions) time.Duration {
	switch witness := Witness(all); {
	case witness == nil:
		return 0
	case apierrors.IsForbidden(c.failure):
		return deniedInterval
	default:
		return max(witness.Duration()/time.Duration(c.pace), minInterval)
	}
}

// Due returns a channel that fires when the next look is due. It is nil if no session can die.
func (c *Census) Due(all locks.Sessions) <-chan time.Time {
	if interval := c.Interval(all); interval > 0 {
		return time.After(time.Until(c.looked.Add(interval)))
	}
	return nil
}

// Look reads the witness's heartbeat, and all others if that is silent and there is more to learn.
func (c *Census) Look(ctx context.Context, all locks.Sessions) (err error) {
	maps.DeleteFunc(c.seen, func(id string, _ *sighting) bool { return all.Get(id) == nil })
	witness := Witness(all)
	if c.renewed = false; witness == nil {
		return nil
	}
	asked, before := time.Now(), c.seen[witness.ID]
	defer func() {
		if c.looked, c.failure = time.Now(), err; err == nil && time.Since(asked) > OutageAfter(witness.Duration()) {
			c.failure = errGap
		}
	}()
	reply, err := c.heartbeats.Named(format.HeartbeatName(c.heartbeats.Name(), witness.ID)).Get(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if c.failure != nil || time.Since(c.looked) > c.Interval(all)+OutageAfter(witness.Duration()) {
		c.forget(all, func(s *locks.Session) bool { return s.Consul != nil && !c.stoodStill(s) })
	}
	c.date = reply.Date
	now := c.note(witness, format.DecodeHeartbeat(c.heartbeats.Name(), reply.Body), asked)
	if c.renewed = before != nil && now.ResourceVersion != before.ResourceVersion && now.ResourceVersion != ""; c.renewed {
		// Only what has been timed in full still holds, and Consul's clients may come back.
		c.forget(all, func(s *locks.Session) bool { return s != witness && (s.Consul != nil || !c.stoodStill(s)) })
	}
	if now.age+now.still >= witness.Duration()/2 && c.hasMoreToLearn(all, witness) {
		return c.list(ctx, all, witness)
	}
	return nil
}

// Skip leaves out a look that is due.
func (c *Census) Skip() { c.looked, c.failure = time.Now(), errGap }

// errGap means that an outage may have gone unseen.
var errGap = errors.New("the heartbeats were not followed")

// LookOnce is for a newcomer, who goes by stamps. A witness that has none says nothing of the others.
func (c *Census) LookOnce(ctx context.Context, all locks.Sessions) error {
	witness := Witness(all)
	if err := c.Look(ctx, all); err != nil || witness == nil || !c.seen[witness.ID].Written.IsZero() {
		return err
	} else if slices.ContainsFunc(all.Open, func(s locks.Session) bool { return s.Consul == nil && c.seen[s.ID] == nil }) {
		return c.list(ctx, all, witness)
	}
	return nil
}

func (c *Census) forget(all locks.Sessions, which func(*locks.Session) bool) {
	maps.DeleteFunc(c.seen, func(id string, _ *sighting) bool { return which(all.Get(id)) })
}

// hasMoreToLearn reports whether a heartbeat has not been seen yet, or may have stood still for long enough by now.
func (c *Census) hasMoreToLearn(all locks.Sessions, witness *locks.Session) bool {
	for i := range all.Open {
		s := &all.Open[i]
		seen := c.seen[s.ID]
		if s == witness || s.IsEndless() || c.stoodStill(s) {
			continue
		} else if seen == nil || time.Since(seen.since) >= s.Duration() || seen.isSuspect(s) && time.Since(seen.since) >= s.Duration()/2 {
			return true
		}
	}
	return false
}

func (c *Census) list(ctx context.Context, all locks.Sessions, but *locks.Session) error {
	asked := time.Now()
	list, err := c.heartbeats.List(ctx, format.HeartbeatSelector(c.heartbeats.Name()))
	if err != nil {
		return err
	}
	c.date = list.Date
	found := map[string]format.Heartbeat{}
	for _, object := range list.Objects {
		heartbeat := format.DecodeHeartbeat(c.heartbeats.Name(), object)
		found[heartbeat.Session] = heartbeat
	}
	for i := range all.Open {
		if s := &all.Open[i]; s != but && !s.IsEndless() {
			c.note(s, found[s.ID], asked)
		}
	}
	return nil
}

// note takes in the state of a heartbeat, from a request that was sent at a time.
func (c *Census) note(s *locks.Session, heartbeat format.Heartbeat, asked time.Time) *sighting {
	last := c.seen[s.ID]
	if last != nil && last.ResourceVersion == heartbeat.ResourceVersion {
		last.still = asked.Sub(last.since)
		return last
	}
	if s.Consul != nil {
		heartbeat.Written = format.WriteTime{} // it may be old because of an outage
	}
	next := &sighting{Heartbeat: heartbeat, since: time.Now()}
	if c.seen[s.ID] = next; heartbeat.ResourceVersion == "" {
		next.age = s.Duration() + format.ClockTolerance // it can never be renewed
	} else if last == nil {
		next.age = heartbeat.Written.Age(c.date)
	}
	return next
}

func (c *Census) stoodStill(s *locks.Session) bool {
	seen := c.seen[s.ID]
	return seen != nil && seen.still >= s.Duration()
}

// SawRenewal reports whether the last look showed that some session lives.
func (c *Census) SawRenewal() bool { return c.renewed }
