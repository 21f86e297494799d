package locks_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/locks"
)

func sessionID(n int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", n) }

// table follows transitions.
type table struct {
	Sessions locks.Sessions
	token    int64
}

func (t *table) try(transition locks.Transition) error {
	result, err := t.Sessions.After(transition, t.token)
	t.Sessions, t.token = result.Sessions, max(t.token, result.LastToken)
	return err
}

func withSessions(t *testing.T, n int) *table {
	d := &table{}
	for i := range n {
		require.NoError(t, d.try(locks.Open(locks.Session{ID: sessionID(i), Millis: 15000}, 0)))
	}
	return d
}

func TestDamagedSessionsAreRefusedWithTheCause(t *testing.T) {
	open := `"open":[{"id":"` + sessionID(1) + `"}]`
	for text, cause := range map[string]string{
		`{`:                           "unexpected end",
		`{"open":[{"id":"a),b"}]}`:    "no UUID",
		`{"members":[{"group":"g"}]}`: "has no session",
		`{"locks":[{"name":"a"}]}`:    "has 0 slots",
		`{"locks":[{"name":"a","slots":1,"waiters":[{"session":"x"}]}]}`:              "without a session",
		`{` + open + `,"locks":[{"name":"a","slots":1,"holders":[{"partition":1}]}]}`: "out of range",
	} {
		_, err := locks.Parse(text)
		assert.ErrorContains(t, err, cause)
	}
}

func TestRandomTransitionsKeepEveryLockSoundAndEarlierStatesUnchanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shapes := map[string]locks.Shape{"lock": {Slots: 1}, "slots": {Slots: 3}, "shards": {Slots: 7, Partitioned: true}}
	names := []string{"lock", "slots", "shards"}
	d, opened := withSessions(t, 5), 5
	for step := range 2000 {
		before, name := d.Sessions, names[random.IntN(len(names))]
		lock, session := before.Lock(name), before.Open[random.IntN(len(before.Open))].ID
		switch queue, choice := lock.Queue(), random.IntN(10); {
		case choice < 3 || len(lock.Holders) == 0:
			require.NoError(t, d.try(locks.Acquire(name, shapes[name], locks.Request{Session: session, Number: int64(step)})))
		case choice < 5:
			require.NoError(t, d.try(locks.Withdraw(name, queue[random.IntN(len(queue))])))
		case choice < 8:
			require.NoError(t, d.try(locks.Release(name, lock.Holders[random.IntN(len(lock.Holders))])))
		case choice < 9:
			require.NoError(t, d.try(locks.Break(name)))
		default:
			require.NoError(t, d.try(locks.End(session, nil, 0)))
			require.NoError(t, d.try(locks.Open(locks.Session{ID: sessionID(opened)}, 0)))
			opened++
		}

		reread, err := locks.Parse(before.String())
		require.NoError(t, err)
		again, err := json.Marshal(before)
		require.NoError(t, err)
		require.Equal(t, reread.String(), string(again), "the earlier state has changed")
		tokens := map[int64]bool{}
		for _, lock := range d.Sessions.Locks {
			require.LessOrEqual(t, len(lock.Holders), lock.Slots)
			require.True(t, len(lock.Waiters) == 0 || len(lock.Holders) == lock.Slots, "a slot is free while someone waits")
			partitions := map[int]bool{}
			for _, grant := range lock.Holders {
				require.False(t, tokens[grant.Token] || lock.Partitioned && partitions[grant.Partition])
				tokens[grant.Token], partitions[grant.Partition] = true, true
			}
		}
	}
}

func TestAWorkerThatComesOrGoesMovesOnlyItsOwnShare(t *testing.T) {
	for _, n := range []int{1, 5, 12, 100} {
		const most = 9
		d, shape := withSessions(t, most), locks.Shape{Slots: n, Partitioned: true}
		worker := func(i int) locks.Request { return locks.Request{Session: sessionID(i), Number: 1} }
		// settle releases what is recalled, and returns how many grants have been made since first.
		settle := func(first locks.Lock) (moved int) {
			for _, grant := range d.Sessions.Lock("a").Holders {
				if grant.Recalled {
					require.NoError(t, d.try(locks.Release("a", grant)))
				}
			}
			lock := d.Sessions.Lock("a")
			for _, w := range lock.Waiters {
				require.InDelta(t, float64(n)/float64(len(lock.Waiters)), len(lock.GrantsTo(w)), 0.999)
			}
			return len(slices.DeleteFunc(slices.Clone(lock.Holders), func(g locks.Grant) bool { return slices.Contains(first.Holders, g) }))
		}
		for i := range most {
			before := d.Sessions.Lock("a")
			require.NoError(t, d.try(locks.Acquire("a", shape, worker(i))))
			assert.Equal(t, n/(i+1), settle(before), "worker %d joins %d partitions", i, n)
		}
		for i := range most - 1 {
			before := d.Sessions.Lock("a")
			require.NoError(t, d.try(locks.Withdraw("a", worker(i))))
			assert.Equal(t, len(before.GrantsTo(worker(i))), settle(before), "worker %d leaves %d partitions", i, n)
		}
	}
}

func TestSessionsAreCappedButCanAlwaysEnd(t *testing.T) {
	d := withSessions(t, locks.MaxSessions)
	assert.ErrorIs(t, d.try(locks.Open(locks.Session{ID: sessionID(locks.MaxSessions)}, 0)), locks.ErrSessionsFull)

	d = withSessions(t, 2)
	var err error
	for i := 0; err == nil; i++ {
		err = d.try(locks.Join(locks.Member{Group: fmt.Sprint(i), Session: sessionID(0), Value: make([]byte, locks.MaxMemberBytes)}))
	}
	assert.ErrorIs(t, err, locks.ErrSessionsFull)
	require.NoError(t, d.try(locks.End(sessionID(0), nil, 0)))
	assert.Less(t, len(d.Sessions.String()), 100)
}
