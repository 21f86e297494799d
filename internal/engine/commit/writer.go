// Package commit turns one store's transactions into commits.
//
// Requests wait in a queue. One goroutine takes their steps in order, each on the result of the
// one before, and stores the whole batch with one write that is conditional on the state which the
// first step read. If another writer was first, the steps are taken again on the newer state. If
// the reply is lost, the ledger tells whether the write landed.
//
// While the AppState names another writer as its committer, the batch goes to that one as a
// proposal. decide.go says which of the two happens, and when.
//
// Start at [Writer.Run]. batch.go fills a batch. For a commit, settle.go and send.go take it from
// there, and for a proposal, propose.go does.
package commit

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Observer is told what becomes of each commit.
type Observer interface {
	Committed(transactions int, latency time.Duration)
	// Proposed is told of each proposal, which asks for a turn if it has no transactions. Declined is told of each receipt.
	Proposed(transactions int)
	Declined(transactions int)
	Conflicted()
	OutcomeUnknown()
	WaitedForBudget(time.Duration)
}

// Writer is the one goroutine of a store that commits or proposes.
type Writer struct {
	// Named is notified when the AppState has come to name this writer, or this writer has removed another's name.
	Named waiting.Signal

	replica   *replica.Replica
	proposals Proposals
	observer  Observer
	log       logr.Logger
	id        format.WriterID
	// name is what the history calls this writer.
	name  string
	queue *queue
	// pause is nil unless a request has asked other processes to wait.
	pause atomic.Pointer[pause]
	// landed counts the commits that are known to have been stored, and had only this store's writes.
	landed atomic.Int64
	// sharesFrom is the time from which this writer may propose or be named again. See [Writer.StopSharing].
	sharesFrom atomic.Pointer[time.Time]
	// shared is when this writer last tried to replace the committer, or last committed for another
	// writer than the time before.
	shared atomic.Pointer[time.Time]

	// The rest belongs to the goroutine in Run.
	turns   turns
	budget  budget
	backoff waiting.Backoff
	// lastCommit is the id of this store's last commit that is known to have landed.
	lastCommit format.CommitID
	// lastBatchSize is how many requests the last batch had, and batchLimit how many the
	// next may have.
	lastBatchSize, batchLimit int
	// proposed is nil unless a commit may still take this writer's last proposal, whose number is lastNumber.
	proposed   *outstanding
	lastNumber int64
	// contested is for how many more batches that may be stale this writer asks for a turn, without
	// proposing them first.
	contested  int
	lastServed format.WriterID
	wasNamed   bool
}

// New returns a writer, which does nothing until Run is called.
func New(r *replica.Replica, proposals Proposals, name string, observer Observer, log logr.Logger) *Writer {
	w := &Writer{
		Named: waiting.NewSignal(), replica: r, proposals: proposals, observer: observer, log: log,
		id: format.NewWriterID(), name: name, queue: newQueue(), batchLimit: maxBatch,
	}
	w.budget = budget{serverTime: r.ServerTime, queue: w.queue, observer: observer, log: log}
	w.sharesFrom.Store(&time.Time{})
	w.shared.Store(&time.Time{})
	return w
}

// OthersCommits returns a number that rises when the writes of another process are committed.
func (w *Writer) OthersCommits() int64 {
	return w.replica.Current().Ledger.Commits.Sequence - w.landed.Load()
}

// Waiting returns how many transactions are queued, and the failure being retried, if any.
func (w *Writer) Waiting() (transactions int, lastFailure error) {
	w.queue.mu.Lock()
	defer w.queue.mu.Unlock()
	return len(w.queue.requests), w.queue.lastFailure
}

// Run commits and proposes until ctx ends, and then fails the transactions that are left.
func (w *Writer) Run(ctx context.Context) {
	defer w.queue.close()
	defer w.abandon(unknown("the store was closed after the write was proposed"))
	for ctx.Err() == nil {
		w.queue.awaitRequest(ctx)
		w.turns.begin(w.replica.Current().Object)
		for {
			next, current := w.awaitMove(ctx)
			if current == nil {
				break
			}
			switch next {
			case commitBatch:
				w.settleBatch(ctx, w.fillBatch(ctx, current, commitBatch))
			case proposeBatch:
				w.propose(ctx, w.fillBatch(ctx, current, proposeBatch))
			case sendAgain:
				w.sendProposal(ctx)
			case takeOver:
				w.takeOver(ctx)
			case askForPause:
				if w.turns.asked = w.askForPause(ctx, w.turns.slot()+2*w.turns.filling, true); !w.turns.asked {
					w.turns.lose(w.backoffFactor(current))
				}
			}
		}
	}
}

// awaitMove returns the next move when its time has come, and the state that it was decided
// on. That is nil if no caller is left.
func (w *Writer) awaitMove(ctx context.Context) (move, *replica.Published) {
	defer w.budget.endWait()
	for ctx.Err() == nil {
		current := w.replica.Current()
		if named := current.Meta.Committer == w.id; named != w.wasNamed {
			if w.wasNamed = named; named {
				w.Named.Notify()
			}
		}
		if w.settleProposal(current); !w.hasWork() {
			break
		}
		next, wait := w.decide(current)
		if wait <= 0 {
			return next, current
		}
		if budgetWait := w.budget.wait(current, Ordinary); budgetWait > 0 {
			w.budget.reportWait(current, budgetWait)
			// A call that finds nothing to do must not be answered while an earlier write of its caller may still land.
			if w.proposed == nil && w.answerReads(ctx) {
				continue
			}
		} else {
			w.budget.endWait()
		}
		select {
		case <-time.After(wait):
		case <-w.replica.Changed():
		case <-w.queue.changed:
		case <-ctx.Done():
		}
	}
	return 0, nil
}

// backOff waits after a failure that is worth retrying.
func (w *Writer) backOff(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	w.log.V(1).Info("Retrying a request", "err", err)
	w.queue.setLastFailure(err)
	w.backoff.Wait(ctx, err)
}

func (w *Writer) resetBackoff() {
	w.backoff = waiting.Backoff{}
	w.queue.setLastFailure(nil)
}
