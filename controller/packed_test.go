package controller

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func (w *world) store() *store.Store {
	w.Helper()
	// A store closes a connection that seems silent, so it must not share that of the other tests.
	config := rest.CopyConfig(w.cluster.Config)
	config.Dial = new(net.Dialer).DialContext
	st, err := store.Open(w.Context(), config, w.namespace, "shop")
	require.NoError(w, err)
	w.Cleanup(st.Close)
	return st
}

// write commits some keys of the AppState shop, from a store that is closed afterwards.
func (w *world) write(values data, options ...store.PutOption) {
	w.Helper()
	st := w.store()
	require.NoError(w, st.Update(w.Context(), func(tx *store.Tx) error {
		for key, value := range values {
			if err := tx.Put(key, []byte(value), options...); err != nil {
				return err
			}
		}
		return nil
	}))
	st.Close()
}

func (w *world) compact() {
	w.Helper()
	st := w.store()
	require.NoError(w, st.Compact(w.Context()))
	st.Close()
}

func (w *world) blocks() []format.Block {
	w.Helper()
	packed, err := lsm.Decode(w.state("shop").Extensions)
	require.NoError(w, err)
	return slices.Collect(packed.Blocks())
}

// segmentManifest returns the JSON of a block's first segment, as a backup tool would restore it.
func (w *world) segmentManifest(b format.Block) v1alpha1.AppStateSegment {
	var segment v1alpha1.AppStateSegment
	require.NoError(w, json.Unmarshal([]byte(w.kubectl("", "get", "appstatesegment", "shop."+b.Run.Suffix(b.First), "-o", "json")), &segment))
	segment.ObjectMeta = metav1.ObjectMeta{Name: segment.Name, Labels: segment.Labels}
	return segment
}

func (w *world) createSegment(segment v1alpha1.AppStateSegment) {
	text, err := json.Marshal(segment)
	require.NoError(w, err)
	w.kubectl(string(text), "create", "-f", "-")
}

func TestPackingAndUnpackingChangeNoProjection(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {defaults: {mode: blue, size: "1"}, projections: [{name: config, keys: ["*"],
  items: [{as: host, key: jobs/db, field: /host}, {as: leader, source: Leader}]}]}`)
	w.write(data{"mode": "green", "jobs/db": "host: pg", "logo": "\xff"})
	before := w.holds("config", data{"mode": "green", "size": "1", "host": "pg"})
	for _, prefixes := range []string{`[""]`, `[jobs/]`, `null`} {
		w.patch("shop", `spec: {packed: `+prefixes+`}`)
		pending := meta.FindStatusCondition(w.ready("shop").Status.Conditions, v1alpha1.ConditionPackedAsSpecified)
		require.NotNil(t, pending, prefixes)
		assert.Contains(t, pending.Message, "kubectl appstate compact")

		w.compact()
		status := w.ready("shop").Status
		assert.Len(t, status.Conditions, 1, prefixes)
		assert.Equal(t, new(int32(4)), status.Keys, prefixes)
		assert.Equal(t, prefixes != "null", status.PackedSize == "1Ki", prefixes)
		assert.Equal(t, before, w.configMap("config"), prefixes)
	}
}

func TestProjectionFollowsPackedKeysThroughMerges(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {packed: [""], defaults: {k0: default}, projections: [{name: config, keys: ["k*"], items: [{as: leader, source: Leader}]}]}`)
	w.patch("shop", `leader: {term: 2, holder: shop-0}`)
	st, want := w.store(), data{"leader": `{"term":2,"holder":"shop-0"}`}
	for i := range 24 {
		key, value := fmt.Sprint("k", i%6), fmt.Sprint(i, strings.Repeat("x", 5000))
		_, err := st.Put(t.Context(), key, []byte(value))
		require.NoError(t, err)
		want[key] = value
	}
	w.holds("config", want)
	require.NoError(t, st.Compact(t.Context()))
	for _, key := range []string{"k0", "k1"} {
		require.NoError(t, st.Delete(t.Context(), key))
	}
	want["k0"] = "default"
	delete(want, "k1")
	w.holds("config", want)
	w.ready("shop")
	assert.NotContains(t, w.kubectl("", "get", "events"), v1alpha1.ReasonSegmentDamaged)
}

