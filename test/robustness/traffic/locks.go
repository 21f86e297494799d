//go:build robustness

package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/waiting"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// contend takes the one lock again and again, in as many sessions as the faults make it need.
func (c *client) contend(running context.Context) error {
	random := rand.New(rand.NewPCG(c.Seed, uint64(c.Workers())+1))
	return c.inSessions(running, func(ctx context.Context, s *session.Session) error {
		for ctx.Err() == nil {
			// Some callers give up about when the lock is granted.
			patience, cancel := context.WithTimeout(ctx, between(random, 0, 2*c.Lease()))
			lock, err := s.Lock(patience, history.Lock)
			cancel()
			if err == nil {
				err = c.hold(ctx, lock, between(random, 0, c.Lease()/4))
			}
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
		}
		return ctx.Err()
	})
}

// share takes slots of the semaphore in turn, while it holds its part of the partitions.
func (c *client) share(running context.Context) error {
	random := rand.New(rand.NewPCG(c.Seed, uint64(c.Workers())+3))
	claim := func(ctx context.Context, name string, grant *session.Grant) {
		for waited := true; waited; waited = waiting.Sleep(ctx, 100*time.Millisecond) {
			if at := Now(); grant.Err() == nil {
				c.report(Report{Holding: &history.Holding{Name: name, Client: c.Name, Token: grant.Token(), At: at, Recreated: grant.Fence().UID != c.FirstUID}})
			}
		}
	}
	return c.inSessions(running, func(ctx context.Context, s *session.Session) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return s.Share(ctx, "partitions", history.Partitions, func(ctx context.Context, p *session.Partition) error {
				claim(ctx, fmt.Sprint("partition ", p.Index()), p.Grant)
				return nil
			})
		})
		group.Go(func() error {
			for {
				slot, err := s.Lock(ctx, history.Semaphore, session.Slots(history.SemaphoreSlots))
				if err != nil {
					return err
				}
				holding, cancel := context.WithTimeout(slot.Context(), between(random, c.Lease()/4, c.Lease()))
				claim(holding, history.Semaphore, slot.Grant)
				cancel()
				if err := slot.Unlock(ctx); err != nil {
					return err
				}
			}
		})
		return group.Wait()
	})
}

// inSessions runs work until the traffic stops.
func (c *client) inSessions(running context.Context, work func(context.Context, *session.Session) error) error {
	// Run fails if the AppState is absent before it has had a session.
	opened, err := false, store.ErrNoAppState
	for !opened && errors.Is(err, store.ErrNoAppState) {
		err = session.Run(running, c.store, session.Config{Identity: identity, LeaseDuration: c.Lease()}, func(ctx context.Context, s *session.Session) error {
			opened = true
			return work(ctx, s)
		})
	}
	if running.Err() != nil {
		return nil
	}
	return fmt.Errorf("work in a session ended by itself: %w", err)
}

// hold writes through the bare fence, which only the store can stop, and does so once more
// after the lock has gone.
func (c *client) hold(ctx context.Context, lock *session.Lock, length time.Duration) error {
	token := lock.Token()
	write := func() error {
		value := fmt.Appendf(nil, "%d %s-%d", token, c.Name, c.calls.Add(1))
		if _, err := c.store.Fenced(lock.Fence()).Put(ctx, history.GuardedKey, value); !errors.Is(err, store.ErrNotLeader) {
			return err
		}
		return nil
	}
	for end := time.Now().Add(length); lock.Err() == nil && time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		// The clock is read first: a freeze in between must not make the claim later.
		if at := Now(); lock.Err() == nil {
			c.report(Report{Holding: &history.Holding{Name: history.Lock, Client: c.Name, Token: token, At: at, Recreated: lock.Fence().UID != c.FirstUID}})
		}
		if err := write(); err != nil {
			return err
		}
	}
	if err := errors.Join(lock.Unlock(ctx), write()); err != nil {
		return err
	}
	c.report(Report{WroteUnlocked: true})
	return nil
}

// expire writes one key after another with a TTL, and reads each until it has gone.
func (c *client) expire(running context.Context) error {
	random := rand.New(rand.NewPCG(c.Seed, uint64(c.Workers())+2))
	for {
		e := history.Expiry{Key: fmt.Sprintf("ttl.%s-%d", c.Name, c.calls.Add(1)), TTL: between(random, time.Millisecond, time.Second), Put: trueTime()}
		e.ClockError = time.Since(e.Put)
		uid := c.store.Snapshot().UID()
		_, err := c.store.Put(running, e.Key, nil, store.TTL(e.TTL))
		for err == nil {
			time.Sleep(50 * time.Millisecond)
			called := trueTime()
			var entry store.Entry
			if entry, err = c.store.Get(running, e.Key); err == nil {
				e.Expires, e.LastSeen = entry.Expires, called
			}
		}
		switch {
		case running.Err() != nil:
			return nil
		case errors.Is(err, store.ErrNoAppState) || c.store.Snapshot().UID() != uid:
			time.Sleep(50 * time.Millisecond)
			continue
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
		e.Missed = trueTime()
		c.report(Report{Expired: &e})
	}
}
