package history

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/revision"
	"github.com/appstate-dev/appstate/internal/state"
)

type values = map[string]revision.Value

// shop returns a store whose live state is the last of some revisions, and its history.
func shop(t *testing.T, spec v1alpha1.AppStateSpec, revisions ...values) (*store.Store, *History) {
	st, h := storetest.New(t, storetest.WithSpec(spec)), &History{Log: &revision.Log{}, AppState: &v1alpha1.AppState{Spec: spec}}
	for _, v := range revisions {
		h.Append(revision.State{Selection: revision.Selection{Patterns: []string{"*", "*/*"}}, Values: v})
	}
	for key, value := range revisions[len(revisions)-1] {
		if !value.Default {
			put(t, st, key, value.Data)
		}
	}
	return st, h
}

func put(t *testing.T, st *store.Store, key, value string) {
	_, err := st.Put(t.Context(), key, []byte(value))
	require.NoError(t, err)
}

func TestARollbackThatRacesAnotherWriteOverwritesNothing(t *testing.T) {
	for name, write := range map[string][2]string{
		"of a key that it restores": {"changed", "newer"}, "of the same value again": {"changed", "bad"},
		"of a key that it deletes": {"created", "newer"}, "of a key that it creates": {"deleted", "newer"},
		"of a key that was as in the revision": {"same", "newer"}, "of a new key": {"new", "newer"},
	} {
		for _, to := range []int64{0, 1} {
			st, h := shop(t, v1alpha1.AppStateSpec{},
				values{"changed": {Data: "good"}, "deleted": {Data: "x"}, "same": {Data: "x"}},
				values{"changed": {Data: "bad"}, "created": {Data: "x"}, "same": {Data: "x"}})
			plan, err := h.Plan(keysOf(st), to, nil)
			require.NoError(t, err)
			put(t, st, write[0], write[1])
			before := st.Snapshot().List("")
			assert.ErrorAs(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, plan.Apply), new(ChangedError), name)
			assert.Equal(t, before, st.Snapshot().List(""), name)
		}
	}
}

func TestARollbackOfNamedKeysIgnoresTheOthersAndReservedOnes(t *testing.T) {
	st, h := shop(t, v1alpha1.AppStateSpec{}, values{"mode": {Data: "good"}}, values{"mode": {Data: "bad"}}, values{"mode": {Data: "bad"}, "busy": {Data: "1"}})
	put(t, st, "busy", "2")
	put(t, st, ".appstate/pointer", "x")
	_, err := h.Plan(keysOf(st), 0, nil)
	require.ErrorAs(t, err, new(ChangedError))
	_, err = h.Plan(keysOf(st), 1, []string{".appstate/pointer"})
	require.ErrorAs(t, err, new(NotRecordedError))

	plan, err := h.Plan(keysOf(st), 0, []string{"mode"})
	require.NoError(t, err)
	put(t, st, "busy", "3")
	require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, plan.Apply))
	assert.Equal(t, values{"mode": {Data: "good"}, "busy": {Data: "3"}}, h.Present(keysOf(st)).Values)

	plan, err = h.Plan(keysOf(st), 1, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{`no revision has the value that this replaces in "busy"`}, plan.Warnings)
	require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, plan.Apply))
	assert.Len(t, st.Snapshot().List(v1alpha1.ReservedPrefix), 1)
}

func TestARollbackWorksWithTodaysDefaults(t *testing.T) {
	st, h := shop(t, v1alpha1.AppStateSpec{Defaults: map[string]string{"same": "d", "changed": "new", "added": "d"}},
		values{"same": {Data: "d", Default: true}, "changed": {Data: "old", Default: true}, "removed": {Data: "old", Default: true}},
		values{"same": {Data: "bad"}, "changed": {Data: "new", Default: true}, "added": {Data: "bad"}})
	plan, err := h.Plan(keysOf(st), 0, nil)
	require.NoError(t, err)
	require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, plan.Apply))
	assert.Equal(t, values{"same": {Data: "d", Default: true}, "changed": {Data: "old"}, "removed": {Data: "old"}, "added": {Data: "d", Default: true}},
		h.Present(keysOf(st)).Values)
	assert.Len(t, plan.Warnings, 3)

	plan, err = h.Plan(keysOf(st), 1, nil)
	require.NoError(t, err)
	assert.Empty(t, plan.Changes)
}