func TestOnlyTheSegmentsThatAProjectionTouchesAreFetchedAndOnlyOnce(t *testing.T) {
	w := newIdleWorld(t)
	w.create("shop", `spec: {packed: [""], projections: [{name: config, keys: ["*"]}]}`)
	values := data{"mode": "blue"}
	for i := range 8 {
		values[fmt.Sprint("jobs/", i)] = strings.Repeat("x", 500_000)
	}
	w.write(values)
	require.Len(t, w.blocks(), 8)
	address := w.freeAddress()
	w.start("--metrics-bind-address", address, "--metrics-secure=false")
	w.holds("config", data{"mode": "blue"})
	w.write(data{"size": "2"})
	w.holds("config", data{"mode": "blue", "size": "2"})
	assert.Equal(t, "3907Ki", w.ready("shop").Status.PackedSize)
	assert.Len(t, w.wire.sent("/appstatesegments"), 1)

	scrape := func() string { return w.answers("http://"+address+"/metrics", "", http.StatusOK) }
	labels := fmt.Sprintf(`{name="shop",namespace=%q} `, w.namespace)
	assert.Contains(t, scrape(), "appstate_packed_keys"+labels+"10\n")
	w.write(data{"jobs/new": strings.Repeat("x", 3<<20)})
	w.eventually(func(c *assert.CollectT) {
		assert.Regexp(c, "appstate_write_rate_bytes_per_second"+labels+`\d{5,}`, scrape(), "segments count")
	})
}

func TestDamagedSegmentKeepsTheContentUntilItIsRestored(t *testing.T) {
	t.Parallel()
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	bomb := slices.Repeat(encoder.EncodeAll(make([]byte, 4<<20), nil), 1000)
	for cause, replacement := range map[string][]byte{"is missing": nil, "has been altered": bomb} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t)
			w.create("shop", `spec: {packed: [p-], projections: [{name: config, keys: ["p-*", mode]}, {name: plain, keys: [mode]}]}`)
			large := strings.Repeat("x", 100_000)
			w.write(data{"p-a": large})
			before := w.holds("config", data{"p-a": large})
			w.stop()
			saved := w.segmentManifest(w.blocks()[0])
			w.deleteSegment(saved.Name)
			if altered := saved; replacement != nil {
				altered.Data = base64.StdEncoding.EncodeToString(replacement)
				w.createSegment(altered)
			}
			w.set("mode", "green")
			w.start()
			state := w.reports("shop", v1alpha1.ReasonSegmentDamaged)
			assert.Contains(t, readyOf(state).Message, cause)
			assert.True(t, meta.IsStatusConditionTrue(state.Status.Conditions, v1alpha1.ConditionStalled))
			assert.Equal(t, before, w.configMap("config"))
			assert.Equal(t, data{"mode": "green"}, w.configMap("plain").Data)

			w.deleteSegment(saved.Name)
			w.createSegment(saved)
			w.holds("config", data{"p-a": large, "mode": "green"})
		})
	}
}

func TestSegmentThatAMergeHasJustReplacedIsNoDamage(t *testing.T) {
	w := newIdleWorld(t)
	w.create("shop", `spec: {packed: [""], projections: [{name: config, keys: ["*"]}]}`)
	want := data{"a": strings.Repeat("x", 100_000), "b": strings.Repeat("y", 100_000)}
	w.write(data{"a": want["a"]})
	hanging, release := w.hang("/appstatesegments/")
	w.start()
	require.Eventually(t, func() bool { return hanging.Load() > 0 }, testenv.Patience, poll)
	w.write(data{"b": want["b"]})
	w.compact()
	release()
	w.holds("config", want)
	w.ready("shop")
	assert.NotContains(t, w.kubectl("", "get", "events"), v1alpha1.ReasonSegmentDamaged)
}

