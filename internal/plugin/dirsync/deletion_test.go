//go:build linux

package dirsync

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var writes = faults.Calls(http.MethodPut, "appstates")

func TestDeletionsAndRenamesTravelBothWays(t *testing.T) {
	w := newWorld(t, contents{"a": "1", "b": "2", "dir/c": "3", "dir/sub/d": "4"})
	p, other := w.pod().start(), w.pod().start()
	p.remove("a")
	w.set(nil, "b")
	p.rename("dir", "moved")
	other.awaitBoth(contents{"moved/c": "3", "moved/sub/d": "4"})

	p.write("moved/sub/d", "still watched")
	other.awaitBoth(contents{"moved/c": "3", "moved/sub/d": "still watched"})
	p.remove("moved")
	p.write("moved", "now a file")
	other.awaitBoth(contents{"moved": "now a file"})
	p.remove("moved")
	p.write("moved/e", "a directory again")
	other.awaitBoth(contents{"moved/e": "a directory again"})
	assert.Empty(t, w.keys(t, conflictPrefix))
}

func TestADirectoryThatIsRenamedAsSoonAsItArrivesLeavesNoKeyBehind(t *testing.T) {
	// A new directory is watched only after a moment, so files this deep arrive with no event.
	const deep = "/a/b/c/d/e/f/g/h/file"
	w := newWorld(t, contents{"dir" + deep: "1"})
	p := w.pod()
	p.log.at("Received", func() { p.rename("dir", "moved") })
	p.start().awaitBoth(contents{"moved" + deep: "1"})
}

func TestAKeyArrivesOnceANewFileInItsWayIsRemoved(t *testing.T) {
	p := newWorld(t, contents{"a": "file", "a/b": "below"}).pod()
	p.log.at("Received path=a", func() { assert.NoError(t, os.Remove(p.path("a"))) })
	p.start().awaitBoth(contents{"a/b": "below"})
}

func TestANewDirectoryDeletesNothing(t *testing.T) {
	w := newWorld(t, contents{"a": "1", "both": "cluster"})
	require.NoError(t, w.pod().once())
	assert.Equal(t, contents{"a": "1", "both": "cluster"}, w.keys(t, ""))

	p := w.pod()
	p.write("seed", "image")
	p.write("both", "image")
	p.start()
	assert.Equal(t, "cluster", p.files()["both"], "the app must not start before the first sync")
	p.awaitBoth(contents{"a": "1", "both": "cluster", "seed": "image"})
	w.awaitLosers("image")
}

func TestAWipedDirectoryIsFilledAgain(t *testing.T) {
	for title, wipe := range map[string]func(*pod){
		"emptied": func(p *pod) {
			p.remove(".appstate")
			p.remove("a")
			p.remove("dir")
		},
		"replaced": func(p *pod) {
			require.NoError(p.t, os.Rename(p.dir, p.dir+"-old"))
			require.NoError(p.t, os.MkdirAll(p.dir, 0o777))
		},
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t, contents{"a": "1", "dir/b": "2"})
			p := w.pod()
			require.NoError(t, p.once())
			// The sync is held at a line of its log, so that it sees the wipe whole.
			p.log.at("Published", func() { wipe(p) })
			p.start().write("a", "edited")
			p.awaitLog("Published")
			p.awaitBoth(contents{"a": "edited", "dir/b": "2"})
			require.NoError(t, p.stop())
			assert.Equal(t, 1, p.link.Count(writes))
		})
	}
}

func TestARecreatedAppStateDeletesNothing(t *testing.T) {
	w := newWorld(t, contents{"old": "1", "both": "before"})
	running, stopped := w.pod().start(), w.pod()
	require.NoError(t, stopped.once())
	require.NoError(t, w.objects.Delete(t.Context(), name, metav1.DeleteOptions{}))
	running.awaitLog("the AppState does not exist")
	assert.Equal(t, contents{"old": "1", "both": "before"}, running.files())

	running.remove("both")
	w.create(v1alpha1.AppStateSpec{}, contents{"new": "2", "both": "after"})
	want := contents{"old": "1", "new": "2", "both": "after"}
	running.awaitBoth(want)

	w.set(nil, "old")
	require.NoError(t, stopped.once())
	assert.Equal(t, want, stopped.files())
	w.awaitLosers("before")
}

func TestAnOutageDeletesNothingAndEditsFollowIt(t *testing.T) {
	for title, fault := range map[string]faults.Fault{
		"cut": faults.LoseRequest, "hung": faults.Hang, "500": faults.Answer(500, 0), "403": faults.Answer(403, 0), "404": faults.Answer(404, 0),
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t, contents{"a": "1", "b": "1", "c": "1"})
			p := w.pod()
			p.options.timing.commit = 2 * time.Second
			heal := p.start().link.Always(faults.Any, fault)
			p.link.ExpireWatches()
			p.write("a", "offline")
			p.awaitLog(`Not synced|Cannot sync`)
			w.set(contents{"b": "2"})
			assert.Equal(t, "1", p.files()["c"])

			heal()
			p.awaitBoth(contents{"a": "offline", "b": "2", "c": "1"})
			assert.Empty(t, p.kept())
		})
	}
}

func TestARestartDuringAnOutageLetsTheAppWork(t *testing.T) {
	p := newWorld(t, contents{"a": "1"}).pod()
	require.NoError(t, p.once())
	heal := p.link.Always(faults.Any, faults.LoseRequest)
	p.start().write("a", "offline")
	heal()
	p.awaitBoth(contents{"a": "offline"})
}

func TestAKeyThatCannotBeAFileDeletesNothing(t *testing.T) {
	all := contents{"a": "file", "a/b": "below", "c/d": "below"}
	w := newWorld(t, all)
	p := w.pod().start()
	all["c"] = "file"
	w.set(contents{"c": "file"})
	p.awaitLog(`Skipped path=a/b err="the file \\"a\\" is in the way`)
	p.awaitLog(`Skipped path=c err="a directory of that name`)
	require.NoError(t, p.stop())
	require.NoError(t, p.once())
	assert.Equal(t, contents{"a": "file", "c/d": "below"}, p.files())
	assert.Equal(t, all, w.keys(t, ""))

	w.set(nil, "a", "c/d")
	require.NoError(t, p.once())
	assert.Equal(t, contents{"a/b": "below", "c": "file"}, p.files())
	assert.Zero(t, p.link.Count(writes))
}

func TestAWipeIsSurvivedWhileTheAppKeepsSaving(t *testing.T) {
	p := newWorld(t, contents{"a": "1"}).pod()
	p.options.timing.remove = 400 * time.Millisecond
	require.NoError(t, os.Rename(p.start().path(volume.MetaDir), p.dir+"-state"))
	require.Eventually(t, func() bool {
		p.write("b", "2")
		_, err := os.Stat(p.path(volume.StateFile))
		return err == nil
	}, testenv.Patience, testenv.Poll)
	p.awaitBoth(contents{"a": "1", "b": "2"})
}

func TestAWipeThatASaveOfTheStateOverlapsDeletesNothing(t *testing.T) {
	w := newWorld(t, contents{"a": "1", "b": "2"})
	p := w.pod()
	require.NoError(t, p.once())
	// The state is saved right after this line, so rm -r would fail to remove .appstate.
	p.log.at("Published", func() {
		for _, entry := range []string{volume.StateFile, ".appstate/work", "a", "b"} {
			p.remove(entry)
		}
	})
	p.start().write("a", "edited")
	p.awaitLog("Published")
	p.awaitBoth(contents{"a": "edited", "b": "2"})
}
