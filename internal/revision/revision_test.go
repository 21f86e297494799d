package revision

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/projection"
)

var shop = &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "1"}}

func capture(t *testing.T, written, defaults map[string]string, patterns ...string) (State, error) {
	return Capture(t.Context(), projection.SourceOf(&v1alpha1.AppState{Data: written}), defaults, Selection{Patterns: patterns}, nil)
}

// store takes a log through a ConfigMap.
func store(t *testing.T, log *Log, limit int) *Log {
	configMap := &corev1.ConfigMap{}
	log.Fill(configMap, shop, limit)
	require.LessOrEqual(t, len(configMap.BinaryData[logKey]), MaxStoredBytes)
	log, err := Read(configMap, shop)
	require.NoError(t, err)
	return log
}

func record(t *testing.T, log *Log, written map[string]string) *Log {
	state, err := capture(t, written, nil, "*")
	require.NoError(t, err)
	require.NotNil(t, log.Append(state))
	return store(t, log, 100)
}

func noise(seed byte, bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestEveryKeptRevisionReadsBackAsItWasCaptured(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys, values := []string{"a", "b", "c.yaml", "d/e", "é\"<"}, []string{"", "x", "\x00", "\xff", "a\r\n\u2028", "\ufeff<"}
	patterns := [][]string{{"*", "*/*"}, {"a", "*.yaml"}, {"d/e", "b"}}
	written, defaults, selected := map[string]string{}, map[string]string{}, patterns[0]
	log, want := &Log{}, []State{{}}
	for range 500 {
		key, layer := keys[random.IntN(len(keys))], []map[string]string{written, defaults}[random.IntN(2)]
		switch random.IntN(10) {
		case 0:
			selected = patterns[random.IntN(len(patterns))]
		case 1, 2, 3:
			delete(layer, key)
		default:
			layer[key] = values[random.IntN(len(values))]
		}
		state, err := capture(t, written, defaults, selected...)
		require.NoError(t, err)
		added := log.Append(state)
		require.Equal(t, state.Digest() != want[len(want)-1].Digest(), added != nil)
		if added != nil {
			assert.Subset(t, []string{key}, added.Changed, "a key that is no longer selected was not deleted")
			want = append(want, state)
		}
		log = store(t, log, 1+random.IntN(20))
		require.EqualValues(t, len(want)-1, log.Newest().Number)
		for _, r := range log.Revisions {
			got, _ := log.State(r.Number)
			require.Equal(t, want[r.Number], got)
		}
	}
}

func TestCaptureTellsDefaultsFromWritesAndSkipsReservedKeys(t *testing.T) {
	state, err := capture(t, map[string]string{"a": "x", ".appstate/ha": "x", "other/key": "x"}, map[string]string{"a": "x", "b": "y"},
		"*", "absent", ".appstate/ha", ".appstate/*")
	require.NoError(t, err)
	assert.Equal(t, map[string]Value{"a": {Data: "x"}, "b": {Data: "y", Default: true}}, state.Values)
	assert.False(t, state.Covers(".appstate/ha"))
}

func TestCaptureRefusesBadGlobsAndTooManyKeys(t *testing.T) {
	_, err := capture(t, nil, nil, "a[")
	assert.ErrorContains(t, err, "not a valid glob")
	for name, count := range map[string]int{"%d": maxKeys + 1, "%0500d": 300} {
		written := map[string]string{}
		for i := range count {
			written[fmt.Sprintf(name, i)] = ""
		}
		_, err = capture(t, written, nil, "*")
		assert.ErrorContains(t, err, "select less")
	}
}

func TestAValueThatDoesNotFitIsOmittedAndDisplacesNothing(t *testing.T) {
	written := map[string]string{"kept": noise(1, 300<<10), "text": strings.Repeat("compresses well\n", 60_000)}
	log := record(t, &Log{}, written)
	assert.Empty(t, log.Latest().Omitted())

	maps.Copy(written, map[string]string{"smaller": noise(2, 200<<10), "huge": strings.Repeat("x", maxPlainBytes+1), "tiny": "x"})
	log = record(t, log, written)
	assert.ElementsMatch(t, []string{"smaller", "huge"}, log.Latest().Omitted())
	assert.Len(t, log.Revisions, 2)
	same, err := capture(t, written, nil, "*")
	require.NoError(t, err)
	assert.Nil(t, log.Append(same))

	written["huge"] += "y"
	delete(written, "kept")
	log = record(t, log, written)
	assert.Equal(t, []string{"huge", "kept"}, log.Newest().Changed)
	assert.Equal(t, []string{"huge"}, log.Latest().Omitted(), "there is room for the other now")
}

func TestTheOldestRevisionsGoWhenTheLogIsFull(t *testing.T) {
	for name, c := range map[string]struct {
		value func(i int) string
		kept  int
	}{
		"compressed": {func(i int) string { return noise(byte(i), MaxCompressedBytes-100) }, 2},
		"as JSON":    {func(i int) string { return fmt.Sprint(i) + strings.Repeat(`"`, maxPlainBytes-1) }, 2},
	} {
		log := &Log{}
		for i := range 3 {
			log = record(t, log, map[string]string{"k": c.value(i)})
		}
		assert.Len(t, log.Revisions, c.kept, name)
		assert.Empty(t, log.Latest().Omitted(), name)
	}
}

func TestAnAlteredLogIsAnErrorThatSaysWhatToDo(t *testing.T) {
	var many []string
	for i := range 200 {
		many = append(many, fmt.Sprintf(`{"number":%d}`, i+1))
	}
	for name, stored := range map[string][]byte{
		"absent": nil, "not compressed": []byte("{}"), "not JSON": compress([]byte("x")), "empty": compress([]byte("{}")),
		"out of order": compress([]byte(`{"revisions":[{"number":2},{"number":1}]}`)),
		"too many":     compress([]byte(`{"revisions":[` + strings.Join(many, ",") + `]}`)),
		"explosive":    compress([]byte(`{"revisions":[{"number":1}]}` + strings.Repeat(" ", maxJSONBytes))),
	} {
		_, err := Read(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelOwner: "shop"}}, BinaryData: map[string][]byte{logKey: stored},
		}, shop)
		assert.ErrorContains(t, err, "delete the ConfigMap", name)
	}
}

