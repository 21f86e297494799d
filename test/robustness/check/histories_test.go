package check

import (
	"maps"
	"strconv"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

var (
	keyA       = history.Key(0, history.A)
	keyCounter = history.Key(0, history.Counter)
)

// The operations of sound, by index.
const (
	put = iota
	increment
	read
	refused
	deposed
)

// sound returns a history that passes every check, for a test to spoil. w0 leads
// term 1 and writes twice. Then w1 leads term 2, and w0's next write is refused.
func sound() *history.History {
	first, second := defaults(), defaults()
	first[keyA], second[keyA], second[keyCounter] = "x", "x", "1"
	signed := func(data map[string]string, journal string) map[string]string {
		data = maps.Clone(data)
		data[history.JournalKey] = journal
		return data
	}
	count := []history.Step{{Action: history.Increment, Slot: history.Counter}}
	return &history.History{
		Operations: []history.Operation{
			put: {
				ID: "put", Call: 10, Return: 20, Signed: true, Runs: 1, Outcome: history.Answered,
				Steps:   []history.Step{{Action: history.Put, Slot: history.A, Value: "x"}},
				Results: []history.Result{{Value: "x", Version: "v1"}},
			},
			increment: {
				ID: "increment", Call: 30, Return: 40, Term: 1, Signed: true, Runs: 2, Outcome: history.Answered,
				Steps: count, Results: []history.Result{{Value: "1", Version: "v2"}},
			},
			read: {
				ID: "read", Call: 50, Return: 60, Outcome: history.Answered,
				Steps:   []history.Step{{Action: history.Get, Slot: history.A}, {Action: history.Get, Slot: history.Counter}},
				Results: []history.Result{{Value: "x", Version: "v1"}, {Value: "1", Version: "v2"}},
			},
			refused: {
				ID: "refused", Call: 70, Return: 80, Signed: true, Runs: 1, Outcome: history.Answered,
				Steps:   []history.Step{count[0], {Action: history.Create, Slot: history.A, Value: "y"}},
				Results: []history.Result{{Value: "2"}, {Refusal: history.Exists}},
			},
			deposed: {ID: "deposed", Call: 110, Return: 120, Term: 1, Signed: true, Outcome: history.Failed, Deposed: true, Steps: count},
		},
		Tenures: []history.Tenure{{Client: "w1", Term: 2, At: 100}, {Client: "w0", Term: 1, At: 5}, {Client: "w0", Term: 1, At: 90}},
		Revisions: []history.Revision{
			{Number: 1, Term: 1, Holder: "w0", Data: defaults()},
			{Number: 2, Term: 1, Holder: "w0", Data: signed(first, "put#1")},
			{Number: 3, Term: 1, Holder: "w0", Data: signed(second, "put#1 increment#2")},
			{Number: 4, Term: 2, Holder: "w1", Data: signed(second, "put#1 increment#2")},
		},
		Watches: []history.Watch{{Client: "w0", Steps: [][]history.Event{
			created(defaults()), {{Key: keyA, New: "x", Version: "v1"}}, {{Key: keyCounter, New: "1", Version: "v2"}},
		}}},
		Projections: []map[string]string{defaults(), first, second},
		Checkpoints: []history.Checkpoint{
			{Client: "w0", ID: 1, Added: true, Interval: history.Interval{From: 10, Until: 20}},
			{Client: "w0", ID: 2, Added: true, Interval: history.Interval{From: 30, Until: 40}},
			{Client: "w1", ID: 2, Interval: history.Interval{From: 100, Until: 110}},
		},
	}
}

func defaults() map[string]string {
	data := map[string]string{}
	for group := range history.Groups {
		if history.HasDefault(group) {
			data[history.Key(group, history.B)] = history.Default
		}
	}
	return data
}

func created(data map[string]string) (events []history.Event) {
	for key, value := range data {
		events = append(events, history.Event{Key: key, New: value})
	}
	return events
}

// commit adds a revision that changes these keys.
func commit(h *history.History, changes map[string]string) {
	next := h.Revisions[len(h.Revisions)-1]
	next.Number, next.Data = next.Number+1, maps.Clone(next.Data)
	maps.Copy(next.Data, changes)
	h.Revisions = append(h.Revisions, next)
}

// recreate deletes the AppState and creates it again, after all else.
func recreate(h *history.History) {
	h.Recreation, h.Watches = &history.Interval{From: 200, Until: 210}, nil
	data := defaults()
	for group := range history.Groups {
		data[history.Key(group, history.Counter)] = strconv.Itoa(history.Recreated)
	}
	h.Revisions = append(h.Revisions, history.Revision{Number: 5, Deleted: true}, history.Revision{Number: 6, Data: data})
	h.Projections = append(h.Projections, data)
}

// readLate adds a read after all else.
func readLate(h *history.History, group int, slot history.Slot, value string) {
	h.Operations = append(h.Operations, history.Operation{
		Group: group, Call: 300, Return: 310, Outcome: history.Answered,
		Steps: []history.Step{{Action: history.Get, Slot: slot}}, Results: []history.Result{{Value: value}},
	})
}

// countAgain adds a revision in which one more increment has left its receipt.
func countAgain(h *history.History, receipt string) {
	commit(h, map[string]string{keyCounter: "2", history.JournalKey: history.Sign(lastState(h)[history.JournalKey], receipt)})
}
