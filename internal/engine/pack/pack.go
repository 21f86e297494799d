// Package pack looks after a store's packed keys. It uploads transactions that are too large
// for the journal, flushes the journal, merges runs, and deletes the segments that are left over.
//
// Each of these is decided by commits. A run's name is reserved by a commit before
// its segments are created, and a later commit lists the run only if the reservation still
// stands. Any writer may cancel a reservation, so none ever has to wait for another. Segments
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
	committer *commit.Committer
	replica   *replica.Replica
	segments  *segment.Client
	log       logr.Logger

	// committed counts the transactions of this store that have written.
	committed atomic.Int64
	// catchingUp is a semaphore with one slot, held by the caller who does overdue tasks.
	catchingUp chan struct{}
	// flushDue and mergeDue wake the two workers, and busy is read-locked while they work.
	flushDue, mergeDue waiting.Signal
	busy               sync.RWMutex
	finished           atomic.Bool

	mu sync.Mutex
	// retryAt has, for each task that has failed, when to try it again.
	retryAt map[task]time.Time
	// deleted has the retired runs whose segments this store has deleted.
	deleted []format.Names
	// abandoned has the runs that this store has uploaded, and may have failed to list.
	abandoned []abandoned
}

// New returns a packer, which works in the background only while Run does.
func New(committer *commit.Committer, r *replica.Replica, segments *segment.Client, log logr.Logger) *Packer {
	return &Packer{
		committer: committer, replica: r, segments: segments, log: log, retryAt: map[task]time.Time{},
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

// notCommitted is the error of a transaction for which a preparation has failed. Whatever
// became of that, the transaction itself has not been sent.
func (p *Packer) notCommitted(ctx context.Context, what string, err error) error {
	switch {
	case errors.Is(err, outcome.ErrOutcomeUnknown) && p.finished.Load():
		return outcome.ErrClosed
	case errors.Is(err, outcome.ErrOutcomeUnknown) && ctx.Err() == nil:
		return fmt.Errorf("%s: a step was interrupted, and no key was written (%s)", what, err.Error())
	case ctx.Err() != nil && (errors.Is(err, outcome.ErrOutcomeUnknown) || !errors.Is(err, ctx.Err())):
		return outcome.Interrupted(ctx, nil)
	}
	return fmt.Errorf("%s: %w", what, err)
}

// commit stores one step of upkeep.
func (p *Packer) commit(ctx context.Context, urgency commit.Urgency, edit func(*state.Draft) error) error {
	return p.committer.Commit(ctx, urgency, func(d *state.Draft) error {
		if err := cmp.Or(d.Check(nil), d.Unwritable); err != nil {
			return err
		}
		return edit(d)
	})
}

// now returns the time on the API server's clock, or else on ours.
func (p *Packer) now() time.Time {
	if now := p.replica.ServerTime(); !now.IsZero() {
		return now
	}
	return time.Now()
}
