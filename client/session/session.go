package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/sessions"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// ErrEnded means that the session is over: it was closed, or could not be renewed.
var ErrEnded = locks.ErrSessionEnded

// Config describes a session. The zero value is valid. Sessions of one AppState may differ:
// each is judged by its own LeaseDuration.
type Config struct {
	_ [0]func() // forbids ==, so that a field of any type can be added

	// Identity names the session to people and to other members, in up to 253 bytes.
	// Safety does not depend on its being unique. The default is the host name.
	Identity string
	// LeaseDuration is how long others wait after the session's last renewal: from
	// 100 ms to a day. The default is 15 seconds.
	LeaseDuration time.Duration
	// RenewDeadline is how long after sending its last good renewal the session gives
	// up: at most nine tenths of LeaseDuration. The rest is the time that its work
	// has to stop. The default is two thirds of LeaseDuration.
	RenewDeadline time.Duration
	// RenewInterval is the time between renewals: at most half of RenewDeadline.
	// The default is a fifth of it.
	RenewInterval time.Duration
}

// Session is one process's claim to be alive. Its locks, its memberships and its
// [store.Ephemeral] keys go when it ends. It is safe for concurrent use, and one is enough
// for a process.
type Session struct {
	st     *store.Store
	engine *engine.Handle
	live   *sessions.Session
	log    logr.Logger
	// requests numbers the calls for a lock.
	requests atomic.Int64
}

// Open starts a session, and renews it in the background. ctx bounds only the opening, and
// gives the logger. The caller must call [Session.Close], before it closes the store.
//
// Open outlasts outages. It fails with [store.ErrInvalid] for a Config that is unsafe or a
// store that was opened with [store.Only], with [store.ErrTooLarge] if 1,000 sessions are open,
// and with [store.ErrUnsupported] if the cluster's CRDs are too old. Beside the store's rights
// it needs get, list, watch, create, patch and delete on appstateheartbeats.
func Open(ctx context.Context, st *store.Store, config Config) (*Session, error) {
	s := &Session{st: st, engine: engine.Of(st)}
	identity, err := lease.IdentityOrHostname(config.Identity)
	if err != nil {
		return nil, s.wrap("open a session", err)
	}
	timing, err := lease.Timing{Duration: config.LeaseDuration, Deadline: config.RenewDeadline, Interval: config.RenewInterval}.Complete()
	if err = cmp.Or(format.CheckIdentity(identity), err); err != nil {
		return nil, s.wrap("open a session", outcome.Invalid(err))
	}
	s.log = logr.FromContextOrDiscard(ctx).WithValues("appstate", st.Namespace()+"/"+st.Name(), "identity", identity)
	if s.live, err = sessions.Open(ctx, s.engine.Engine, identity, timing, s.log); err != nil {
		return nil, s.wrap("open a session", err)
	}
	return s, nil
}

// Run calls work with a new session, and closes that when work returns. If the session was
// lost first, as in an outage, Run starts again with another. Otherwise it returns work's error.
//
// work's context ends when ctx or the session does. After ctx has ended, the session is
// renewed until work returns. Run fails as [Open] does until it has had a session, and
// after that only if the store is closed.
func Run(ctx context.Context, st *store.Store, config Config, work func(ctx context.Context, s *Session) error) error {
	var backoff waiting.Backoff
	for opened := false; ; {
		s, err := Open(ctx, st, config)
		if err == nil {
			var lost error
			if lost, err = s.serve(ctx, work); lost == nil || ctx.Err() != nil {
				return err
			}
			s.log.Info("Lost the session", "reason", lost.Error())
			s.logFailure(err, "The work failed as its session ended")
			opened, backoff, err = true, waiting.Backoff{}, lost
		}
		if !opened || errors.Is(err, store.ErrClosed) {
			return err
		}
		if !backoff.Wait(ctx, err) {
			return ctx.Err()
		}
	}
}

// serve runs the work, and reports whether the session ended before it returned.
func (s *Session) serve(ctx context.Context, work func(context.Context, *Session) error) (lost, err error) {
	ctx, cancel := s.whileAlive(ctx)
	defer cancel()
	// After a panic, the work's goroutines may still run: let the session expire.
	defer s.live.Abandon(errors.New("its work panicked"))
	err = work(ctx, s)
	if errors.Is(err, store.ErrNotLeader) && s.Err() == nil {
		// Another holder of a fence may have seen the loss before our watch.
		_, _ = engine.Of(s.st).Confirm(ctx)
	}
	if lost = s.Err(); errors.Is(lost, sessions.ErrClosed) {
		lost = nil
	}
	s.Close()
	return lost, err
}

// ID returns the session's id, which no other session has had.
func (s *Session) ID() string { return s.live.ID() }

// Context returns a context that ends with the session. Its cause is what Err returns.
func (s *Session) Context() context.Context { return s.live.Context() }

// Err returns nil while the session lives, and then an error that matches [ErrEnded] and
// gives the reason. It makes no request.
func (s *Session) Err() error { return s.live.Err() }

// Expiry returns the earliest time at which others may take what the session holds, unless
// it gives that up first. Each renewal makes it later.
func (s *Session) Expiry() time.Time { return s.live.Expiry() }

// Close ends the session, and frees all that it holds in one commit. So call it once the
// work under its locks has stopped. It waits for calls of [Session.Share] to return, and
// then for the server, for a few seconds at most. What it cannot write expires. Close may be
// called again.
func (s *Session) Close() { s.live.Close(context.Background()) }

// latest returns the latest sessions that the store has seen, and a channel that is closed when they may have changed.
func (s *Session) latest() (locks.Sessions, <-chan struct{}) {
	snapshot := s.engine.Snapshot()
	return snapshot.Object().Sessions, snapshot.Outdated()
}

// whileAlive returns a context that also ends with the session.
func (s *Session) whileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.Context(), func() { cancel(s.Err()) })
	return ctx, func() { stop(); cancel(nil) }
}

// update commits an operation that is safe to repeat, and reports whether it may have been stored.
func (s *Session) update(ctx context.Context, op state.Operation) (stored bool, err error) {
	ctx, cancel := s.whileAlive(ctx)
	defer cancel()
	for backoff := (waiting.Backoff{}); s.Err() == nil; {
		_, err = s.engine.Do(ctx, engine.Ordinary, op)
		unknown := errors.Is(err, store.ErrOutcomeUnknown)
		stored = stored || unknown || err == nil
		if !unknown || !backoff.Wait(ctx, err) {
			break
		}
	}
	return stored, cmp.Or(s.Err(), err)
}

// free gives something up in the background, for as long as the session lives. If the server
// refuses, the session is abandoned, so that nothing stays held for ever.
func (s *Session) free(op state.Operation) <-chan error {
	result := make(chan error, 1)
	started := s.live.Go(func() {
		err := sessions.Free(s.Context(), s.engine.Engine, op)
		if s.Err() != nil {
			err = nil
		} else if err != nil {
			s.live.Abandon(fmt.Errorf("a release failed: %s", err.Error()))
		}
		result <- err
		close(result)
	})
	if !started {
		close(result)
	}
	return result
}

// logFailure logs an error of the work that no caller gets, unless it only says that the work was stopped.
func (s *Session) logFailure(err error, message string) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, store.ErrNotLeader) && !errors.Is(err, ErrEnded) {
		s.log.Error(err, message)
	}
}

// wrap names the operation and the object in err, unless err is nil.
func (s *Session) wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s in appstate %s/%s: %w", operation, s.st.Namespace(), s.st.Name(), err)
}
