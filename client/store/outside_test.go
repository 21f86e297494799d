package store_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestVersionsNoticeOtherWriters(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), patient(t)
	st, _ := s.openBlind()
	version, untouched := put(t, st, "mode", "blue"), put(t, st, "untouched", "x")
	s.kubectl("", "patch", "appstate/shop", "--type=merge", "-p", `{"data":{"mode":"green","theirs":"x"}}`)
	assert.ErrorIs(t, errOf(st.Put(ctx, "mode", []byte("red"), store.IfVersion(version))), store.ErrVersionMismatch)
	assert.Equal(t, "green", value(t, st, "mode"))

	theirs := get(t, st, "theirs").Version
	put(t, st, "untouched", "y", store.IfVersion(untouched))
	require.NoError(t, s.open().Delete(ctx, "theirs", store.IfVersion(theirs)))
	s.patch(`{"data":{"theirs":"x"}}`)
	assert.NotEqual(t, theirs, get(t, st, "theirs").Version, "a deleted version came back")
}

func TestKeysThatOnlyOtherWritersCanMakeSurviveAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.patch(`{"data":{"":"empty","a\u0000b":"control"},"binaryData":{"text":"dGV4dA=="}}`)
	st := s.open()
	put(t, st, "k", "v")
	assert.Equal(t, map[string]string{"": "empty", "a\x00b": "control", "k": "v"}, s.stored().Data)
	assert.Equal(t, map[string][]byte{"text": []byte("text")}, s.stored().BinaryData)
	require.NoError(t, errors.Join(st.Delete(t.Context(), ""), st.Delete(t.Context(), "a\x00b")))
	assert.Equal(t, map[string]string{"k": "v"}, s.stored().Data)
}

func TestGarbageInTheLedgerLosesNoValue(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st := s.open()
	put(t, st, "kept", "\xff")
	for i, garbage := range []string{
		`{"stamps":""}`, `{"stamps":"\"\\\u0000ü<>x"}`, `{"stamps":"AAAAAAAAshort"}`, `{"commits":""}`, `{"commits":"-1 x: : 9"}`,
		`{"pauseMillis":50}`, `{"sequence":1000}`, fmt.Sprintf(`{"sequence":%d}`, math.MaxInt64),
	} {
		s.patch(`{"ledger":` + garbage + `}`)
		sum, err := st.Increment(patient(t), "n", 1)
		require.NoError(t, err, garbage)
		assert.EqualValues(t, i+1, sum)
		assert.Equal(t, "\xff", value(t, st, "kept"))
		assert.Equal(t, st.Snapshot().List(""), s.open().Snapshot().List(""))
	}
}

func TestReapplyingAManifestKeepsWhatTheAppWrote(t *testing.T) {
	t.Parallel()
	const clientSide, serverSide = "--server-side=false", "--server-side=true"
	for _, c := range []struct{ first, second string }{{clientSide, clientSide}, {serverSide, serverSide}, {clientSide, serverSide}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			s := noShop(t)
			apply := func(side, defaults string) {
				s.kubectl("{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop}, spec: {defaults: "+defaults+"}}",
					"apply", side, "--validate=false", "-f-")
			}
			apply(c.first, "{mode: blue, size: small}")
			st := s.open()
			put(t, st, "mode", "green")
			put(t, st, "cursor", "\xff")

			apply(c.second, "{mode: red, size: large}")
			apply(c.second, "{mode: red, size: large}")
			entries, err := st.List(t.Context(), "")
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"mode": "green", "size": "large", "cursor": "\xff"}, contents(entries))
		})
	}
}

func TestReplacingWithAManifestIsRefused(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	put(t, s.open(), "k", "v")
	_, err := cluster(t).Kubectl(t.Context(), "{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop}}",
		"replace", "--validate=false", "-n", s.namespace, "-f-")
	assert.ErrorContains(t, err, "would wipe the stored state")
}

func ownedByUs(object *v1alpha1.AppState) (fields string) {
	for _, entry := range object.ManagedFields {
		if entry.Manager == v1alpha1.FieldManager {
			fields += entry.FieldsV1.String()
		}
	}
	return fields
}

