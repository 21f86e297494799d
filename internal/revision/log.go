package revision

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// What one revision keeps of its values. Larger ones are omitted.
const (
	maxPlainBytes = 2 << 20
	// MaxCompressedBytes lets a log hold two revisions that have no value in common.
	MaxCompressedBytes = 384 << 10
	// smallValue is the length up to which a value is not worth compressing to learn its cost.
	smallValue = 1 << 10
)

// Log is the revisions of one AppState, oldest first.
type Log struct {
	// UID and Generation are those of the AppState that the newest revision was read from.
	UID        types.UID  `json:"uid"`
	Generation int64      `json:"generation"`
	Revisions  []Revision `json:"revisions"`
}

// Revision is one recorded state.
type Revision struct {
	// Number is one more than that of the revision before.
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	// Writers has everyone who may have made the change, as far as that is known.
	Writers []string `json:"writers,omitempty"`
	Selection
	// Changed has the keys that differ from the revision before, in order. It is empty
	// in the first revision, and in one that only has another selection.
	Changed []string `json:"changed,omitempty"`
	// Edits turn the values of the revision before into this one's, and nil removes a key.
	// The log's oldest revision has all its values here.
	Edits map[string]*Value `json:"edits"`
}

// Newest returns the last revision. That of an empty log is zero.
func (l *Log) Newest() Revision {
	if len(l.Revisions) == 0 {
		return Revision{}
	}
	return l.Revisions[len(l.Revisions)-1]
}

// State returns that of the revision with a number, and reports whether the log has it.
func (l *Log) State(number int64) (State, bool) {
	values := map[string]Value{}
	for _, r := range l.Revisions {
		for key, value := range r.Edits {
			if value == nil {
				delete(values, key)
			} else {
				values[key] = *value
			}
		}
		if r.Number == number {
			return State{Selection: r.Selection, Values: values}, true
		}
	}
	return State{}, false
}

// Latest returns the state of the newest revision. That of an empty log covers no key.
func (l *Log) Latest() State {
	state, _ := l.State(l.Newest().Number)
	return state
}

// Append adds a revision and returns it, for the caller to say who wrote and when. It
// returns nil if the newest revision has this state already.
func (l *Log) Append(state State) *Revision {
	latest := l.Latest()
	changed := latest.Changed(state)
	if len(changed) == 0 && latest.equal(state.Selection) {
		return nil
	}
	edits := map[string]*Value{}
	for key := range latest.Values {
		if _, found := state.Values[key]; !found {
			edits[key] = nil
		}
	}
	for key, value := range fit(state.Values, latest.Values) {
		if before, found := latest.Values[key]; !found || value != before {
			edits[key] = &value
		}
	}
	l.Revisions = append(l.Revisions, Revision{Number: l.Newest().Number + 1, Selection: state.Selection, Changed: changed, Edits: edits})
	return &l.Revisions[len(l.Revisions)-1]
}

// fit omits the values for which a revision has no room. Those that the last revision
// kept come first, so that no new value displaces them, and then the smallest.
func fit(values, last map[string]Value) map[string]Value {
	rank := func(key string) int {
		if values[key] == last[key] {
			return -1
		}
		return values[key].Size()
	}
	keys := slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	fitted, plain, compressed := make(map[string]Value, len(values)), 0, 0
	for _, key := range keys {
		value := values[key]
		cost := len(value.Data)
		if cost > smallValue && plain+cost <= maxPlainBytes {
			cost = len(compress([]byte(value.Data)))
		}
		if plain+len(value.Data) > maxPlainBytes || compressed+cost > MaxCompressedBytes {
			value, cost = value.omit(), 0
		}
		fitted[key], plain, compressed = value, plain+len(value.Data), compressed+cost
	}
	return fitted
}

// last returns a log with only the newest revisions, and at least one.
func (l *Log) last(count int) *Log {
	if count = max(count, 1); count >= len(l.Revisions) {
		return l
	}
	short := *l
	short.Revisions = slices.Clone(l.Revisions[len(l.Revisions)-count:])
	oldest := &short.Revisions[0]
	state, _ := l.State(oldest.Number)
	oldest.Edits = map[string]*Value{}
	for key, value := range state.Values {
		oldest.Edits[key] = &value
	}
	return &short
}
