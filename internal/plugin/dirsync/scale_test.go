//go:build linux

package dirsync

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

var nothingPacked = v1alpha1.AppStateSpec{Packed: []string{}}

func many(n int, content string) contents {
	all := contents{}
	for i := range n {
		all[fmt.Sprintf("dir-%d/file-%d", i%3, i)] = content
	}
	return all
}

// fullReads matches reads of the whole AppState, and not the store's checks of its metadata.
func fullReads(r *http.Request) bool {
	return faults.Calls(http.MethodGet, "appstates")(r) && !faults.Watches(r) && !strings.Contains(r.Header.Get("Accept"), "Metadata")
}

func TestFilesThatDoNotFitCostNoRequestAndHoldUpNoEdit(t *testing.T) {
	// Text that JSON escapes, and bytes, take more room than their files' sizes say.
	for title, unit := range map[string]string{"text": "x", "escaped": "<", "binary": "\xff"} {
		t.Run(title, func(t *testing.T) {
			w := newWorldWithSpec(t, nothingPacked, contents{"edited": "0", "ballast": strings.Repeat("x", v1alpha1.MaxObjectBytes-100_000)})
			p := w.pod()
			p.options.timing.retry, p.options.timing.rescan = time.Millisecond, 50*time.Millisecond
			require.NoError(t, p.once())
			for file, content := range many(40, strings.Repeat(unit, 10_000)) {
				p.write(file, content)
			}
			reported := func(n int) {
				p.eventually(func(t *assert.CollectT) {
					assert.Equal(t, n, strings.Count(p.log.String(), "Published")+strings.Count(p.log.String(), "Not synced"))
				})
			}
			p.start()
			reported(40)
			reads, sent := p.link.Count(fullReads), p.link.Count(writes)

			p.write("edited", "1")
			reported(41)
			require.ErrorContains(t, p.stop(), "too large")
			reported(41)
			assert.Equal(t, "1", w.keys(t, "edited")["edited"])
			assert.Equal(t, sent+1, p.link.Count(writes))
			assert.LessOrEqual(t, p.link.Count(fullReads), reads+1, "the watch may have begun late")
			assert.NotEmpty(t, w.keys(t, "dir-"), "what fits is published")
		})
	}
}

func TestAnEditPassesFilesThatTheLimitOnKeysRefuses(t *testing.T) {
	data := contents{"edited": "0"}
	for i := range v1alpha1.MaxKeys - 3 {
		data[fmt.Sprint("other/", i)] = ""
	}
	w := newWorldWithSpec(t, nothingPacked, contents{})
	w.set(data)
	p := w.pod()
	p.options.Include = []string{"edited", "dir-*"}
	require.NoError(t, p.once())
	for file := range many(50, "") {
		p.write(file, "")
	}
	p.write("edited", "longer than the new files")
	assert.ErrorContains(t, p.once(), "48 files are not synced")
	assert.Equal(t, "longer than the new files", w.keys(t, "edited")["edited"])
}

func TestARenamedFileThatFitsOnlyOnceIsPublished(t *testing.T) {
	large := strings.Repeat("x", 1_000_000)
	w := newWorld(t, contents{"old": large})
	p := w.pod()
	p.options.timing.remove = 300 * time.Millisecond
	require.NoError(t, p.once())
	p.rename("old", "new")
	require.NoError(t, p.once())
	assert.True(t, assert.ObjectsAreEqual(contents{"new": large}, w.keys(t, "")))
}

func TestDirectoriesPastTheLongestKeyAreNotEntered(t *testing.T) {
	w := newWorld(t, nil)
	p, deepest := w.pod(), strings.Repeat("d/", 255)+"f"
	p.start().write(strings.Repeat("d/", 1000)+"f", "too deep")
	p.write(deepest, "fits")
	p.awaitKeys(contents{deepest: "fits"})
	require.NoError(t, p.stop())
	assert.Equal(t, 1, strings.Count(p.log.String(), "leaves no room"))
}