func TestACommitPutsDroppedManagedFieldsBack(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st := s.open()
	put(t, st, "text", "v")
	put(t, st, "binary", "\xff")
	s.patch(`{"metadata":{"managedFields":[{}]}}`)
	require.Empty(t, s.stored().ManagedFields)

	put(t, st, "new", "v")
	for _, field := range []string{"f:text", "f:binary", "f:new", "f:ledger"} {
		assert.Contains(t, ownedByUs(s.stored()), field)
	}
}

func TestAFullStoreRefusesGrowthAtOnceAndStaysUsable(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), patient(t)
	st, link := s.openLinked()
	require.NoError(t, st.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < 500 && err == nil; i++ {
			err = tx.Put(fmt.Sprint(strings.Repeat("<", 100), i), []byte{0xff, byte(i)})
		}
		return err
	}))
	assert.ErrorIs(t, st.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < 1200 && err == nil; i++ {
			err = tx.Put(fmt.Sprint(strings.Repeat("k", 500), i), nil)
		}
		return err
	}), store.ErrTooLarge, "these names fit, but not a second time in managedFields")
	var limit *store.TooLargeError
	require.ErrorAs(t, errOf(st.Put(ctx, "filler", []byte(strings.Repeat("x", 1<<20)))), &limit)
	assert.Equal(t, 1, link.Count(puts), "the refused write must not have been sent")

	put(t, st, "filler", strings.Repeat("x", 1<<20-(limit.Bytes-limit.MaxBytes)))
	assert.ErrorIs(t, errOf(st.Put(ctx, strings.Repeat("k", 200), nil)), store.ErrTooLarge)
	stored := s.stored()
	encoded, err := json.Marshal(stored)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(encoded), v1alpha1.MaxObjectBytes)
	assert.Greater(t, len(encoded), v1alpha1.MaxObjectBytes-2000)
	assert.Contains(t, ownedByUs(stored), "f:filler")

	s.patch(fmt.Sprintf(`{"data":{"over":%q,"small":"x"}}`, strings.Repeat("x", 50_000)))
	require.NoError(t, st.Delete(ctx, "small"))
	require.NoError(t, st.Delete(ctx, "filler"))
	put(t, st, "room", "again")
	assert.Equal(t, st.Snapshot().List(""), s.open().Snapshot().List(""))
}

func TestADiffLeadsFromOneSnapshotToAnother(t *testing.T) {
	t.Parallel()
	st := newShop(t).open()
	put(t, st, "a/deleted", "1")
	put(t, st, "a/same", "1")
	earlier := st.Snapshot()
	put(t, st, "a/created", "1")
	put(t, st, "b/outside", "1")
	require.NoError(t, st.Delete(patient(t), "a/deleted"))
	var events []string
	for _, e := range st.Snapshot().Diff(earlier, "a/") {
		events = append(events, string(e.Type)+" "+e.Key)
	}
	assert.Equal(t, []string{"Created a/created", "Deleted a/deleted"}, events)
}

func TestADryRunChecksTheLimitsAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	st, link := newShop(t).openLinked()
	snapshot, half := st.Snapshot(), []byte(strings.Repeat("x", v1alpha1.MaxObjectBytes/2))
	require.NoError(t, snapshot.DryRun(func(tx *store.Tx) error { return tx.Put("a", half) }))
	assert.ErrorIs(t, snapshot.DryRun(func(tx *store.Tx) error {
		require.NoError(t, tx.Put("a", half))
		require.NoError(t, tx.Put("b", half))
		return nil
	}), store.ErrTooLarge)
	assert.ErrorIs(t, snapshot.DryRun(func(tx *store.Tx) error { return tx.Delete("a") }), store.ErrNotFound)
	assert.Zero(t, link.Count(puts))
}

func TestAServersLowerLimitIsReportedWithoutRetries(t *testing.T) {
	t.Parallel()
	st, link := newShop(t).openLinked()
	link.Once(puts, faults.Answer(http.StatusRequestEntityTooLarge, 0))
	link.Once(puts, func(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
		const status = `{"kind":"Status","status":"Failure","message":"etcdserver: request is too large","code":500}`
		return &http.Response{StatusCode: http.StatusInternalServerError, Body: io.NopCloser(strings.NewReader(status)), Request: r}, nil
	})
	for sent := 1; sent <= 2; sent++ {
		assert.ErrorIs(t, errOf(st.Put(patient(t), "k", nil)), store.ErrTooLarge)
		assert.Equal(t, sent, link.Count(puts))
	}
}
