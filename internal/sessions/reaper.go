package sessions

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/internal/liveness"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// reaper times heartbeats, and ends the sessions of those that have stood still.
//
// If every session timed every other, the cost would grow with the square. So the sessions
// form a ring, in the order of their opening, and each times the one before it. A waiter
// also times all who are ahead of it. A reaper without a session times them all.
type reaper struct {
	api     *heartbeats
	monitor *monitor
	delays  *delays
	log     logr.Logger
	// self is the reaper's own session, or empty.
	self string
	wake waiting.Signal
	jobs sync.WaitGroup

	// These belong to the goroutine in run. alarm is the overdue heartbeat of the predecessor
	// that last caused all sessions to be probed, so that each causes that only once.
	alarm     *observation
	nextSweep time.Time

	mu sync.Mutex
	// probes says since when a session's renewal has been awaited.
	probes map[string]time.Time
	// busy has the sessions for which a job is running.
	busy map[string]bool
}

func newReaper(api *heartbeats, self string, log logr.Logger) *reaper {
	return &reaper{
		api: api, monitor: newMonitor(api, log), delays: &delays{}, log: log, self: self, wake: waiting.NewSignal(),
		probes: map[string]time.Time{}, busy: map[string]bool{},
	}
}

func (r *reaper) run(ctx context.Context) {
	r.api.engine.Reapers.Add(1)
	defer r.api.engine.Reapers.Add(-1)
	defer r.jobs.Wait()
	defer func() { r.monitor.stop() }()
	for ctx.Err() == nil {
		snapshot, observed := r.api.engine.Snapshot(), r.monitor.changed()
		var due <-chan time.Time
		if next := r.pass(ctx, snapshot.Object().Sessions); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-snapshot.Outdated():
		case <-observed:
		case <-r.wake:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// pass starts the jobs that are due, and returns when the next one will be, or zero.
func (r *reaper) pass(ctx context.Context, all locks.Sessions) (next time.Time) {
	isDue := func(t time.Time) bool {
		if time.Now().Before(t) {
			next = waiting.Earliest(next, t)
			return false
		}
		return true
	}
	wanted, predecessor := duties(all, r.self)
	// Neighbours often die together. Finding them one by one would take a duration for each.
	if predecessor != nil {
		if seen := r.monitor.latest(predecessor.ID); seen != nil && seen != r.alarm && isDue(seen.since.Add(predecessor.Duration()/2)) {
			r.alarm = seen
			for _, session := range all.Open {
				r.probe([]string{session.ID})
			}
		}
	}
	r.addProbes(all, wanted)
	if r.self != "" {
		maps.DeleteFunc(wanted, func(id string, _ bool) bool { return all.Get(id).IsEndless() })
	}
	next = waiting.Earliest(next, r.monitor.follow(ctx, all, wanted))

	for id := range wanted {
		switch seen, session := r.monitor.latest(id), all.Get(id); {
		case seen == nil, session.IsEndless():
		case session.Consul == nil && isDue(seen.since.Add(session.Duration())):
			r.start(ctx, id, func() error { return r.reap(ctx, id, seen) })
		case session.Consul != nil && isDue(seen.since.Add(session.Duration()/2)):
			r.start(ctx, id, func() error { return r.reapInContact(ctx, id, session.Duration(), seen) })
		}
	}
	if tidies(all, r.self) {
		for id, end := range r.delays.ends(all) {
			if isDue(end) {
				r.start(ctx, id, func() error {
					return Free(ctx, r.api.engine, &state.LiftDelay{Session: id})
				})
			}
		}
		if len(all.Open) > 0 && isDue(r.nextSweep) {
			r.nextSweep = time.Now().Add(strayAge)
			r.start(ctx, "", func() error { return r.api.sweep(ctx) })
		}
	}
	return next
}

// duties returns the sessions that self must time, and the nearest one before
// it in the ring that times others too.
func duties(all locks.Sessions, self string) (wanted map[string]bool, predecessor *locks.Session) {
	wanted = map[string]bool{}
	place := slices.IndexFunc(all.Open, func(s locks.Session) bool { return s.ID == self })
	if self == "" {
		for _, session := range all.Open {
			wanted[session.ID] = true
		}
	}
	for n := len(all.Open) - 1; place >= 0 && n > 0 && predecessor == nil; n-- {
		session := &all.Open[(place+n)%len(all.Open)]
		if wanted[session.ID] = true; !session.Passive {
			predecessor = session
		}
	}
	for _, lock := range all.Locks {
		for i, waiter := range slices.Backward(lock.Waiters) {
			if waiter.Session == self && !lock.Partitioned {
				for _, ahead := range lock.Queue()[:len(lock.Holders)+i] {
					wanted[ahead.Session] = true
				}
				break
			}
		}
	}
	delete(wanted, self)
	return wanted, predecessor
}

// tidies reports whether it falls to self to lift lock delays and sweep up heartbeats.
func tidies(all locks.Sessions, self string) bool {
	oldest := slices.IndexFunc(all.Open, func(s locks.Session) bool { return !s.Passive })
	return self == "" || oldest >= 0 && all.Open[oldest].ID == self
}

func (r *reaper) probe(ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.probes[id] = time.Now()
	}
	r.wake.Notify()
}

// addProbes drops the probes that have their answer, and adds the others to wanted.
func (r *reaper) addProbes(all locks.Sessions, wanted map[string]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A probe may name a session that is newer than the others.
	latest := r.api.engine.Snapshot().Object().Sessions
	maps.DeleteFunc(r.probes, func(id string, since time.Time) bool {
		return id == r.self || latest.Get(id) == nil || r.monitor.latest(id).renewedSince(since)
	})
	for id := range r.probes {
		if all.Get(id) != nil {
			wanted[id] = true
		}
	}
}

// start runs a job, unless one is running under that id. The next pass repeats one that fails.
func (r *reaper) start(ctx context.Context, id string, job func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.busy[id] {
		return
	}
	r.busy[id] = true
	r.jobs.Go(func() {
		if err := job(); err != nil && ctx.Err() == nil {
			r.log.V(1).Info("Could not clear up after a session", "id", id, "err", err)
			waiting.Sleep(ctx, time.Second)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.busy, id)
		r.wake.Notify()
	})
}

// reap ends a session whose heartbeat has been in the state seen for its whole duration.
func (r *reaper) reap(ctx context.Context, id string, seen *observation) error {
	r.log.V(1).Info("Ending a session whose heartbeat stands still", "id", id)
	next, err := r.api.expire(ctx, id, seen.version)
	if next != nil {
		r.monitor.observe(id, *next)
		return nil
	} else if errors.Is(err, errMoved) {
		r.monitor.distrust()
		r.wake.Notify()
	}
	return err
}

// reapInContact is reap for a Consul session, from half way through its duration. Its client does
// not give up in an outage, as the library does. So this keeps asking the API server, and starts
// the time again after each answer that comes late.
func (r *reaper) reapInContact(ctx context.Context, id string, duration time.Duration, seen *observation) error {
	end, expected := seen.since.Add(duration), seen.since.Add(duration/2)
	for r.monitor.latest(id) == seen {
		if snapshot, err := r.api.engine.Confirm(ctx); err != nil || snapshot.Object().Sessions.Get(id) == nil {
			return err
		}
		if time.Since(expected) > liveness.OutageAfter(duration) {
			end = time.Now().Add(duration)
		}
		if !time.Now().Before(end) {
			return r.reap(ctx, id, seen)
		}
		expected = waiting.Earliest(end, time.Now().Add(duration/8))
		if !waiting.Sleep(ctx, time.Until(expected)) {
			break
		}
	}
	return nil
}
