//go:build robustness

package traffic

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

var errAborted = errors.New("the transaction aborted itself")

// keys is a store, a fenced handle or a term.
type keys interface {
	Update(context.Context, func(*store.Tx) error) error
	List(context.Context, string) ([]store.Entry, error)
}

// useLibrary makes one call, chosen at random.
func (c *client) useLibrary(ctx context.Context, w *worker) {
	op := w.begin()
	var through keys = c.store
	call := func(ctx context.Context) error { return w.transact(ctx, through, op) }

	switch n := w.random.IntN(100); {
	case c.Role == Reader:
		time.Sleep(between(w.random, 0, 60*time.Millisecond))
		if op.Steps = readAll(); n < 30 {
			op.Steps = append(op.Steps, w.write(op, w.register()), history.Step{Action: history.Abort})
		}
	case n < 3:
		op.Steps = []history.Step{{Action: history.Get, Slot: history.Slot(w.random.IntN(history.Slots))}}
		call = func(ctx context.Context) error { return w.single(ctx, op) }
	case n < 6:
		op.Steps, through = readAll(), w.perhapsFenced(op)
		call = func(ctx context.Context) error { return list(ctx, through, op) }
	case n < 20:
		op.Steps, through = readAll(), w.perhapsFenced(op)
	case n < 40:
		if op.Steps = []history.Step{w.write(op, w.register())}; n < 25 {
			op.Steps[0] = history.Step{Action: history.Increment, Slot: history.Counter}
		}
		call = func(ctx context.Context) error { return w.single(ctx, op) }
	default:
		op.Steps, op.Signed, through = w.transaction(op), true, w.perhapsFenced(op)
	}

	// Some callers give up about when their write is on its way.
	if op.Signed && !op.BareFence && w.percent(5) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, between(w.random, 0, 80*time.Millisecond))
		defer cancel()
	}
	w.record(op, func() { conclude(ctx, op, call(ctx)) })
}

// transaction reads one register, and writes the counter and up to both registers.
func (w *worker) transaction(op *history.Operation) []history.Step {
	steps := []history.Step{{Action: history.Get, Slot: w.register()}, {Action: history.Increment, Slot: history.Counter}}
	for _, slot := range []history.Slot{history.A, history.B} {
		if w.percent(40) {
			steps = append(steps, w.write(op, slot))
		}
	}
	if w.percent(5) {
		steps = append(steps, history.Step{Action: history.Abort})
	}
	return steps
}

// perhapsFenced may pick the client's last term, however long that has been over.
// A Term knows when its lease has run out. A bare fence, such as a leader hands to
// another process, has only the store to stop it.
func (w *worker) perhapsFenced(op *history.Operation) keys {
	term, n := w.term.Load(), w.random.IntN(100)
	if term == nil || n >= 60 || term.Err() != nil && n%5 != 0 {
		return w.store
	}
	if op.Term = w.number(term.Number(), term.Fence()); n < 30 {
		return term
	}
	op.BareFence = true
	return w.store.Fenced(term.Fence())
}

func (w *worker) transact(ctx context.Context, through keys, op *history.Operation) error {
	// If all read one journal, no two processes' transactions could share a commit.
	journalKey, length := w.receiptKey, 2*workersPerJournal
	if w.percent(2) {
		journalKey, length = history.JournalKey, history.JournalLength
	}
	return through.Update(ctx, func(tx *store.Tx) error {
		op.Runs, op.Results = op.Runs+1, nil
		for _, step := range op.Steps {
			key := history.Key(op.Group, step.Slot)
			var err error
			switch step.Action {
			case history.Put, history.Create:
				err = tx.Put(key, []byte(step.Value), w.putOptions(op, step)...)
			case history.Delete:
				err = tx.Delete(key, w.deleteOptions(op, step)...)
			case history.Increment:
				_, err = tx.Increment(key, 1)
			case history.Abort:
				err = errAborted
			}
			if err != nil {
				return err
			}
			entry, _ := tx.Get(key) // zero if it is absent
			op.Results = append(op.Results, resultOf(entry))
		}
		if !op.Signed {
			return nil
		}
		journal, _ := tx.Get(journalKey)
		receipts := strings.Fields(history.Sign(string(journal.Value), history.Receipt(op.ID, op.Runs)))
		return tx.Put(journalKey, []byte(strings.Join(receipts[max(0, len(receipts)-length):], " ")))
	})
}

// single makes the store's own call for an operation of one step.
func (w *worker) single(ctx context.Context, op *history.Operation) (err error) {
	step := op.Steps[0]
	key, entry := history.Key(op.Group, step.Slot), store.Entry{Value: []byte(step.Value)}
	switch step.Action {
	case history.Get:
		if entry, err = w.store.Get(ctx, key); errors.Is(err, store.ErrNotFound) {
			err = nil
		}
	case history.Put, history.Create:
		entry.Version, err = w.store.Put(ctx, key, entry.Value, w.putOptions(op, step)...)
	case history.Delete:
		err = w.store.Delete(ctx, key, w.deleteOptions(op, step)...)
	case history.Increment:
		var n int64
		n, err = w.store.Increment(ctx, key, 1)
		entry.Value = strconv.AppendInt(nil, n, 10)
	}
	if err == nil {
		op.Results = []history.Result{resultOf(entry)}
	}
	return err
}

func list(ctx context.Context, through keys, op *history.Operation) error {
	entries, err := through.List(ctx, history.GroupPrefix(op.Group))
	found := map[string]store.Entry{}
	for _, entry := range entries {
		found[entry.Key] = entry
	}
	for _, step := range op.Steps {
		op.Results = append(op.Results, resultOf(found[history.Key(op.Group, step.Slot)]))
	}
	return err
}

func (w *worker) ifVersion(op *history.Operation, step history.Step) store.WriteOption {
	return store.IfVersion(store.Version(w.seen[op.Group][step.Slot].Version))
}

func (w *worker) putOptions(op *history.Operation, step history.Step) []store.PutOption {
	switch {
	case step.Action == history.Create:
		return []store.PutOption{store.IfAbsent()}
	case step.If != "":
		return []store.PutOption{w.ifVersion(op, step)}
	}
	return nil
}

func (w *worker) deleteOptions(op *history.Operation, step history.Step) []store.DeleteOption {
	if step.If == "" {
		return nil
	}
	return []store.DeleteOption{w.ifVersion(op, step)}
}

func resultOf(entry store.Entry) history.Result {
	return history.Result{Value: string(entry.Value), Version: string(entry.Version)}
}

var refusals = map[error]history.Refusal{
	store.ErrNotFound:        history.NotFound,
	store.ErrExists:          history.Exists,
	store.ErrVersionMismatch: history.Mismatch,
	errAborted:               history.Aborted,
}

// conclude turns a call's error into the operation's outcome.
func conclude(ctx context.Context, op *history.Operation, err error) {
	op.Outcome = history.Answered
	if err == nil {
		return
	}
	for cause, refusal := range refusals {
		if errors.Is(err, cause) {
			op.Results = append(op.Results, history.Result{Refusal: refusal})
			return
		}
	}
	op.Outcome, op.Error = history.Failed, err.Error()
	if errors.Is(err, store.ErrOutcomeUnknown) {
		op.Outcome = history.Unknown
	}
	gaveUp := ctx.Err() != nil && errors.Is(err, ctx.Err())
	op.Deposed = op.Term != 0 && errors.Is(err, store.ErrNotLeader)
	op.NoAppState = errors.Is(err, store.ErrNoAppState)
	op.Unexpected = !gaveUp && !op.Deposed
}
