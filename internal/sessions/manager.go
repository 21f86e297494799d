package sessions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/lru"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// The range of a Consul session's TTL.
const (
	minTTL = time.Second
	maxTTL = locks.MaxSessionDuration / 2
)

// Manager keeps the sessions of Consul's clients. One with a TTL is stored whole, so every
// manager of the AppState serves it alike. It is safe for concurrent use.
type Manager struct {
	api    *heartbeats
	reaper *reaper
	log    logr.Logger
	// shared is whether a session without a TTL outlives the manager.
	shared bool
	// renewals has a func() time.Time for each session that this manager has renewed: when it last did.
	renewals *lru.Cache

	running context.Context
	stop    context.CancelFunc
	// mu keeps a worker from starting while Close waits for the others.
	mu      sync.Mutex
	workers sync.WaitGroup
}

// Start returns a manager that times every session of the AppState, ends the dead ones, and
// lifts lock delays. It needs no session of its own. shared says that its clients do not
// end when it does. The caller closes it.
func Start(e *engine.Engine, shared bool, log logr.Logger) (*Manager, error) {
	api, err := newHeartbeats(e)
	if err != nil {
		return nil, err
	}
	m := &Manager{api: api, reaper: newReaper(api, "", log), log: log, shared: shared, renewals: lru.New(2 * locks.MaxSessions)}
	m.running, m.stop = context.WithCancel(context.Background())
	m.workers.Go(func() { m.reaper.run(m.running) })
	return m, nil
}

// Close stops the manager, and ends the sessions without a TTL that it made. It waits for
// that no longer than ctx lasts.
func (m *Manager) Close(ctx context.Context) {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		m.workers.Wait()
	}()
	select {
	case <-stopped:
	case <-ctx.Done():
	}
}

// Create opens a session that ends when it has not been renewed for twice its ttl. If ttl
// is 0 it ends with the manager, or only when it is destroyed if the manager is shared.
func (m *Manager) Create(ctx context.Context, name string, ttl time.Duration, consul locks.ConsulSession) (locks.Session, error) {
	record := locks.Session{Identity: name, Consul: &consul}
	switch err := format.CheckIdentity(name); {
	case err != nil:
		return record, outcome.Invalid(err)
	case ttl != 0 && (ttl < minTTL || ttl > maxTTL):
		return record, outcome.Invalid(fmt.Errorf("the TTL %v must be from %v to %v", ttl, minTTL, maxTTL))
	case len(consul.Details) > locks.MaxDetailsBytes:
		return record, outcome.Invalid(fmt.Errorf("the session's details take %d bytes, and the limit is %d", len(consul.Details), locks.MaxDetailsBytes))
	case ttl == 0 && !m.shared:
		return m.createRenewed(ctx, record)
	}

	heartbeat, err := m.api.create(ctx)
	if err != nil {
		return record, err
	}
	record.ID, record.Passive, record.Millis = heartbeat.id, true, cmp.Or((2*ttl).Milliseconds(), locks.EndlessMillis)
	stored, err := commit(ctx, m.api.engine, record)
	if err != nil {
		m.api.remove(ctx, record.ID)
		return record, err
	}
	m.noteRenewal(record.ID, heartbeat.sent)
	// The client counts its TTL from the answer, and others count from the heartbeat.
	if ttl > 0 && time.Since(heartbeat.sent) > ttl/4 {
		return m.Renew(ctx, record.ID)
	}
	return stored, nil
}

func (m *Manager) createRenewed(ctx context.Context, record locks.Session) (locks.Session, error) {
	timing, err := lease.Timing{}.Complete()
	if err != nil {
		return record, err
	}
	// No work stops at a deadline here, so the renewals go on after an outage.
	timing.Deadline = locks.MaxSessionDuration
	s, stored, err := open(ctx, m.api, record, timing, m.log)
	if err != nil {
		return record, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running.Err() != nil {
		s.Close(ctx)
		return record, outcome.ErrClosed
	}
	m.renewals.Add(s.id, s.heartbeat.LastRenewal)
	m.workers.Go(func() {
		select {
		case <-m.running.Done():
			s.Close(m.running)
		case <-s.Context().Done():
			// If it was lost, its client may not know yet. So it is left to be timed like any other.
		}
	})
	return stored, nil
}

// Renew returns once the session's heartbeat has landed, and the AppState is known to have
// the session. One without a TTL is only looked up. It fails with [locks.ErrSessionEnded] for any id but
// that of an open Consul session.
func (m *Manager) Renew(ctx context.Context, id string) (locks.Session, error) {
	find := func() *locks.Session { return m.api.engine.Snapshot().Object().Sessions.GetConsul(id) }
	confirm := func() error { return m.api.retry(ctx, func() error { return m.api.confirm(ctx) }) }
	if find() == nil {
		if err := confirm(); err != nil {
			return locks.Session{}, err
		}
	}
	session := find()
	if session == nil {
		return locks.Session{}, locks.ErrSessionEnded
	}
	if session.Passive && !session.IsEndless() {
		if err := m.api.retry(ctx, func() error { return m.renew(ctx, id) }); errors.Is(err, errHeartbeatDeleted) {
			return locks.Session{}, locks.ErrSessionEnded
		} else if err != nil {
			return locks.Session{}, err
		}
	}
	if err := confirm(); err != nil {
		return locks.Session{}, err
	} else if find() == nil {
		return locks.Session{}, locks.ErrSessionEnded
	}
	return *session, nil
}

func (m *Manager) renew(ctx context.Context, id string) error {
	sent := time.Now()
	err := m.api.renew(ctx, id, false)
	if err == nil {
		m.noteRenewal(id, sent)
	}
	return err
}

func (m *Manager) noteRenewal(id string, sent time.Time) {
	m.renewals.Add(id, func() time.Time { return sent })
}

// LastRenewal returns a time before which no one has seen the session's latest renewal, or zero if that is unknown. For a
// renewal through another manager, it allows an eighth of the session's duration for the watch.
func (m *Manager) LastRenewal(s *locks.Session) (last time.Time) {
	if own, ok := m.renewals.Get(s.ID); ok {
		last = own.(func() time.Time)()
	}
	if seen := m.reaper.monitor.latest(s.ID); seen.renewedSince(last.Add(s.Duration() / 8)) {
		return seen.since.Add(-s.Duration() / 8)
	}
	return last
}

// Destroy ends a Consul session. Any other id is no error, and changes nothing.
func (m *Manager) Destroy(ctx context.Context, id string) error {
	if m.api.engine.Snapshot().Object().Sessions.GetConsul(id) == nil {
		if snapshot, err := m.api.engine.Confirm(ctx); err != nil || snapshot.Object().Sessions.GetConsul(id) == nil {
			return err
		}
	}
	err := Free(ctx, m.api.engine, &state.EndSession{ID: id})
	if err == nil {
		m.api.remove(ctx, id)
	}
	return err
}

// Delayed reports whether one of the lock delays forbids acquiring the key now.
func (m *Manager) Delayed(all locks.Sessions, key string) bool {
	stored := m.api.engine.Snapshot().Object().Sessions.Delays
	return slices.ContainsFunc(all.Delays, func(delay locks.LockDelay) bool {
		// A delay is timed only from its commit, which an earlier transaction of this batch has yet to get.
		committed := slices.ContainsFunc(stored, func(other locks.LockDelay) bool { return other.Session == delay.Session })
		return delay.Covers(key) && (!committed || time.Now().Before(m.reaper.delays.end(delay)))
	})
}
