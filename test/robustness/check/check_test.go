package check

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

type spoiled = *history.History

func TestBadHistoriesFail(t *testing.T) {
	const illegal = "not linearizable"
	for name, c := range map[string]struct {
		check Check
		want  string
		spoil func(h spoiled)
	}{
		"a stale read": {Linearizable, illegal, func(h spoiled) { h.Operations[read].Results[1] = history.Result{} }},
		"a read from the future": {Linearizable, illegal, func(h spoiled) {
			h.Operations[read].Call, h.Operations[read].Return = 21, 29
		}},
		"a read that sees a later write without an earlier one": {Linearizable, illegal, func(h spoiled) {
			h.Operations[read].Call, h.Operations[read].Results[0] = 0, history.Result{}
		}},
		"a read of a write that was refused": {Linearizable, illegal, func(h spoiled) {
			h.Operations[read].Return, h.Operations[read].Results[1] = 90, history.Result{Value: "2"}
		}},
		"a refusal without cause":                {Linearizable, illegal, func(h spoiled) { h.Operations[refused].Steps[1].Slot = history.B }},
		"a put on a version that is not current": {Linearizable, illegal, func(h spoiled) { h.Operations[put].Steps[0].If = "old" }},
		"a delete of an absent key that succeeds": {Linearizable, illegal, func(h spoiled) {
			h.Operations[read].Steps[0], h.Operations[read].Results[0] = history.Step{Action: history.Delete, Slot: history.B}, history.Result{}
		}},
		"a lost update": {Linearizable, illegal, func(h spoiled) {
			h.Operations = append(h.Operations, h.Operations[increment])
		}},
		"a value that no one wrote, after the last read": {Linearizable, illegal, func(h spoiled) { commit(h, map[string]string{keyA: "z"}) }},
		"an unknown write that takes effect twice": {Linearizable, illegal, func(h spoiled) {
			h.Operations[deposed].Outcome, h.Operations[deposed].Signed = history.Unknown, false
			commit(h, map[string]string{keyCounter: "3"})
		}},

		"a default that is missed":         {Linearizable, illegal, func(h spoiled) { readLate(h, 3, history.B, "") }},
		"a value from before the deletion": {Linearizable, illegal, func(h spoiled) { recreate(h); readLate(h, 0, history.A, "x") }},

		"a write applied twice": {ExactlyOnce, "applied twice", func(h spoiled) { countAgain(h, "increment#3") }},
		"an unknown write applied twice": {ExactlyOnce, "applied twice", func(h spoiled) {
			h.Operations[increment].Outcome = history.Unknown
			countAgain(h, "increment#3")
		}},
		"a failed write that was applied":        {ExactlyOnce, "reported as not committed", func(h spoiled) { countAgain(h, "deposed#1") }},
		"a refused write that was applied":       {ExactlyOnce, "reported as not committed", func(h spoiled) { countAgain(h, "refused#1") }},
		"an acknowledged write never made":       {ExactlyOnce, "never stored", func(h spoiled) { h.Revisions = h.Revisions[:2] }},
		"results from a run that was not stored": {ExactlyOnce, "the wrong run", func(h spoiled) { h.Operations[increment].Runs = 3 }},
		"a commit on an old state":               {ExactlyOnce, "and then lost", func(h spoiled) { commit(h, h.Revisions[1].Data) }},

		"a write in a successor's term": {Fenced, "written after its term", func(h spoiled) {
			h.Operations[deposed].Outcome = history.Unknown
			countAgain(h, "deposed#1")
		}},
		"a write after a release": {Fenced, "written after its term", func(h spoiled) { h.Revisions[2].Holder = "" }},
		"a fenced read in a successor's term": {Fenced, "answered after its term", func(h spoiled) {
			h.Operations[read].Term, h.Operations[read].Call, h.Operations[read].Return = 1, 101, 102
		}},
		"a leader who is refused": {Fenced, "refused during its term", func(h spoiled) {
			h.Operations[deposed].Call, h.Operations[deposed].Return = 81, 82
		}},
		"a leader who outlasts its term": {OneLeader, "two leaders", func(h spoiled) { h.Tenures[2].At = 101 }},
		"two leaders of one term":        {OneLeader, "two leaders", func(h spoiled) { h.Tenures[0].Term = 1 }},

		"clients that disagree on a version": {Versions, "two versions", func(h spoiled) { h.Watches[0].Steps[1][0].Version = "v9" }},
		"a version that comes back":          {Versions, "one version for two writes", func(h spoiled) { h.Operations[read].Results[0].Value = "y" }},

		"a watch out of order": {Watches, "never stored", func(h spoiled) {
			steps := h.Watches[0].Steps
			steps[1], steps[2] = steps[2], steps[1]
		}},
		"a watch that goes back": {Watches, "went backwards", func(h spoiled) {
			h.Watches[0].Steps = append(h.Watches[0].Steps, []history.Event{{Key: keyCounter, Old: "1"}})
		}},
		"a watch that repeats an event": {Watches, "skipped or repeated", func(h spoiled) {
			h.Watches[0].Steps = append(h.Watches[0].Steps, h.Watches[0].Steps[2])
		}},
		"a watch that stops early":     {Watches, "never reached", func(h spoiled) { h.Watches[0].Steps = h.Watches[0].Steps[:2] }},
		"a watch that never starts":    {Watches, "never reached", func(h spoiled) { h.Watches[0].Steps = nil }},
		"a ConfigMap that is reset":    {Projected, "went backwards", func(h spoiled) { h.Projections = append(h.Projections, h.Projections[0], h.Projections[2]) }},
		"a ConfigMap that is blanked":  {Projected, "never stored", func(h spoiled) { h.Projections = append(h.Projections, nil, h.Projections[2]) }},
		"a ConfigMap of mixed states":  {Projected, "never stored", func(h spoiled) { h.Projections[1] = map[string]string{keyCounter: "1"} }},
		"a ConfigMap that stays stale": {Projected, "never reached", func(h spoiled) { h.Projections = h.Projections[:2] }},
		"no ConfigMap":                 {Projected, "never reached", func(h spoiled) { h.Projections = nil }},

		"a successor that restores an older checkpoint": {Checkpoints, "older checkpoint", func(h spoiled) { h.Checkpoints[2].ID = 1 }},
		"an id that is used twice":                      {Checkpoints, "one id", func(h spoiled) { h.Checkpoints[2].Added = true }},

		"an AppState that is missed while it exists": {Errors, "unexpected error", func(h spoiled) {
			recreate(h)
			h.Operations[deposed].Unexpected, h.Operations[deposed].NoAppState = true, true
		}},
		"a fault that reaches the caller": {Errors, "unexpected error", func(h spoiled) { h.Operations[deposed].Unexpected = true }},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			c.spoil(h)
			require.ErrorContains(t, c.check(h), c.want)
			require.ErrorContains(t, All(h), c.want)
		})
	}
}

