// Package pack looks after a store's packed keys. It uploads transactions that are too large
// for the journal, flushes the journal, merges runs, and deletes the segments that are left over.
//
// Each of these is decided by commits. A run's name is reserved by a commit before
// its segments are created, and a later commit lists the run only if the reservation still
// stands. Any writer may cancel a reservation, so one that has died blocks no other. Segments
// are deleted only when a read shows their run neither listed nor reserved, which is for good.
package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Packer does what a store's packed keys need around its transactions.
type Packer struct {
	writer   *commit.Writer
	replica  *replica.Replica
	segments *segment.Client
	log      logr.Logger

	// committed counts the transactions of this store that have written.
	committed atomic.Int64
	// refused is whether the server has refused this store's last upload.
	refused atomic.Bool
	// catchingUp is a semaphore with one slot, held by the caller who does overdue tasks.
	catchingUp chan struct{}
	// flushDue and mergeDue wake the two workers, and busy counts their running tasks, for Finish to wait
	// on. A mutex would not do, since a wait for one stops the clock of a testing/synctest bubble.
	// finished is set under mu.
	flushDue, mergeDue waiting.Signal
	busy               sync.WaitGroup
	finished           atomic.Bool

	mu sync.Mutex
	// retryAt has, for each task that has failed, when to try it again.
	retryAt map[task]time.Time
	// deleted has the retired runs whose segments this store has deleted.
	deleted []format.RunSegments
	// released has this store's uploads that are over, listed or not. collect deletes those that were not.
	released []released
}

// New returns a packer, which works in the background only while Run does.
func New(writer *commit.Writer, r *replica.Replica, segments *segment.Client, log logr.Logger) *Packer {
	return &Packer{
		writer: writer, replica: r, segments: segments, log: log, retryAt: map[task]time.Time{},
		catchingUp: make(chan struct{}, 1), flushDue: waiting.NewSignal(), mergeDue: waiting.NewSignal(),
	}
}

// NoteWrite tells the packer that a transaction of this store has written.
func (p *Packer) NoteWrite() {
	p.committed.Add(1)
	if p.replica.Current().HasExtensions() {
		p.flushDue.Notify()
	}
}

// HasWritten reports whether any transaction of this store has written.
func (p *Packer) HasWritten() bool { return p.committed.Load() > 0 }

// notCommitted is the error of a transaction for which a preparation has failed. Whatever
// became of that, the transaction itself has not been sent.
func (p *Packer) notCommitted(ctx context.Context, what string, err error) error {
	switch {
	case errors.Is(err, outcome.ErrOutcomeUnknown) && p.finished.Load():
		return outcome.ErrClosed
	case errors.Is(err, outcome.ErrOutcomeUnknown) && ctx.Err() == nil:
		return fmt.Errorf("%s: a preparatory commit was interrupted, and no key was written (%s)", what, err.Error())
	case ctx.Err() != nil && (errors.Is(err, outcome.ErrOutcomeUnknown) || !errors.Is(err, ctx.Err())):
		return outcome.Interrupted(ctx, nil)
	}
	return fmt.Errorf("%s: %w", what, err)
}

// commit stores one edit of upkeep.
func (p *Packer) commit(ctx context.Context, urgency commit.Urgency, edit func(*state.Draft) error) error {
	return p.writer.Apply(ctx, urgency, func(d *state.Draft) error {
		if err := cmp.Or(d.Check(nil), d.Unwritable); err != nil {
			return err
		}
		return edit(d)
	})
}
