// Package pack looks after a store's packed keys. It uploads transactions that are too large
// for the journal, flushes the journal, merges runs, and deletes the segments that are left over.
//
// Every step is decided by an ordinary transaction. A run's name is reserved by a commit before
// its segments are created, and a later commit lists the run only if the reservation still
// stands. Any writer may cancel a reservation, so none ever has to wait for another. Segments
// are deleted only when a read shows their run neither listed nor reserved, which is for good.
package pack

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/client/internal/outcome"
	"github.com/appstate-dev/appstate/client/internal/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Committer is what a packer needs of a commit.Committer.
type Committer interface {
	Submit(ctx context.Context, fn func(*format.Draft) error) (result, failure error)
}

// Packer commits a store's transactions through its committer, and does what packed keys need around them.
type Packer struct {
	committer Committer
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
func New(committer Committer, r *replica.Replica, segments *segment.Client, log logr.Logger) *Packer {
	return &Packer{
		committer: committer, replica: r, segments: segments, log: log, retryAt: map[task]time.Time{},
		catchingUp: make(chan struct{}, 1), flushDue: waiting.NewSignal(), mergeDue: waiting.NewSignal(),
	}
}

// A run of a transaction ends with one of these if something must be done before the next.
var (
	errOverdue  = errors.New("packed keys need attention first")
	errOverflow = errors.New("the writes must be uploaded first")
)

// Submit is [Committer.Submit] for a transaction that may write packed keys. It first does any
// maintenance that the transaction has to wait for.
func (p *Packer) Submit(ctx context.Context, fn func(*format.Draft) error) (result, failure error) {
	for caughtUp := false; ; caughtUp = true {
		wrote, wrotePacked := false, false
		result, failure = p.submit(ctx, func(d *format.Draft) error {
			err := fn(d)
			wrote, wrotePacked = err == nil && d.Changed(), d.WrotePacked()
			// A write that data has no room for may fit once its keys are packed.
			if (wrote || errors.Is(err, outcome.ErrTooLarge)) && p.overdue(d, caughtUp) {
				return errOverdue
			}
			if wrote && d.Keys.Packed.Retired != nil {
				p.tidy(d)
			}
			return err
		})
		if failure == nil && errors.Is(result, errOverdue) {
			if failure = p.catchUp(ctx, wrotePacked); failure == nil {
				continue
			}
		}
		if failure == nil && result == nil && wrote {
			p.committed.Add(1)
			if p.replica.Current().HasExtensions() {
				p.flushDue.Notify()
			}
		}
		return result, failure
	}
}

// maxMismatches is how often a transaction may be uploaded in vain because it has come out
// differently, although no other has written its keys.
const maxMismatches = 3

var errUnstable = fmt.Errorf("%w: the transaction writes more than 32 KiB to packed keys, and they differ each time that it runs: "+
	"take the time, random numbers and the like outside it", outcome.ErrInvalid)

// submit commits a transaction, and first uploads its writes if the journal cannot take them.
func (p *Packer) submit(ctx context.Context, fn func(*format.Draft) error) (result, failure error) {
	var (
		last *upload
		// uploaded is the draft whose writes are in last. It may be replayed until fn runs again.
		uploaded   *format.Draft
		replayable bool
		mismatches int
	)
	defer func() { p.release(last) }()
	for {
		var overflowed *format.Draft
		result, failure = p.committer.Submit(ctx, func(d *format.Draft) error {
			d.Time = p.now()
			if replayable = replayable && last.stands(d) && d.Replay(uploaded); !replayable {
				if err := fn(d); err != nil {
					return err
				}
			}
			if !d.Overflows() || last.stands(d) && d.Attach(last.result) {
				return nil
			}
			overflowed = d
			return errOverflow
		})
		if failure != nil || !errors.Is(result, errOverflow) {
			return result, failure
		}
		if last.stands(overflowed) && !overflowed.Contended(uploaded) {
			if mismatches++; mismatches == maxMismatches {
				return nil, errUnstable
			}
		}
		p.release(last)
		last, uploaded, replayable = p.newUpload(), overflowed, true
		records, bytes := uploaded.Written()
		err := last.reserve(ctx, func(*format.Draft, *format.Reservation) (int, error) { return bytes, nil })
		if err == nil {
			err = last.create(ctx, records)
		}
		if err != nil && !errors.Is(err, format.ErrCancelled) {
			return nil, p.notCommitted(ctx, "upload the transaction", err)
		}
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

// commit runs one step as a transaction.
func (p *Packer) commit(ctx context.Context, fn func(*format.Draft) error) error {
	result, failure := p.committer.Submit(ctx, p.writable(fn))
	if failure != nil {
		return failure
	}
	return result
}

func (p *Packer) writable(fn func(*format.Draft) error) func(*format.Draft) error {
	return func(d *format.Draft) error {
		switch {
		case !d.Exists():
			return outcome.ErrNoAppState
		case d.Damage != nil:
			return d.Damage
		case d.Unwritable != nil:
			return d.Unwritable
		}
		d.Time = p.now()
		return fn(d)
	}
}

// now returns the time on the API server's clock, or else on ours.
func (p *Packer) now() time.Time {
	if now := p.replica.ServerTime(); !now.IsZero() {
		return now
	}
	return time.Now()
}
