package state

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/appstate-dev/appstate/internal/format"
)

// The files in testdata are what users have stored, and never change.
func readFixture(t *testing.T, path string) string {
	text, err := os.ReadFile("testdata/" + path)
	require.NoError(t, err)
	return string(text)
}

func TestStoredPackedKeysKeepTheirValuesVersionsAndAttributes(t *testing.T) {
	openFixture(t, "packed-1")
}

func TestStoredFoldersReceiptsAndProposalsOpenWholeAndGoOn(t *testing.T) {
	o := openFixture(t, "shared-1")
	assert.True(t, o.Keys.Packed.Packing.HasFolders())
	assert.True(t, o.Sessions.Open[0].IsEndless())
	assert.Equal(t, "h_hjl0ckDnMgM16k", o.Sessions.Open[1].Presence)
	assert.EqualValues(t, 6143, o.LastDeletion(), "the election's two patches are no foreign changes")
	assert.Equal(t, format.Receipt{Writer: "zHxlbboJ", Number: 3, Sequence: 15, Results: []format.Result{{Applied: true, Number: 3}}, Time: o.Receipts.Of("zHxlbboJ").Time}, o.Receipts.Of("zHxlbboJ"))

	proposal, err := format.OpenProposal(readFixture(t, "shared-1/proposal.json"), &o.Envelope)
	require.NoError(t, err)
	require.Len(t, proposal.Changes, 14, "one of each kind")
	d := o.Edit(TxInfoAt(proposal.Deadline))
	for _, change := range proposal.Changes {
		proposed, err := DecodeProposed(change)
		require.NoError(t, err)
		require.NoError(t, o.Check(proposed.Fence))
		_, err = proposed.Operation.Apply(d)
		require.NoError(t, err, "%s", change)
	}
	values := map[string]string{}
	for r := range d.Finish().Keys.List("") {
		values[r.Key] = r.Value[:min(len(r.Value), 4)]
	}
	assert.Equal(t, map[string]string{"jobs/done": "5", "jobs/large": "xxxx", "mode": "blue", "new": "1", "replayed": "1"}, values)
}

// openFixture returns an AppState with its segments, once it has found it to have the entries that it had.
func openFixture(t *testing.T, dir string) *Object {
	read := func(name string) string { return readFixture(t, dir+"/"+name) }
	o, err := Decode(read("appstate.json"))
	require.NoError(t, err)
	require.NotEmpty(t, o.Missing())
	for _, b := range o.Missing() {
		segment := gjson.Get(read("segments.json"), fmt.Sprintf(`#(metadata.name=="shop.%s")`, b.Run.Suffix(b.First)))
		data, err := b.AppendSegmentData(nil, segment.Raw)
		require.NoError(t, err)
		e, err := b.Decode(data)
		require.NoError(t, err)
		o = o.WithBlocks(map[format.Block]*format.Entries{b: e})
	}

	// A version is a hash of the value, among other things.
	type entry struct {
		Key, Version string
		Length       int
		format.Attributes
	}
	var want, got []entry
	require.NoError(t, json.Unmarshal([]byte(read("entries.json")), &want))
	for r := range o.Keys.List("") {
		e := entry{r.Key, o.Keys.Version(r), len(r.Value), r.Attributes}
		e.Created, e.Modified = o.IndexesOf(r)
		got = append(got, e)
	}
	assert.Equal(t, want, got)
	return o
}

func TestIndexesNoticeEveryWriterAndRiseThroughARestore(t *testing.T) {
	text := []byte(`{"metadata":{"uid":"u","resourceVersion":"1","generation":1},"data":{"a":"1","b":"1"}}`)
	var o *Object
	// patch changes the object as the server would for any writer.
	patch := func(patch string, generation int64) {
		var err error
		for _, step := range []string{patch, fmt.Sprintf(`{"metadata":{"generation":%d}}`, generation)} {
			text, err = jsonpatch.MergePatch(text, []byte(step))
			require.NoError(t, err)
		}
		o, err = Decode(string(text))
		require.NoError(t, err)
	}
	commit := func(edit func(*Draft)) {
		d := o.Edit(TxInfoAt(time.Now()))
		d.KeepIndexes()
		edit(d)
		text = d.Finish().Commit(format.NewCommitID(), "").Encode()
		patch(`{}`, o.Meta.Generation+1)
	}
	modified := func(key string) uint64 {
		_, index := o.IndexesOf(o.Keys.Get(key))
		return index
	}

	patch(`{}`, 1)
	b := modified("b")
	commit(putting("a", "2"))
	a := modified("a")
	assert.Greater(t, a, b)
	assert.Equal(t, b, modified("b"))

	patch(`{"data":{"a":"3"}}`, 3)
	patched := modified("a")
	assert.Greater(t, patched, a)
	assert.Equal(t, b, modified("b"))
	patch(`{"data":{"a":"2"}}`, 4)
	assert.Greater(t, modified("a"), patched, "the value was put back")

	pinned := modified("a")
	commit(func(d *Draft) { d.Remove(d.Keys.Get("b")) })
	assert.Equal(t, pinned, modified("a"))
	assert.Greater(t, o.LastDeletion(), pinned)

	last := o.Index()
	patch(`{"metadata":{"uid":"restored"}}`, 1)
	commit(putting("c", "1"))
	assert.Greater(t, modified("c"), last)
}
