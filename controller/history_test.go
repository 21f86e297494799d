package controller

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/revision"
)

const shopHistory = "shop.history.appstate.dev"

// recorded waits until the newest revision of the AppState shop has a value for a key.
func (w *world) recorded(key, value string) (log *revision.Log) {
	w.Helper()
	state := w.state("shop")
	w.eventually(func(c *assert.CollectT) {
		configMap, err := w.configMaps.Get(w.Context(), shopHistory, metav1.GetOptions{})
		require.NoError(c, err)
		log, err = revision.Read(configMap, state)
		require.NoError(c, err)
		assert.Equal(c, value, log.Latest().Values[key].Data)
	})
	return log
}

// incomplete waits until HistoryComplete has a reason, or with "" is absent, and returns its message.
func (w *world) incomplete(reason string) (message string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		state, err := w.states.Get(w.Context(), "shop", metav1.GetOptions{})
		require.NoError(c, err)
		condition := meta.FindStatusCondition(state.Status.Conditions, v1alpha1.ConditionHistoryComplete)
		if condition == nil {
			condition = &metav1.Condition{}
		}
		assert.Equal(c, reason, condition.Reason)
		message = condition.Message
	})
	return message
}

// historyWrites counts the controller's writes in a world that has no other ConfigMap.
func (w *world) historyWrites() int { return w.wire.writes("/configmaps") }

func TestAKeyThatChangesAllTheTimeKeepsHistoryWithinItsCaps(t *testing.T) {
	w := newWorld(t)
	began := time.Now()
	w.create("shop", `spec: {history: {keys: [busy], limit: 2}}`)
	stop := w.keepWriting("busy")
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, w.historyWrites(), 4) })
	stop()
	log := w.recorded("busy", w.state("shop").Data["busy"])
	assert.Len(t, log.Revisions, 2)
	assert.LessOrEqual(t, w.historyWrites(), 3+int(time.Since(began)/(5*time.Second)))
}

func TestHistoryWaitsForTheWriteBudget(t *testing.T) {
	w := newWorld(t)
	// The burst is 50 KiB. A status of the large value leaves some of it, and its revision then spends the rest.
	w.create("shop", `spec: {writeBudget: 50, history: {keys: [k]}}`)
	w.recorded("k", "")
	large := noise(36_000)
	w.set("k", large)
	w.recorded("k", large)
	w.awaitIdle()
	w.set("k", "waits")
	w.awaitIdle()
	assert.Equal(t, 2, w.historyWrites())
	w.patch("shop", `spec: {writeBudget: 0}`)
	w.recorded("k", "waits")
}

func noise(bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestOnlyAChangeOfASelectedKeyAddsARevision(t *testing.T) {
	w := newWorld(t)
	w.create("plain", `data: {mode: blue}`)
	w.create("shop", `{spec: {history: {keys: [mode]}}, data: {mode: blue}}`)
	w.recorded("mode", "blue")
	w.set("other", "1")
	w.patch("shop", `leader: {term: 1, holder: a}`)
	w.ready("shop")

	w.stop()
	reads := len(w.wire.sent(shopHistory, http.MethodGet))
	w.start()
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.wire.sent(shopHistory, http.MethodGet)), reads) })
	w.awaitIdle()
	assert.Equal(t, 1, w.historyWrites(), "a restart adds none")
	assert.Empty(t, w.wire.sent("plain.history"))

	w.stop()
	w.set("mode", "green")
	w.start()
	assert.EqualValues(t, 2, w.recorded("mode", "green").Newest().Number)
}

func TestARevisionNamesItsWritersAndNoEarlierOne(t *testing.T) {
	const commit = `{metadata: {annotations: {appstate.dev/writer: "1 2026-01-02T03:04:05Z shop 0"}}, ledger: {sequence: 1, commits: "", stamps: ""}, data: {k: next}}`
	for name, c := range map[string]struct {
		before, manager, patch, writer string
	}{
		"a commit":                   {`{}`, "appstate", commit, "shop 0"},
		"a shared commit":            {`{}`, "appstate", strings.Replace(commit, "shop 0", "shop 0, shop 1", 1), "shop 0,shop 1"},
		"a patch":                    {commit, "a-script", `data: {k: patched}`, "a-script"},
		"a patch under our name":     {commit, "appstate", `data: {k: patched}`, "appstate"},
		"an older library's commit":  {commit, "appstate", `{ledger: {sequence: 2}, data: {k: patched}}`, "appstate"},
		"a deletion by patch":        {commit, "a-script", `data: {k: null}`, "unknown"},
		"a change of a default":      {`spec: {defaults: {k: old}}`, "argocd-controller", `spec: {defaults: {k: new}}`, "argocd-controller"},
		"a deletion above a default": {`{spec: {defaults: {k: old}}, data: {k: over}}`, "a-script", `data: {k: null}`, "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			valueOf := func(state *v1alpha1.AppState) string {
				value, _, _ := state.Value("k")
				return string(value)
			}
			w.create("shop", c.before)
			w.recorded("k", valueOf(w.patch("shop", `spec: {history: {keys: [k]}}`)))
			state, err := w.states.Patch(t.Context(), "shop", types.MergePatchType, w.json(c.patch), metav1.PatchOptions{FieldManager: c.manager})
			require.NoError(t, err)
			newest := w.recorded("k", valueOf(state)).Newest()
			assert.Equal(t, strings.Split(c.writer, ","), newest.Writers)
			if c.before == `{}` {
				assert.Equal(t, "2026-01-02T03:04:05Z", newest.Time.Format(time.RFC3339))
			} else {
				assert.WithinRange(t, newest.Time, state.CreationTimestamp.Time, time.Now())
			}
		})
	}
}

