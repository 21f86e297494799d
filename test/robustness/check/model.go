package check

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/anishathalye/porcupine"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

// group is the model's state: the values that were written to one group's keys.
type group [history.Slots]string

// apply is the specification of an operation that runs alone.
func (g group) apply(op *history.Operation) (group, []history.Result) {
	var defaults group
	if history.HasDefault(op.Group) {
		defaults[history.B] = history.Default
	}
	next, results := g, make([]history.Result, 0, len(op.Steps))
	for _, step := range op.Steps {
		value := &next[step.Slot]
		if refusal := refuse(step, *value, defaults[step.Slot]); refusal != "" {
			return g, append(results, history.Result{Refusal: refusal})
		}
		switch step.Action {
		case history.Put, history.Create:
			*value = step.Value
		case history.Delete:
			if *value = ""; op.Runs == 0 && len(op.Steps) == 1 {
				return next, []history.Result{{}} // the single call does not show what is left
			}
		case history.Increment:
			n, _ := strconv.Atoi(*value) // an absent key counts as 0
			*value = strconv.Itoa(n + 1)
		case history.Recreate:
			next = group{history.Counter: strconv.Itoa(history.Recreated)}
		}
		results = append(results, history.Result{Value: cmp.Or(*value, defaults[step.Slot])})
	}
	return next, results
}

func refuse(step history.Step, written, byDefault string) history.Refusal {
	switch shown := cmp.Or(written, byDefault); {
	case step.Action == history.Abort:
		return history.Aborted
	case step.If != "" && step.If != shown:
		return history.Mismatch
	case step.Action == history.Create && written != "":
		return history.Exists
	case step.Action == history.Delete && shown == "":
		return history.NotFound
	}
	return ""
}

var hashSeed = maphash.MakeSeed()

// model takes a *history.Operation as its input, and no output.
var model = porcupine.Model{
	Partition: func(operations []porcupine.Operation) [][]porcupine.Operation {
		groups := make([][]porcupine.Operation, history.Groups)
		for _, op := range operations {
			i := op.Input.(*history.Operation).Group
			groups[i] = append(groups[i], op)
		}
		return groups
	},
	Init: func() any { return group{} },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(*history.Operation)
		next, results := state.(group).apply(op)
		return op.Outcome == history.Unknown || slices.EqualFunc(results, op.Results, func(want, got history.Result) bool {
			return want.Value == got.Value && want.Refusal == got.Refusal
		}), next
	},
	Hash:              func(state any) uint64 { return maphash.Comparable(hashSeed, state.(group)) },
	DescribeOperation: func(input, _ any) string { return fmt.Sprint(input) },
}

// operations returns what must fit the model.
//
// An operation whose outcome is unknown never returns, so it can be placed last if
// it had no effect. Each one doubles the search, so those that would have left a
// receipt, and did not, are left out.
func operations(h *history.History) []porcupine.Operation {
	applied := applications(h)
	var (
		ops []history.Operation
		end history.Time
	)
	for _, op := range h.Operations {
		end = max(end, op.Call, op.Return)
		if last := len(op.Results) - 1; last >= 0 && op.Results[last].Refusal == history.Mismatch && op.Steps[last].If == history.Default {
			continue // the default may have gone and come back, with another version
		}
		if op.Outcome == history.Answered || op.Outcome == history.Unknown && op.Writes() && (!op.Signed || applied[op.ID] != nil) {
			ops = append(ops, op)
		}
	}
	if r := h.Recreation; r != nil {
		for i := range history.Groups {
			ops = append(ops, history.Operation{
				ID: "operator", Group: i, Call: r.From, Return: r.Until, Outcome: history.Answered,
				Steps: []history.Step{{Action: history.Recreate}}, Results: []history.Result{{}},
			})
		}
		end = max(end, r.Until)
	}
	ops = append(ops, finalReads(h, end+1)...)
	slices.SortStableFunc(ops, func(a, b history.Operation) int { return cmp.Compare(a.Call, b.Call) })

	converted := make([]porcupine.Operation, len(ops))
	var lanes []history.Time // when each row of a drawing is free again
	for i := range ops {
		op := &ops[i]
		if op.Outcome == history.Unknown {
			op.Return = end + 2
		}
		lane := slices.IndexFunc(lanes, func(free history.Time) bool { return free < op.Call })
		if lane < 0 {
			lane, lanes = len(lanes), append(lanes, 0)
		}
		lanes[lane] = op.Return
		converted[i] = porcupine.Operation{ClientId: lane, Input: op, Call: int64(op.Call), Return: int64(op.Return)}
	}
	return converted
}

// finalReads presents what etcd holds in the end as one more read of each group.
func finalReads(h *history.History, at history.Time) []history.Operation {
	reads, data := make([]history.Operation, history.Groups), lastState(h)
	for i := range reads {
		reads[i] = history.Operation{ID: "etcd", Group: i, Call: at, Return: at, Outcome: history.Answered}
		for slot := range history.Slot(history.Slots) {
			reads[i].Steps = append(reads[i].Steps, history.Step{Action: history.Get, Slot: slot})
			reads[i].Results = append(reads[i].Results, history.Result{Value: data[history.Key(i, slot)]})
		}
	}
	return reads
}
