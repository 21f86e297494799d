//go:build robustness

package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/test/robustness/history"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// tally counts what the rounds that passed have covered.
type tally struct {
	// operations leaves out those that failed or whose outcome is unknown.
	operations, faults int
	counts             map[string]int
}

func (t *tally) add(h *history.History) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.faults += len(h.Faults)
	for _, op := range h.Operations {
		if op.Outcome == history.Answered {
			t.operations++
		}
		t.counts["operations: "+describe(op)]++
		if op.Client[0] == traffic.Consul[0] {
			t.counts["operations through serve: "+describe(op)]++
		}
		if op.Term != 0 {
			t.counts["operations with a fence: "+describe(op)]++
		}
	}
	for _, fault := range h.Faults {
		t.counts["faults: "+fault.Name]++
	}
	for _, watch := range h.Watches {
		t.counts["watch steps"] += len(watch.Steps)
	}
	terms := map[int64]bool{}
	for _, tenure := range h.Tenures {
		terms[tenure.Term] = true
	}
	t.counts["terms"] += len(terms)
	for _, checkpoint := range h.Checkpoints {
		t.counts[map[bool]string{true: "checkpoints added", false: "checkpoints looked up"}[checkpoint.Added]]++
	}
	for _, e := range h.Expiries {
		if e.ClockError.Abs() > time.Minute {
			t.counts["keys that expired for a client whose clock was wrong"]++
		}
	}
	grants := map[int64]bool{}
	for _, holding := range h.Holdings {
		grants[holding.Token] = true
	}
	t.counts["grants of locks, slots and partitions"] += len(grants)
	t.counts["keys that expired"] += len(h.Expiries)
	t.counts["blocks of packed keys"] += h.Blocks
	t.counts["revisions of the AppState"] += len(h.Revisions)
	t.counts["revisions of the ConfigMap"] += len(h.Projections)
}

func describe(op history.Operation) string {
	switch {
	case op.Outcome != history.Answered:
		return string(op.Outcome)
	case !op.Succeeded():
		return "refused by a condition, or aborted"
	case op.Writes():
		return "committed"
	}
	return "read"
}

func (t *tally) print(out io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(out, "%9d  %s\n", t.counts[name], name)
	}
}