func TestSoundHistoriesPass(t *testing.T) {
	unknown := func(h spoiled, signed bool) {
		op := &h.Operations[deposed]
		op.Outcome, op.Term, op.Signed, op.Call, op.Return = history.Unknown, 0, signed, 1, 2
	}
	landLate := func(h spoiled) {
		countAgain(h, "deposed#1")
		h.Watches[0].Steps = append(h.Watches[0].Steps, []history.Event{{Key: keyCounter, Old: "1", New: "2"}})
		h.Projections = append(h.Projections, storedStates(h)[len(h.Revisions)-1])
	}
	for name, vary := range map[string]func(h spoiled){
		"as it is": func(spoiled) {},
		"a read that overlaps a write and misses it": func(h spoiled) {
			h.Operations[read].Call, h.Operations[read].Results[1] = 35, history.Result{}
		},
		"an unknown write that never lands":             func(h spoiled) { unknown(h, false) },
		"an unknown signed write that never lands":      func(h spoiled) { unknown(h, true) },
		"an unknown write that lands long after":        func(h spoiled) { unknown(h, false); landLate(h) },
		"an unknown signed write that lands long after": func(h spoiled) { unknown(h, true); landLate(h) },
		"a default that is read":                        func(h spoiled) { readLate(h, 3, history.B, history.Default) },
		"a killed client's transaction that deletes and then writes": func(h spoiled) {
			unknown(h, true)
			h.Operations[deposed].Steps = []history.Step{
				{Action: history.Delete, Slot: history.A},
				{Action: history.Put, Slot: history.A, Value: "x"},
				{Action: history.Increment, Slot: history.Counter},
			}
			landLate(h)
		},
		"an AppState that is created again": func(h spoiled) {
			recreate(h)
			readLate(h, 0, history.A, "")
			op := &h.Operations[deposed]
			op.Return, op.Unexpected, op.NoAppState = 205, true, true
		},
		"a watch that merges steps": func(h spoiled) {
			steps := h.Watches[0].Steps
			h.Watches[0].Steps = [][]history.Event{slices.Concat(steps...)}
		},
		"a killed watch that stops early": func(h spoiled) { h.Watches[0].Steps, h.Watches[0].Killed = h.Watches[0].Steps[:2], true },
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			vary(h)
			require.NoError(t, All(h))
		})
	}
}

func TestASearchThatTimesOutFails(t *testing.T) {
	// No order explains the read, but there are 2^64 sets of puts to try first.
	h := sound()
	for i := range 64 {
		h.Operations = append(h.Operations, history.Operation{
			Outcome: history.Unknown, Steps: []history.Step{{Action: history.Put, Slot: history.B, Value: fmt.Sprint(i)}},
		})
	}
	h.Operations[read].Results[0].Value = "never written"
	require.ErrorIs(t, linearizable(h, 10*time.Millisecond), ErrUndecided)
}

func TestASavedHistoryFailsAgainAndIsDrawn(t *testing.T) {
	h, dir := sound(), t.TempDir()
	h.Seed, h.Operations[read].Results[0].Value = 7, "never written"
	require.NoError(t, h.Save(filepath.Join(dir, "history.json.gz")))
	loaded, err := history.Load(filepath.Join(dir, "history.json.gz"))
	require.NoError(t, err)
	require.Equal(t, h, loaded)
	require.ErrorIs(t, All(loaded), ErrNotLinearizable)

	require.NoError(t, Draw(loaded, filepath.Join(dir, "history.html")))
	page, err := os.ReadFile(filepath.Join(dir, "history.html"))
	require.NoError(t, err)
	require.Contains(t, string(page), "never written")
}
