package state

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
)

// fixtures holds what users have stored. Its files never change.
const fixtures = "../../client/store/testdata/format-1/"

func TestAStoredObjectKeepsItsValuesVersionsAndCommits(t *testing.T) {
	type entry struct {
		Key, Version string
		Value        []byte
		Default      bool
	}
	object, err := os.ReadFile(fixtures + "appstate.json")
	require.NoError(t, err)
	golden, err := os.ReadFile(fixtures + "entries.json")
	require.NoError(t, err)
	var want, got []entry
	require.NoError(t, json.Unmarshal(golden, &want))

	o, err := Decode(string(object))
	require.NoError(t, err)
	for _, r := range slices.AppendSeq(slices.Collect(o.Keys.List(v1alpha1.ReservedPrefix)), o.Keys.List("")) {
		got = append(got, entry{r.Key, o.Keys.Version(r), []byte(r.Value), r.IsDefault()})
	}
	assert.Equal(t, want, got)
}

func FuzzLedger(f *testing.F) {
	f.Add(int64(1), gjson.GetBytes(Absent("").Commit("ID", "").Encode(), "ledger.commits").Str, "AAAAAAAA", "key", []byte("value"))
	f.Add(int64(1<<63-1), "-1 x: : 9", "\"\\<", "a/\u2028", []byte{0xff})
	f.Add(int64(0), "", "AAAAAAAABBBBBBBBCCCCCCCC", "", []byte("<\x00\ufffd"))
	f.Fuzz(func(t *testing.T, sequence int64, commits, stamps, key string, value []byte) {
		if !utf8.ValidString(key) {
			return
		}
		object := v1alpha1.AppState{Ledger: &v1alpha1.Ledger{Sequence: max(sequence, 0), Commits: commits, Stamps: stamps}}
		object.UID, object.ResourceVersion = "uid", "1"
		if utf8.Valid(value) {
			object.Data = map[string]string{key: string(value)}
		} else {
			object.BinaryData = map[string][]byte{key: value}
		}
		text, err := json.Marshal(object)
		require.NoError(t, err)
		before, err := Decode(string(text))
		require.NoError(t, err)
		entry := before.Keys.Get(key)
		require.NotNil(t, entry)
		require.Equal(t, string(value), entry.Value)

		body := before.Commit("OURS", "").Encode()
		require.True(t, json.Valid(body))
		after, err := Decode(string(body))
		require.NoError(t, err)
		require.Equal(t, slices.Collect(before.Keys.List("")), slices.Collect(after.Keys.List("")))
		require.Equal(t, format.Committed, after.Ledger.Commits.OutcomeOf("OURS", before.Ledger.Commits))
	})
}

func FuzzDecodeNeverPanics(f *testing.F) {
	object, err := os.ReadFile(fixtures + "appstate.json")
	require.NoError(f, err)
	f.Add(string(object))
	f.Add(`{"metadata":{"uid":"u","resourceVersion":"1"},"data":[1],"binaryData":{"k":"!"},"ledger":7,"leader":[]}`)
	f.Fuzz(func(t *testing.T, object string) {
		if s, err := Decode(object); err == nil {
			require.True(t, s.Exists())
			require.NotEmpty(t, s.Encode())
		}
	})
}

func TestMeasureGivesTheSizeThatTheLimitsCountWhateverTheStatus(t *testing.T) {
	for _, name := range []string{"attributes-1", "packed-1", "sessions-1"} {
		text, err := os.ReadFile("testdata/" + name + "/appstate.json")
		require.NoError(t, err)
		o, err := Decode(string(text))
		require.NoError(t, err)
		withStatus := `{"status":{"size":"1Ki"},` + strings.TrimPrefix(string(text), "{")
		for _, object := range []string{string(text), withStatus} {
			size, err := format.Measure(object)
			require.NoError(t, err)
			assert.Equal(t, o.Size(), size, name)
		}
	}
}
