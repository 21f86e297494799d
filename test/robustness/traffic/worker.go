//go:build robustness

package traffic

import (
	"fmt"
	"math/rand/v2"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

// worker makes one call at a time.
type worker struct {
	*client
	random *rand.Rand
	// seen is what it last learned of each key, for conditional writes.
	seen [history.Groups][history.Slots]history.Result
	// indexes is for calls of Consul's API.
	indexes    [history.Groups][history.Slots]uint64
	receiptKey string
}

// begin returns an operation without steps.
func (w *worker) begin() *history.Operation {
	return &history.Operation{
		ID: fmt.Sprintf("%s-%d", w.Name, w.calls.Add(1)), Client: w.Name,
		Group: w.random.IntN(history.Groups), Outcome: history.Unknown,
	}
}

// beginIn is begin for a caller that cannot use every group.
func (w *worker) beginIn(usable func(group int) bool) *history.Operation {
	op := w.begin()
	for !usable(op.Group) {
		op.Group = w.random.IntN(history.Groups)
	}
	return op
}

func (w *worker) percent(n int) bool { return w.random.IntN(100) < n }

// write returns a put, create or delete of A or B.
func (w *worker) write(op *history.Operation, slot history.Slot) history.Step {
	step := history.Step{Action: history.Put, Slot: slot, Value: op.ID}
	switch n := w.random.IntN(100); {
	case n < 15:
		step.Action = history.Create
		return step
	case n < 35:
		step.Action, step.Value = history.Delete, ""
	}
	if w.percent(40) {
		step.If = w.seen[op.Group][slot].Value
	}
	return step
}

func (w *worker) register() history.Slot { return history.Slot(w.random.IntN(int(history.Counter))) }

func readAll() []history.Step {
	steps := make([]history.Step, history.Slots)
	for i := range steps {
		steps[i] = history.Step{Action: history.Get, Slot: history.Slot(i)}
	}
	return steps
}

// record reports an operation around call, which fills in its outcome.
func (w *worker) record(op *history.Operation, call func()) {
	op.Call = Now()
	w.report(Report{Called: op})
	call()
	op.Return = Now()
	if op.Outcome != history.Answered {
		op.Results = nil
	}
	w.report(Report{Returned: op})
	if op.Succeeded() {
		for i, result := range op.Results {
			w.seen[op.Group][op.Steps[i].Slot] = result
		}
	}
}