func TestCopyOfAPackedAppStateIsProjectedInEitherOrder(t *testing.T) {
	original := newIdleWorld(t)
	original.create("shop", `spec: {packed: [""], projections: [{name: config, keys: ["*"]}]}`)
	want := data{"large": strings.Repeat("x", 100_000)}
	original.write(want)
	original.write(data{"mode": "blue"})
	want["mode"] = "blue"
	state, segment := original.state("shop"), original.segmentManifest(original.blocks()[0])
	state.ObjectMeta = metav1.ObjectMeta{Name: "shop"}
	for _, segmentFirst := range []bool{true, false} {
		w := worldOn(t, cluster(t))
		w.start()
		if segmentFirst {
			w.createSegment(segment)
		}
		_, err := w.states.Create(t.Context(), state, metav1.CreateOptions{})
		require.NoError(t, err)
		if !segmentFirst {
			w.reports("shop", v1alpha1.ReasonSegmentDamaged)
			assert.False(t, w.exists("config"))
			w.createSegment(segment)
		}
		w.holds("config", want)
		assert.Zero(t, w.wire.writes("/appstatesegments"))
	}
}

func TestJournalCannotGetRoundReadOnly(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {packed: [""]}`)
	w.write(data{"run.sh": "theirs", "p-a": "1"})
	forged := w.state("shop").Extensions.Journal
	w.delete(metav1.DeleteOptions{})

	w.create("shop", `spec: {packed: [p-], defaults: {run.sh: ours}, types: [{key: run.sh, readOnly: true}], projections: [{name: config, keys: ["*", run.sh]}]}`)
	w.write(data{"p-a": "0"})
	_, err := w.states.Patch(t.Context(), "shop", types.MergePatchType,
		fmt.Appendf(nil, `{"ledger": {"sequence": 100}, "extensions": {"sequence": 100, "journal": %q}}`, forged), metav1.PatchOptions{})
	require.NoError(t, err)
	w.holds("config", data{"run.sh": "ours", "p-a": "1"})

	_, err = w.states.Patch(t.Context(), "shop", types.MergePatchType,
		[]byte(`{"ledger": {"sequence": 101}, "extensions": {"sequence": 101, "journal": "!"}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Contains(t, readyOf(w.reports("shop", v1alpha1.ReasonUndecodable)).Message, "extensions.journal")
	assert.Equal(t, data{"run.sh": "ours", "p-a": "1"}, w.configMap("config").Data)
}

func TestExpiredKeyIsLeftOutWithNoWriterRunning(t *testing.T) {
	t.Parallel()
	for _, packed := range []string{`null`, `[""]`} {
		t.Run(packed, func(t *testing.T) {
			w := newIdleWorld(t)
			w.create("shop", `spec: {packed: `+packed+`, defaults: {mode: blue}, projections: [{name: config, keys: ["*"]}]}`)
			w.write(data{"later": "x"}, store.TTL(time.Hour))
			w.start()
			w.ready("shop")

			const ttl = 6 * time.Second
			start := time.Now()
			w.write(data{"code": "7", "mode": "green"}, store.TTL(ttl))
			generation := w.ready("shop").Generation
			// On a busy machine the keys may have expired by now.
			if shown := w.configMap("config").Data; time.Since(start) < ttl {
				assert.Equal(t, data{"later": "x", "code": "7", "mode": "green"}, shown)
			}
			w.holds("config", data{"later": "x", "mode": "blue"})
			assert.GreaterOrEqual(t, time.Since(start), ttl)
			assert.Equal(t, generation, w.state("shop").Generation)
			assert.NotContains(t, w.kubectl("", "get", "events"), "Restored")
		})
	}
}

func TestHistoryRecordsPackedKeys(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {packed: [""], history: {keys: ["*"]}}`)
	large := strings.Repeat("x", 100_000)
	w.write(data{"large": large})
	w.write(data{"mode": "blue"})
	assert.Equal(t, large, w.recorded("mode", "blue").Latest().Values["large"].Data)
}