func TestALargeDirectorysEditsGoToAJournalThatOutlivesACrash(t *testing.T) {
	data := many(minJournalFiles, "0")
	data["local"], data["remote"], data["deleted"] = "0", "0", "0"
	w := newWorld(t, data)
	p, crashed := w.pod(), make(chan *pod, 1)
	require.NoError(t, p.once())
	p.start().write("local", "1")
	p.awaitLog("Published path=local")
	whole, err := os.ReadFile(p.path(volume.StateFile))
	require.NoError(t, err)
	assert.Contains(t, string(whole), `"journal":`)

	p.remove("deleted")
	p.awaitLog("Deleted path=deleted")
	p.log.at("Received path=remote bytes=2", func() { crashed <- p.clone() })
	w.set(contents{"remote": "11"})
	twin := <-crashed
	assert.Equal(t, string(whole), regularFiles(twin.path(volume.MetaDir))["state.json"], "an edit rewrote the whole state")
	require.NoError(t, p.stop())
	assert.NotContains(t, regularFiles(p.path(volume.MetaDir))["state.json"], `"journal":`)
	assert.NoFileExists(t, p.path(".appstate/journal.jsonl"))

	// Each of these is an ordinary edit only for one who knows the journal.
	writeTo(t, twin.open(".appstate/journal.jsonl", os.O_APPEND), `{"journal":"cut sho`)
	for _, file := range []string{"local", "remote", "deleted"} {
		twin.write(file, "0")
		data[file] = "0"
	}
	require.NoError(t, twin.once())
	assert.Equal(t, data, w.keys(t, ""))
	assert.Empty(t, twin.kept())
}

func TestAJournalOfAnotherStateIsIgnoredAndADamagedOneRefused(t *testing.T) {
	line := func(id string) string {
		return fmt.Sprintf(`{"journal":%q,"files":{"f":%q}}`+"\n", id, volume.Sum(nil))
	}
	s, err := parseState([]byte(`{"version":2,"journal":"NEW"}`))
	require.NoError(t, err)
	require.NoError(t, s.replay([]byte(line("OLD"))))
	assert.Empty(t, s.Files)
	assert.Error(t, s.replay([]byte("damaged\n"+line("NEW"))))
	assert.Error(t, s.replay([]byte(`{"journal":"NEW","files":{"../f":""}}`)))
}

func TestAKeyGetsItsFileOnceTheObstacleHasGone(t *testing.T) {
	w := newWorld(t, contents{"linked/f": "1", "taken": "1"})
	p := w.pod()
	require.NoError(t, os.Symlink("nowhere", p.path("linked")))
	p.write("taken/sub/scratch~", "")
	p.start().awaitLog("Skipped path=taken ")
	p.remove("linked")
	p.remove("taken/sub/scratch~")
	p.awaitBoth(contents{"linked/f": "1", "taken": "1"})
}

func TestFilesOutliveALostSegmentAndPackingChangesNone(t *testing.T) {
	large := strings.Repeat("x", 2*v1alpha1.MaxObjectBytes)
	w := newWorld(t, contents{"small": "1"})
	p := w.pod().start()
	p.write("large", large)
	p.awaitLog(`"Not synced" path=large`)
	_, err := w.objects.Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"packed":[""]}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	p.awaitLog("Published path=large")
	assert.Equal(t, 1, strings.Count(p.log.String(), "Received"))

	// The pod can fetch no segment, so the next upload is lost to it.
	heal := p.link.Always(faults.Calls(http.MethodGet, "appstatesegments"), func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		r.URL.Path += "0"
		return send()
	})
	w.set(contents{"other": large}, "small")
	p.awaitLog(`Cannot sync; nothing is deleted.*is missing`)
	assert.True(t, assert.ObjectsAreEqual(contents{"small": "1", "large": large}, p.files()))
	heal()
	p.awaitLog("Removed path=small")
	assert.True(t, p.files()["other"] == large)
}
