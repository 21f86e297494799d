package state_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

var (
	someKeys     = []string{"a", "b", "d/1", "d/2", "p/1", "p/2", "p/3"}
	somePrefixes = []string{"d/", "p/", "p/1"}
	noon         = time.Unix(1_800_000_000, 0)
)

func pick(random *rand.Rand, from []string) string { return from[random.IntN(len(from))] }

// randomFunction returns a function whose next step depends on all that it has seen, and which
// ends by telling that. It is the same for one seed.
func randomFunction(seed uint64, seen *string) func(*state.Tx) error {
	return func(tx *state.Tx) error {
		var log strings.Builder
		show := func(r *format.Record) {
			if r != nil {
				fmt.Fprint(&log, r.Key, r.Value, tx.Version(r), r.IsDefault(), r.Expires)
			}
		}
		for step := range 1 + seed%4 {
			random := rand.New(rand.NewPCG(seed+step, uint64(log.Len())))
			key, ttl, session := pick(random, someKeys), time.Duration(11+random.IntN(20))*time.Second, sessionID(random.IntN(2))
			value := []byte(fmt.Sprint(random.IntN(12)))
			var err error
			switch random.IntN(10) {
			case 0:
				r, _ := tx.Get(key)
				show(r)
			case 1:
				for r := range tx.List(pick(random, somePrefixes)) {
					show(r)
				}
			case 2:
				err = tx.Put(key, value, state.Condition{Absent: true}, state.Lifetime{})
			case 3:
				err = tx.Put(key, value, state.Condition{}, state.Lifetime{TTL: &ttl})
			case 4:
				err = tx.Put(key, value, state.Condition{}, state.Lifetime{Session: &session})
			case 5:
				err = tx.Delete(key, state.Condition{})
			case 6:
				fmt.Fprint(&log, tx.DeletePrefix(pick(random, somePrefixes)))
			case 7:
				var sum int64
				sum, err = tx.Increment(key, 1, &ttl)
				fmt.Fprint(&log, sum)
			default:
				err = tx.Put(key, value, state.Condition{}, state.Lifetime{})
			}
			fmt.Fprint(&log, err, ";")
		}
		*seen = log.String()
		return nil
	}
}

// disturb returns the state after one random write, of the library or of another program.
func disturb(t *testing.T, random *rand.Rand, o *state.Object) *state.Object {
	d, patch := o.Edit(state.TxInfoAt(noon.Add(-10*time.Second))), "{}"
	switch id := sessionID(random.IntN(2)); random.IntN(9) {
	case 0:
		patch = fmt.Sprintf(`{"data":{%q:%s}}`, pick(random, someKeys[:4]), pick(random, []string{`"7"`, "null"}))
	case 1:
		patch = fmt.Sprintf(`{"spec":{"defaults":{%q:%s}}}`, pick(random, someKeys), pick(random, []string{`"1"`, `"2"`, "null"}))
	case 2:
		patch = fmt.Sprintf(`{"spec":{"types":[{"key":"a","type":"Integer","maximum":%d}]}}`, random.IntN(12))
	case 3:
		apply(t, d, &state.OpenSession{Session: locks.Session{ID: id}})
	case 4:
		apply(t, d, &state.EndSession{ID: id})
	default:
		state.Attempt(d, randomFunction(random.Uint64(), new(string)))
	}
	text, err := jsonpatch.MergePatch(d.Finish().Commit(format.NewCommitID(), "").Encode(), []byte(patch))
	require.NoError(t, err)
	document, err := format.Split(string(text))
	require.NoError(t, err)
	next := o.Next(document)
	require.NoError(t, next.Damage)
	return next
}

func contentOf(d *state.Draft) (content []string) {
	o := d.Finish()
	for r := range o.Keys.List("") {
		content = append(content, fmt.Sprint(r.Key, r.Value, o.Keys.Version(r), r.Attributes))
	}
	return append(content, fmt.Sprint(o.Size(), o.Keys.Packed.Totals, d.Changed()))
}

func TestAChangeThatHoldsDoesWhatItsFunctionWouldDoOnTheLaterState(t *testing.T) {
	o, err := state.Decode(`{"metadata":{"uid":"u","resourceVersion":"1"},"extensions":{"packed":["p/"],"revisions":"u 0 0 1 1"}}`)
	require.NoError(t, err)
	random, held := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for round := range 4000 {
		var first, again string
		seed, info := random.Uint64(), state.TxInfoAt(noon)
		change := state.Attempt(o.Edit(info), randomFunction(seed, &first))
		o = disturb(t, random, o)
		later := o.Hiding(noon.Add(time.Duration(random.IntN(2)*random.IntN(10)) * time.Second))

		applied, redone := later.Edit(info), later.Edit(info)
		holds := change.Holds(applied)
		if held[holds]++; holds {
			change.ApplyTo(applied)
			state.Attempt(redone, randomFunction(seed, &again))
			require.Equal(t, first, again, "round %d", round)
			require.Equal(t, contentOf(redone), contentOf(applied), "round %d", round)
		}
	}
	assert.Greater(t, held[true], 2000, "writes of other keys leave a change as it is")
	assert.Greater(t, held[false], 400)
}

func TestATTLCountsFromWhenTheChangeIsAppliedUnlessTheFunctionHasSeenTheExpiry(t *testing.T) {
	for readsBack, from := range map[bool]time.Time{false: noon.Add(time.Hour), true: noon} {
		d, info := emptyDraft(t), state.TxInfoAt(noon)
		change := state.Attempt(d.Base.Edit(info), func(tx *state.Tx) error {
			err := tx.Put("k", nil, state.Condition{}, state.Lifetime{TTL: new(time.Second)})
			if readsBack {
				_, err = tx.Get("k")
			}
			return err
		})
		info.TTLFrom = noon.Add(time.Hour)
		later := d.Base.Edit(info)
		require.True(t, change.Holds(later))
		change.ApplyTo(later)
		assert.Equal(t, from.Add(time.Second).UnixMilli()+1, later.Keys.Get("k").Expires)
	}
}
