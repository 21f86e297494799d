package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// ErrTaken means that [Session.TryLock] found the lock held by a live session.
var ErrTaken = errors.New("the lock is taken")

// A LockOption configures [Session.Lock] or [Session.TryLock].
type LockOption func(*lockOptions)

type lockOptions struct{ slots int }

// Slots makes the lock a semaphore that up to n hold at once, from 1 to 1,024. While anyone
// holds it or waits for it, a call with another n fails with [store.ErrInvalid].
func Slots(n int) LockOption { return func(o *lockOptions) { o.slots = n } }

// Lock is a held lock, or one slot of a semaphore.
type Lock struct {
	*Grant

	name    string
	release func() <-chan error
}

// call is one call for a lock, or for partitions.
type call struct {
	*Session
	name    string
	shape   locks.Shape
	request locks.Request
}

// newCall returns once the AppState may issue tokens.
func (s *Session) newCall(ctx context.Context, name string, shape locks.Shape) (call, error) {
	c := call{Session: s, name: name, shape: shape, request: locks.Request{Session: s.ID(), Number: s.requests.Add(1)}}
	if err := c.acquire().Check(); err != nil {
		return c, err
	}
	if wait := s.engine.Snapshot().UntilTokens(); wait > 0 && !waiting.Sleep(ctx, wait) {
		return c, ctx.Err()
	}
	return c, nil
}

func (c call) acquire() *state.Acquire {
	return &state.Acquire{Lock: c.name, Shape: c.shape, Request: c.request}
}

func (c call) withdraw() <-chan error {
	return c.free(&state.Withdraw{Lock: c.name, Request: c.request})
}

// Lock waits for the lock of that name. Callers are served in the order in which they were
// queued, and a lock is not reentrant: a second call by the same session waits too. A name
// has up to 253 bytes of UTF-8 without control characters.
//
// ctx bounds only the wait. After an error the request is withdrawn in the background. Lock fails with
// [ErrEnded] if the session ends, and with [store.ErrTooLarge] if 1,000 wait already.
func (s *Session) Lock(ctx context.Context, name string, opts ...LockOption) (*Lock, error) {
	return s.lock(ctx, name, opts, func(c call) (bool, error) { return s.update(ctx, c.acquire()) })
}

// TryLock is [Session.Lock], but does not wait for a live holder to finish. If the lock is
// held, it fails with [ErrTaken] at the holder's next renewal, or takes over if none comes.
func (s *Session) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lock, error) {
	return s.lock(ctx, name, opts, func(c call) (bool, error) { return c.try(ctx) })
}

// lock waits for the grant after enqueue, which reports whether the request may have been stored.
func (s *Session) lock(ctx context.Context, name string, opts []LockOption, enqueue func(call) (bool, error)) (_ *Lock, err error) {
	defer func() { err = s.wrap(fmt.Sprintf("lock %.260q", name), err) }()
	o := lockOptions{slots: 1}
	for _, opt := range opts {
		opt(&o)
	}
	c, err := s.newCall(ctx, name, locks.Shape{Slots: o.slots})
	if err != nil {
		return nil, err
	}
	stored, err := enqueue(c)
	for err == nil {
		var grant *Grant
		if grant, err = c.await(ctx); err != nil {
			break
		}
		if grant.Err() == nil {
			go grant.watch()
			return &Lock{Grant: grant, name: name, release: sync.OnceValue(c.withdraw)}, nil
		}
		// The grant was broken before the caller got it, so give it back and queue again.
		if err = await(ctx, c.withdraw()); err == nil {
			_, err = enqueue(c)
		}
	}
	if stored {
		c.withdraw()
	}
	if errors.Is(err, store.ErrOutcomeUnknown) {
		err = ctx.Err() // the withdrawal settles the outcome
	}
	return nil, err
}

// await waits until the request, which is queued, has been granted.
func (c call) await(ctx context.Context) (*Grant, error) {
	for {
		all, outdated := c.latest()
		if err := cmp.Or(c.Err(), ctx.Err()); err != nil {
			return nil, err
		}
		lock := all.Lock(c.name)
		if grants := lock.GrantsTo(c.request); len(grants) > 0 {
			return c.newGrant(grants[0]), nil
		}
		if !slices.Contains(lock.Waiters, c.request) {
			c.live.Abandon(errRequestGone)
		}
		select {
		case <-outdated:
		case <-c.Context().Done():
		case <-ctx.Done():
		}
	}
}

// errRequestGone ends a session whose queued request is no longer stored, as after a restore.
var errRequestGone = errors.New("the AppState has lost one of its requests")

// try queues the request only when it is granted at once, so a try that fails writes nothing.
func (c call) try(ctx context.Context) (stored bool, err error) {
	var (
		start = time.Now()
		// first is the queue as it was first seen. A session that joined it later has
		// thereby shown that it is alive.
		first []locks.Request
	)
	acquire := c.acquire()
	acquire.IfFree = true
	for {
		landed, err := c.update(ctx, acquire)
		taken, isTaken := errors.AsType[*state.TakenError](err)
		if stored = stored || landed; !isTaken {
			return stored, err
		}
		if first == nil {
			first = taken.Queue
			c.probe(first)
		}
		if err := c.awaitRoom(ctx, start, first); err != nil {
			return stored, err
		}
	}
}

func (c call) probe(requests []locks.Request) {
	for _, request := range requests {
		c.live.Probe(request.Session)
	}
}

// awaitRoom returns nil when a slot looks free, and ErrTaken when enough of those in the
// queue have shown since start that they are alive.
func (c call) awaitRoom(ctx context.Context, start time.Time, first []locks.Request) error {
	// The monitor forgets a session that it no longer watches.
	shown := map[string]bool{}
	for {
		all, outdated := c.latest()
		renewed, observed := c.live.RenewedSince(start)
		queue := all.Lock(c.name).Queue()
		if err := cmp.Or(c.Err(), ctx.Err()); err != nil || len(queue) < c.shape.Slots {
			return err
		}
		alive := slices.DeleteFunc(queue, func(r locks.Request) bool {
			shown[r.Session] = shown[r.Session] || renewed(r.Session)
			return slices.Contains(first, r) && !shown[r.Session]
		})
		if len(alive) >= c.shape.Slots {
			return ErrTaken
		}
		select {
		case <-outdated:
		case <-observed:
		case <-c.Context().Done():
		case <-ctx.Done():
		}
	}
}

// Unlock ends the grant, and hands the lock to the next waiter. Call it once the work has
// stopped, also if the lock was lost: a broken lock stays taken until then.
//
// If ctx ends first, the release goes on in the background. Unlock may be called again.
func (l *Lock) Unlock(ctx context.Context) error {
	l.end(errReleased)
	return l.session.wrap(fmt.Sprintf("unlock %.260q", l.name), await(ctx, l.release()))
}

func await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