func TestARollbackLeavesAKeyThatTheRevisionDidNotCover(t *testing.T) {
	st, h := shop(t, v1alpha1.AppStateSpec{}, values{"mode": {Data: "bad"}, "later": {Data: "x"}})
	h.Log = &revision.Log{}
	h.Append(revision.State{Selection: revision.Selection{Patterns: []string{"mode"}}, Values: values{"mode": {Data: "good"}}})
	h.Append(revision.State{Selection: revision.Selection{Patterns: []string{"*"}}, Values: values{"mode": {Data: "bad"}, "later": {Data: "x"}}})
	plan, err := h.Plan(keysOf(st), 1, nil)
	require.NoError(t, err)
	require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, plan.Apply))
	assert.Equal(t, values{"mode": {Data: "good"}, "later": {Data: "x"}}, h.Present(keysOf(st)).Values)
}

func TestARollbackIsRefusedWholeIfAValueWasNotKept(t *testing.T) {
	st, h := shop(t, v1alpha1.AppStateSpec{}, values{"large": {Data: strings.Repeat("x", 3<<20)}, "mode": {Data: "good"}}, values{"mode": {Data: "bad"}})
	_, err := h.Plan(keysOf(st), 1, nil)
	assert.ErrorContains(t, err, `"large" was too large to keep`)
	_, err = h.Plan(keysOf(st), 1, []string{"mode"})
	assert.NoError(t, err)
}

func TestADiffShowsEveryDifference(t *testing.T) {
	text := func(data string) *revision.Value { return &revision.Value{Data: data} }
	for want, change := range map[string]Change{
		"revision 1|live|@@ -1 +1 @@|-a|+b":                             {From: text("a"), To: text("b")},
		`revision 1|live|@@ -1 +1 @@|-a|+a|\ No newline at end of file`: {From: text("a\n"), To: text("a")},
		"revision 1|live|@@ -1,2 +1,2 @@| a|-b|+b\r":                    {From: text("a\nb\n"), To: text("a\nb\r\n")},
		"revision 1, absent|live, empty":                                {To: text("")},
		"revision 1, default|live":                                      {From: &revision.Value{Data: "a", Default: true}, To: text("a")},
		"revision 1, 1 bytes, binary|live, 2 bytes, binary":             {From: text("\xff"), To: text("a\x00")},
		"revision 1, 9 bytes, not kept|live":                            {From: &revision.Value{Omitted: revision.Summary{Bytes: 9}}, To: text("a")},
	} {
		header, hunks := Comparison{From: 1, To: Live}.Diff(change)
		got := strings.Join(append(header, hunks...), "|")
		assert.Equal(t, want, strings.NewReplacer("--- \t", "", "+++ \t", "").Replace(got))
	}
}

func TestARollbackLeavesKeysThatExpireUnlessOneReplacedARecordedValue(t *testing.T) {
	st, h := shop(t, v1alpha1.AppStateSpec{}, values{"mode": {Data: "good"}, "flag": {Data: "off"}}, values{"mode": {Data: "bad"}})
	for _, key := range []string{"code", "flag"} {
		_, err := st.Put(t.Context(), key, []byte("for now"), store.TTL(time.Hour))
		require.NoError(t, err)
	}
	code, err := st.Get(t.Context(), "code")
	require.NoError(t, err)
	plan, err := h.Plan(keysOf(st), 0, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{`no revision has the value that this replaces in "flag"`}, plan.Warnings)
	require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, plan.Apply))
	assert.Equal(t, values{"mode": {Data: "good"}, "flag": {Data: "off"}}, h.Present(keysOf(st)).Values)
	assert.Equal(t, []store.Entry{code}, st.Snapshot().List("code"))
}

func keysOf(st *store.Store) *state.Keys { return &engine.Of(st).Snapshot().Object().Keys }
