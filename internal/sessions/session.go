package sessions

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/presence"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// ErrClosed is the reason in the error of a session that its owner has closed.
var ErrClosed = errors.New("it was closed")

// Session is a session that this process renews. It is safe for concurrent use.
type Session struct {
	api    *heartbeats
	timing lease.Timing
	log    logr.Logger
	id     string
	owner  types.UID
	// stamped is whether its renewals leave the server's time, which says nothing of a Consul session.
	stamped bool
	// leave ends this process's presence under the session's id.
	leave func()

	heartbeat *lease.Heartbeat
	// alive ends just after the heartbeat, with a cause that matches locks.ErrSessionEnded.
	alive context.Context
	end   context.CancelCauseFunc
	// committed is false while the heartbeat is renewed for a session that is not stored yet.
	committed atomic.Bool
	// reaper is nil if a Manager's does its work.
	reaper *reaper
	closed sync.Once

	// mu keeps a task from starting while Close waits for the others.
	mu    sync.Mutex
	tasks sync.WaitGroup
}

// Open commits a new session, which times its share of the others. ctx bounds only the
// opening. timing must be complete, and the caller closes the session.
func Open(ctx context.Context, e *engine.Engine, identity string, timing lease.Timing, log logr.Logger) (*Session, error) {
	api, err := newHeartbeats(e)
	if err != nil {
		return nil, err
	}
	dead := newClearer(api, log)
	dead.welcome(ctx, identity)
	var s *Session
	for again := true; again; {
		before := dead.sessions()
		s, _, err = open(ctx, api, locks.Session{Identity: identity}, timing, log)
		again = errors.Is(err, locks.ErrSessionsFull) && dead.awaitRoom(ctx, before)
	}
	if err != nil {
		return nil, err
	}
	s.reaper = newReaper(api, s.id, s.log)
	s.Go(func() { s.reaper.run(s.alive) })
	return s, nil
}

// open gives up an id whose commit has an unknown outcome, since that session may have
// been stored and ended already, and must never return.
func open(ctx context.Context, api *heartbeats, record locks.Session, timing lease.Timing, log logr.Logger) (*Session, locks.Session, error) {
	record.Millis = (timing.Duration + time.Millisecond - 1).Milliseconds()
	for backoff := (waiting.Backoff{}); ; {
		heartbeat, err := api.create(ctx)
		if err != nil {
			return nil, record, err
		}
		record.ID = heartbeat.id
		s := &Session{api: api, timing: timing, log: log.WithValues("session", record.ID), id: record.ID, owner: heartbeat.owner, leave: func() {}}
		if s.stamped = record.Consul == nil; s.stamped {
			record.Presence, s.leave = presence.Announce(ctx, s.id, record.Identity)
		}
		s.alive, s.end = context.WithCancelCause(context.Background())
		s.heartbeat = lease.StartHeartbeat(timing, heartbeat.sent, s.renew, s.log)

		committing, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(s.heartbeat.Context(), cancel)
		stored, err := commit(committing, api.engine, record)
		stop()
		cancel()
		s.committed.Store(err == nil)
		lost := s.Err()
		if err == nil && lost == nil {
			s.Go(s.watch)
			return s, stored, nil
		}
		if err == nil || errors.Is(err, outcome.ErrOutcomeUnknown) {
			s.committed.Store(true)
		} else if lost == nil {
			s.Close(ctx)
			return nil, record, err
		}
		s.Close(ctx)
		if err = errors.Join(lost, err); !backoff.Wait(ctx, err) {
			return nil, record, outcome.WithLastFailure(ctx.Err(), err)
		}
	}
}

// commit adds a session, and returns it as it was stored.
func commit(ctx context.Context, e *engine.Engine, record locks.Session) (locks.Session, error) {
	index, err := e.Unfenced().Do(ctx, engine.Ordinary, &state.OpenSession{Session: record})
	if record.Consul != nil {
		record.Consul = new(*record.Consul)
		record.Consul.Created = uint64(index)
	}
	return record, err
}

// renew counts only if the snapshot has been confirmed as well. So a holder whose watch is
// silent learns within one deadline that its session or its grant is gone.
func (s *Session) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timing.AttemptTimeout())
	defer cancel()
	if err := s.api.renew(ctx, s.id, s.stamped); errors.Is(err, errHeartbeatDeleted) {
		return lease.Lost(err)
	} else if err != nil {
		return err
	}
	return s.api.confirm(ctx)
}

// watch ends the session's context as soon as anything shows that it is over.
func (s *Session) watch() {
	for {
		outdated := s.api.engine.Snapshot().Outdated()
		if s.Err() != nil {
			return
		}
		select {
		case <-outdated:
		case <-s.heartbeat.Context().Done():
		case <-s.api.engine.Done():
			s.heartbeat.End(outcome.ErrClosed)
		}
	}
}

// ID returns the session's id.
func (s *Session) ID() string { return s.id }

// Owner returns the UID of the AppState in which the session was opened.
func (s *Session) Owner() types.UID { return s.owner }

// Context returns a context that ends with the session. Its cause is what Err returns.
func (s *Session) Context() context.Context { return s.alive }

// Expiry returns the earliest time at which another process may end the session.
func (s *Session) Expiry() time.Time { return s.heartbeat.LastRenewal().Add(s.timing.Duration) }

// Err returns nil while the session lives, and then an error that matches [locks.ErrSessionEnded]. It
// makes no request.
func (s *Session) Err() error {
	// The snapshot is taken second, so that it is from after the commit.
	if s.committed.Load() {
		if now := s.api.engine.Snapshot().Object(); now.Meta.UID != s.owner || now.Sessions.Get(s.id) == nil {
			s.heartbeat.End(errRemoved)
		}
	}
	if err := s.heartbeat.Err(); err != nil && s.alive.Err() == nil {
		s.end(fmt.Errorf("%w: %w", locks.ErrSessionEnded, err))
	}
	return context.Cause(s.alive)
}

// Abandon ends the session in this process. Others end it once they have timed it.
func (s *Session) Abandon(reason error) {
	s.heartbeat.End(reason)
	_ = s.Err()
}

// Go runs a task that Close waits for. It reports false, and does not, if the session is over.
func (s *Session) Go(task func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return false
	}
	s.tasks.Go(task)
	return true
}

// Probe starts to time these sessions, each until it is seen to renew or has ended.
func (s *Session) Probe(ids ...string) { s.reaper.probe(ids) }

// RenewedSince reports whether a session that is being timed has been seen to renew since
// then. The channel is closed when the answer may have changed.
func (s *Session) RenewedSince(then time.Time) (renewed func(id string) bool, changed <-chan struct{}) {
	changed = s.reaper.monitor.changed()
	return func(id string) bool { return id == s.id || s.reaper.monitor.latest(id).renewedSince(then) }, changed
}

// Close ends the session's context, waits for its tasks, and then ends the session in the
// AppState. It waits for the server briefly, whether or not ctx has ended. What it cannot
// write expires.
func (s *Session) Close(ctx context.Context) {
	s.closed.Do(func() {
		s.mu.Lock()
		s.Abandon(ErrClosed)
		s.mu.Unlock()
		s.heartbeat.Stop()
		s.tasks.Wait()
		s.leave()

		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timing.ReleaseTimeout())
		defer cancel()
		var removal sync.WaitGroup
		defer removal.Wait()
		removal.Go(func() { s.api.remove(ctx, s.id) })
		if s.committed.Load() {
			if err := Free(ctx, s.api.engine, &state.EndSession{ID: s.id}); err != nil {
				s.log.V(1).Info("Could not end the session", "err", err)
			}
		}
	})
}
