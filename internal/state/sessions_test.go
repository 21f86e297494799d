package state_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

func sessionID(n int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", n) }

func emptyDraft(t *testing.T) *state.Draft {
	object, err := state.Decode(`{"metadata":{"uid":"u","resourceVersion":"1","generation":1}}`)
	require.NoError(t, err)
	return object.Edit(state.TxInfoAt(time.Now()))
}

func TestStoredSessionsOpenWholeAndGoOn(t *testing.T) {
	text, err := os.ReadFile("testdata/sessions-1/appstate.json")
	require.NoError(t, err)
	object, err := state.Decode(string(text))
	require.NoError(t, err)
	a, b, c, gone := sessionID(1), sessionID(2), sessionID(3), sessionID(4)
	s := object.Sessions
	assert.Equal(t, []locks.Session{
		{ID: a, Identity: "shop-0", Millis: 15000}, {ID: b, Identity: "shop-1", Millis: 15000},
		{ID: c, Identity: "backup", Millis: 20000, Passive: true, Consul: &locks.ConsulSession{Created: 7, DeleteKeys: true, LockDelayMillis: 15000, Details: "10s"}},
	}, s.Open)
	assert.Equal(t, []locks.Lock{{
		Name: "reindex", Shape: locks.Shape{Slots: 1},
		Holders: []locks.Grant{{Request: locks.Request{Session: a, Number: 1}, Token: 39, Broken: true}},
		Waiters: []locks.Request{{Session: b, Number: 1}},
	}, {
		Name: "shards", Shape: locks.Shape{Slots: 2, Partitioned: true},
		Holders: []locks.Grant{
			{Request: locks.Request{Session: a, Number: 2}, Token: 40},
			{Request: locks.Request{Session: a, Number: 2}, Token: 41, Partition: 1, Recalled: true},
		},
		Waiters: []locks.Request{{Session: a, Number: 2}, {Session: b, Number: 2}},
	}}, s.Locks)
	assert.Equal(t, []locks.Member{{Group: "workers", Session: a, Value: []byte("10.0.0.7:8080")}}, s.Members)
	assert.Equal(t, []locks.LockDelay{{Session: gone, Millis: 15000, Keys: []string{"service/leader"}}}, s.Delays)
	assert.EqualValues(t, 9, s.Index)
	_, found := s.GrantOf(format.Fence{Term: 40, Nonce: "session." + a})
	assert.True(t, found)

	d := object.Edit(state.TxInfoAt(time.Now()))
	require.NoError(t, d.EditSessions(locks.Leave("none", a)))
	assert.Equal(t, s.String(), d.Sessions.String(), "it is written as it was read")
	apply(t, d, &state.EndSession{ID: a})
	assert.Equal(t, []locks.Grant{{Request: locks.Request{Session: b, Number: 1}, Token: 42}}, d.Sessions.Lock("reindex").Holders)
	assert.Len(t, d.Sessions.Lock("shards").GrantsTo(locks.Request{Session: b, Number: 2}), 2)
	assert.Empty(t, d.Sessions.Members)
}

func TestLockDelaysOfVeryManyKeysBecomeOneForAll(t *testing.T) {
	d := emptyDraft(t)
	apply(t, d, &state.OpenSession{Session: locks.Session{ID: sessionID(0), Consul: &locks.ConsulSession{LockDelayMillis: 1000}}})
	for i := range 100 {
		d.Set(fmt.Sprint(strings.Repeat("k", 500), i), "", format.Attributes{Holder: sessionID(0)})
	}
	apply(t, d, &state.EndSession{ID: sessionID(0)})
	assert.Less(t, len(d.Sessions.String()), 200)
	assert.True(t, d.Sessions.Delays[0].Covers("any"))
}

func TestASessionWithALockDelayCanEndInAFullAppState(t *testing.T) {
	d := emptyDraft(t)
	apply(t, d, &state.OpenSession{Session: locks.Session{ID: sessionID(0), Consul: &locks.ConsulSession{LockDelayMillis: 1000}}})
	for i := range 10 {
		d.Set(fmt.Sprint(strings.Repeat("k", 200), i), "", format.Attributes{Holder: sessionID(0)})
	}
	d.Set("filler", strings.Repeat("x", 3<<19), format.Attributes{})
	d = d.Finish().Edit(state.TxInfoAt(time.Now()))
	apply(t, d, &state.EndSession{ID: sessionID(0)})
	assert.NoError(t, d.CheckLimits())
	assert.True(t, d.Sessions.Delays[0].Covers(strings.Repeat("k", 200)+"0"))
}

func apply(t *testing.T, d *state.Draft, op state.Operation) {
	t.Helper()
	_, err := op.Apply(d)
	require.NoError(t, err)
}
