package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

var errRecalled = errors.New("the partition is moving to another session")

// Partition is one period of holding one of the partitions of [Session.Share].
type Partition struct{ *Grant }

// Index returns the partition's number, counted from 0.
func (p *Partition) Index() int { return p.record.Partition }

// Share spreads n partitions, from 1 to 1,024, evenly over all who call it with that name,
// and moves as few as it can when they come and go. It calls work, on a goroutine of its own,
// for each partition that this call gets.
//
// work's context ends when the partition must move or is lost, or when Share is about to
// return. work must then return promptly. Unless the partition was lost, it stays held until
// then, so work can still write through it, with a context of its own. If work returns nil
// sooner, the partition stays here and idle until it must move.
//
// Share returns once all work has: with the first error that work returned while its context
// lasted, or with ctx's error, or with [ErrEnded]. It fails with [store.ErrInvalid] while the
// name is in use with another n, or as a lock.
func (s *Session) Share(ctx context.Context, name string, n int, work func(ctx context.Context, p *Partition) error) error {
	operation := fmt.Sprintf("share %.260q", name)
	c, err := s.newCall(ctx, name, locks.Shape{Slots: n, Partitioned: true})
	if err != nil {
		return s.wrap(operation, err)
	}
	// Close must not free the partitions while their work runs.
	returned := make(chan struct{})
	defer close(returned)
	s.live.Go(func() { <-returned })

	stored, err := s.update(ctx, c.acquire())
	if errors.Is(err, store.ErrOutcomeUnknown) {
		err = ctx.Err() // the withdrawal settles the outcome
	}
	if err = s.wrap(operation, err); err == nil {
		err = cmp.Or(c.serve(ctx, work), s.wrap(operation, cmp.Or(s.Err(), ctx.Err())))
	}
	if stored {
		_ = await(ctx, c.withdraw())
	}
	return err
}

// serve runs the work for each grant until ctx or the session ends, or work fails. It returns
// that failure, if any, once all work has stopped.
func (c call) serve(ctx context.Context, work func(context.Context, *Partition) error) error {
	ctx, stop := c.whileAlive(ctx)
	var (
		workers sync.WaitGroup
		failed  sync.Once
		failure error
		// recalls ends the work of each grant that is stored, by its token.
		recalls = map[int64]context.CancelCauseFunc{}
	)
	// Time all the other sharers now. If they have all crashed, they then expire together,
	// and not one after another.
	first, _ := c.latest()
	c.probe(first.Lock(c.name).Waiters)

	for ctx.Err() == nil && c.Err() == nil {
		all, outdated := c.latest()
		lock := all.Lock(c.name)
		if !slices.Contains(lock.Waiters, c.request) && c.Err() == nil {
			c.live.Abandon(errRequestGone)
		}
		stillStored := map[int64]context.CancelCauseFunc{}
		for _, record := range lock.GrantsTo(c.request) {
			recall := recalls[record.Token]
			if recall == nil {
				var working context.Context
				working, recall = context.WithCancelCause(ctx)
				workers.Go(func() {
					defer recall(nil)
					if err := c.hold(working, record, work); err != nil {
						failed.Do(func() { failure = err })
						stop()
					} else if ctx.Err() == nil {
						c.free(&state.Release{Lock: c.name, Grant: record})
					}
				})
			}
			if stillStored[record.Token] = recall; record.Recalled {
				recall(errRecalled)
			}
		}
		recalls = stillStored
		select {
		case <-outdated:
		case <-ctx.Done():
		}
	}
	stop()
	workers.Wait()
	return failure
}

// hold runs the work for one grant, and returns when that is over or ctx has ended. The
// error is that of work which failed before then.
func (c call) hold(ctx context.Context, record locks.Grant, work func(context.Context, *Partition) error) error {
	grant := c.newGrant(record)
	defer grant.end(errReleased)
	if record.Recalled || ctx.Err() != nil || grant.Err() != nil {
		return nil
	}
	go grant.watch()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(grant.Context(), func() { cancel(grant.Err()) })()

	err := work(ctx, &Partition{grant})
	if errors.Is(err, store.ErrNotLeader) && grant.Err() == nil {
		// Another holder of the fence may have seen the loss before our watch.
		_, _ = engine.Of(c.st).Confirm(ctx)
	}
	if err != nil && ctx.Err() == nil && grant.Err() == nil {
		return err
	}
	c.logFailure(err, "The work failed as its partition was given up")
	<-ctx.Done()
	return nil
}