// The file in testdata/history-1 is what users have stored, and never changes.
func TestAStoredHistoryIsReadAndContinued(t *testing.T) {
	text, err := os.ReadFile("testdata/history-1/configmap.json")
	require.NoError(t, err)
	var configMap corev1.ConfigMap
	require.NoError(t, json.Unmarshal(text, &configMap))
	log, err := Read(&configMap, &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: configMap.OwnerReferences[0].UID}})
	require.NoError(t, err)

	var changed [][]string
	for _, r := range log.Revisions {
		changed = append(changed, r.Changed)
	}
	assert.Equal(t, [][]string{nil, {"jobs/7", "logo.png", "mode"}, {"jobs/big"}, {"jobs/big", "mode"}, {"workers"}}, changed)
	assert.Equal(t, []string{"kubectl-patch"}, log.Newest().Writers)
	third, _ := log.State(3)
	assert.Equal(t, 500_000, third.Values["jobs/big"].Omitted.Bytes)
	assert.Equal(t, Value{Data: "green"}, third.Values["mode"])

	written := map[string]string{"jobs/7": "grüße", "logo.png": "\x89PNG\x00", "workers": "8"}
	same, err := capture(t, written, map[string]string{"mode": "blue"}, "*", "jobs/*")
	require.NoError(t, err)
	assert.Equal(t, same, log.Latest())
	assert.Nil(t, log.Append(same))
	assert.EqualValues(t, 6, record(t, log, written).Newest().Number)
}

func TestByDefaultJustTheKeysThatProjectionsTakeWholeAreSelected(t *testing.T) {
	spec := &v1alpha1.AppStateSpec{Projections: []v1alpha1.Projection{
		{Keys: []string{"mode", "**.yaml", "bad["}, Items: []v1alpha1.ProjectionItem{{As: "db.yaml", Key: "db.yaml", Field: "/host"}}},
		{Items: []v1alpha1.ProjectionItem{{As: "first", Key: "jobs/[0]"}, {As: "leader", Source: v1alpha1.ItemSourceLeader}}},
	}}
	written := map[string]string{}
	want := map[string]bool{"mode": true, "app.yaml": true, "jobs/[0]": true, "db.yaml": false, "a/b.yaml": false, "a b.yaml": false, "jobs/0": false, "other": false}
	for key := range want {
		written[key] = "x"
	}
	for _, history := range []*v1alpha1.History{nil, {Limit: 5}} {
		spec.History = history
		state, err := Capture(t.Context(), projection.SourceOf(&v1alpha1.AppState{Data: written}), nil, SelectionOf(spec), nil)
		require.NoError(t, err)
		log := &Log{}
		log.Append(state)
		stored := store(t, log, 1).Latest()
		for key, selected := range want {
			_, recorded := stored.Values[key]
			assert.Equal(t, selected, recorded, key)
			assert.Equal(t, selected, stored.Covers(key), key)
		}
	}
	spec.History = &v1alpha1.History{Keys: []string{}}
	assert.True(t, SelectionOf(spec).IsEmpty())
}