func TestStatusSaysWhenAValueDidNotFitInHistory(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `{spec: {history: {keys: ["*"]}}, data: {small: x}}`)
	w.set("large", noise(900_000))
	assert.Contains(t, w.incomplete(v1alpha1.ReasonTooLarge), `"large" did not fit`)
	w.recorded("small", "x")
	w.set("small", "y")
	w.ready("shop")
	w.incomplete(v1alpha1.ReasonTooLarge)

	w.stop()
	w.patch("shop", `{spec: {history: null}, data: {large: null}}`)
	w.start()
	w.incomplete("")
	assert.True(t, w.exists(shopHistory), "the revisions outlast the field")
	w.awaitIdle()
}

func TestStatusSaysWhyHistoryCannotBeRecorded(t *testing.T) {
	t.Run("a bad glob", func(t *testing.T) {
		w := newWorld(t)
		w.create("shop", `spec: {history: {keys: ["a["]}}`)
		w.incomplete(v1alpha1.ReasonInvalidKey)
		w.patch("shop", `spec: {history: {keys: [a]}}`)
		w.incomplete("")
	})
	t.Run("someone else's ConfigMap", func(t *testing.T) {
		w := newWorld(t)
		theirs := w.createConfigMap(shopHistory, `data: {a: b}`)
		w.create("shop", `spec: {history: {keys: [a]}}`)
		w.incomplete(v1alpha1.ReasonNotOwned)
		assert.Equal(t, theirs, w.configMap(shopHistory))
	})
	t.Run("an altered log", func(t *testing.T) {
		w := newWorld(t)
		w.create("shop", `{spec: {history: {keys: [a]}}, data: {a: x}}`)
		w.recorded("a", "x")
		w.patchConfigMap(shopHistory, `binaryData: {revisions.json.zst: AAAA}`)
		assert.Contains(t, w.incomplete(v1alpha1.ReasonUndecodable), "delete the ConfigMap")
		w.deleteConfigMap(shopHistory)
		w.recorded("a", "x")
		w.incomplete("")
	})
	t.Run("failing requests", func(t *testing.T) {
		w := newWorld(t)
		w.wire.fail(func(r *http.Request) error {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") {
				return errors.New("over quota")
			}
			return nil
		})
		w.create("shop", `{spec: {history: {keys: [a]}}, data: {a: x}}`)
		assert.Contains(t, w.incomplete(v1alpha1.ReasonRequestFailed), "over quota")
		w.wire.fail(nil)
		w.recorded("a", "x")
		w.incomplete("")
	})
}

func TestHistoryGoesOnAfterARestoreButNotIntoANewAppState(t *testing.T) {
	w := newWorld(t)
	recreate := func(value string) *v1alpha1.AppState {
		w.delete(metav1.DeleteOptions{})
		return w.create("shop", `{spec: {history: {keys: [k]}}, data: {k: `+value+`}}`)
	}
	w.create("shop", `{spec: {history: {keys: [k]}}, data: {k: first}}`)
	w.recorded("k", "first")

	w.stop()
	w.patchConfigMap(shopHistory, `metadata: {ownerReferences: null}`)
	restored := recreate("restored")
	w.start()
	assert.Len(t, w.recorded("k", "restored").Revisions, 2)
	assert.Equal(t, restored.UID, w.configMap(shopHistory).OwnerReferences[0].UID)

	recreate("new")
	assert.Len(t, w.recorded("k", "new").Revisions, 1)
}

func TestALaggingControllerRecordsNoOldStateAsNew(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `{spec: {history: {keys: [k]}}, data: {k: old}}`)
	log := w.recorded("k", "old")
	release := w.wire.hold("appstates")
	defer release()

	// Another controller records the next write first.
	state, configMap := w.set("k", "new"), w.configMap(shopHistory)
	log.Append(revision.State{Selection: revision.Selection{Patterns: []string{"k"}}, Values: map[string]revision.Value{"k": {Data: "new"}}})
	log.Generation = state.Generation
	log.Fill(configMap, state, 10)
	patch, err := json.Marshal(map[string]map[string][]byte{"binaryData": configMap.BinaryData})
	require.NoError(t, err)
	reads := len(w.wire.sent(shopHistory, http.MethodGet))
	w.patchConfigMap(shopHistory, string(patch))
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.wire.sent(shopHistory, http.MethodGet)), reads) })
	w.awaitIdle()
	assert.Equal(t, 1, w.historyWrites())
}

func TestByDefaultTheKeysThatProjectionsTakeWholeAreRecordedUnlessTheyEnd(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {packed: [p-], defaults: {code: none}, projections: [{name: shop, keys: [mode, code, "p-*", online]}]}`)
	w.create("off", `spec: {history: {keys: []}, projections: [{name: "off", keys: [mode]}]}`)
	st, err := store.Open(w.Context(), w.cluster.Config, w.namespace, "shop")
	require.NoError(t, err)
	defer st.Close()
	s, err := session.Open(w.Context(), st, session.Config{})
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, st.Update(w.Context(), func(tx *store.Tx) error {
		x := []byte("x")
		return errors.Join(tx.Put("mode", x), tx.Put("p-kept", x), tx.Put("unprojected", x),
			tx.Put("code", x, store.TTL(time.Hour)), tx.Put("p-code", x, store.TTL(time.Hour)),
			tx.Put("online", x, store.Ephemeral(s.ID())), tx.Put("p-online", x, store.Ephemeral(s.ID())))
	}))
	assert.Equal(t, map[string]revision.Value{"mode": {Data: "x"}, "p-kept": {Data: "x"}, "code": {Data: "none", Default: true}},
		w.recorded("mode", "x").Latest().Values)
	w.ready("off")
	w.awaitIdle()
	assert.Empty(t, w.wire.sent("off.history"))
}
