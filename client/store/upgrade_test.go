package store_test

import (
	"context"
	"encoding/json"
	"iter"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
)

// It is not parallel, since a change of the CRD ends every watch.
func TestFieldsOfANewerCRDSurviveACommit(t *testing.T) {
	s := newShop(t)
	const schema = "/spec/versions/0/schema/openAPIV3Schema/properties"
	s.kubectl("", "patch", "crd/appstates.appstate.dev", "--type=json", "-p", `[
		{"op":"add","path":"`+schema+`/future","value":{"type":"integer"}},
		{"op":"add","path":"`+schema+`/spec/properties/future","value":{"type":"string"}},
		{"op":"add","path":"`+schema+`/leader/properties/future","value":{"type":"string"}},
		{"op":"add","path":"`+schema+`/ledger/properties/future","value":{"type":"string"}}]`)
	futures := func() string {
		out, err := cluster(t).Kubectl(t.Context(), "", "get", "appstate/shop", "-n", s.namespace, "-o",
			"jsonpath={.future} {.spec.future} {.leader.future} {.ledger.future} {.metadata.finalizers[0]}")
		assert.NoError(t, err)
		return out
	}
	const want = "9007199254740993 a b c example.com/keep"
	eventually(t, func() bool {
		s.patch(`{"metadata":{"finalizers":["example.com/keep"]},"future":9007199254740993,"spec":{"future":"a"},` +
			`"leader":{"term":1,"future":"b"},"ledger":{"sequence":0,"commits":"","stamps":"","future":"c"}}`)
		return futures() == want
	})

	st := s.open()
	put(t, st, "k", "v")
	require.NoError(t, st.Delete(t.Context(), "k"))
	require.NoError(t, election.Try(t.Context(), st, election.Config{}, func(context.Context, *election.Term) error { return nil }))
	assert.EqualValues(t, 2, st.Snapshot().Leader().Term)
	assert.Equal(t, want, futures())
}

// It is not parallel, for the same reason.
func TestAnObjectThatCannotBeDecodedIsReportedAndItsLeaderCanBeDeposed(t *testing.T) {
	s := newShop(t)
	const binary = "/spec/versions/0/schema/openAPIV3Schema/properties/binaryData/additionalProperties/format"
	s.kubectl("", "patch", "crd/appstates.appstate.dev", "--type=json", "-p", `[{"op":"remove","path":"`+binary+`"}]`)
	defer s.kubectl("", "patch", "crd/appstates.appstate.dev", "--type=json", "-p", `[{"op":"add","path":"`+binary+`","value":"byte"}]`)
	patch := func(text string, flags ...string) error {
		return errOf(cluster(t).Kubectl(t.Context(), "", append(flags, "patch", "appstate/shop", "-n", s.namespace, "--type=merge", "-p", text)...))
	}
	const spoil = `{"binaryData":{"bad":"!"}}`
	eventually(t, func() bool { return patch(spoil, "--dry-run=server") == nil })

	st := s.open()
	version := put(t, st, "k", "v")
	next, stop := iter.Pull2(st.Watch(patient(t), ""))
	defer stop()
	_, _, _ = next()
	err := election.Try(patient(t), st, election.Config{}, func(ctx context.Context, term *election.Term) error {
		require.NoError(t, patch(spoil))
		_, err, _ := next()
		for _, err := range []error{
			err, errOf(term.Get(ctx, "k")), errOf(term.Put(ctx, "k", nil)), errOf(st.Refresh(ctx)),
			errOf(store.Open(ctx, cluster(t).Config, s.namespace, "shop")),
		} {
			assert.ErrorIs(t, err, store.ErrCorrupt)
			assert.ErrorContains(t, err, `"bad" in binaryData`)
		}
		assert.Equal(t, map[string]string{"k": "v"}, contents(st.Snapshot().List("")))

		require.NoError(t, patch(`{"leader":{"holder":null}}`))
		<-ctx.Done()
		return context.Cause(ctx)
	})
	assert.ErrorIs(t, err, store.ErrNotLeader)

	require.NoError(t, patch(`{"binaryData":null}`))
	put(t, st, "k", "mended", store.IfVersion(version))
}

func TestAStoredObjectIsAcceptedOpenedAndWritten(t *testing.T) {
	t.Parallel()
	s := noShop(t)
	golden, err := os.ReadFile("testdata/format-1/entries.json")
	require.NoError(t, err)
	var want []store.Entry
	require.NoError(t, json.Unmarshal(golden, &want))
	s.kubectl("", "create", "-f", "testdata/format-1/appstate.json")

	st := s.open()
	put(t, st, "new", "v")
	for _, entry := range want {
		assert.Equal(t, entry.Value, get(t, st, entry.Key).Value, entry.Key)
	}
	assert.EqualValues(t, 2, st.Snapshot().Leader().Term)
}
