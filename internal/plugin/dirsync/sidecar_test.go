//go:build linux

package dirsync

import (
	"context"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestAnyBytesTravelBetweenPods(t *testing.T) {
	var binary []byte
	for b := range 256 {
		binary = append(binary, byte(b))
	}
	w := newWorld(t, nil)
	p, other := w.pod().start(), w.pod().start()
	want := contents{"empty": "", "binary": string(binary), `a b/-ü/$(x)\"`: "text\r\n"}
	for file, content := range want {
		p.write(file, content)
	}
	other.awaitBoth(want)
}

func TestADefaultIsAFileThatComesBack(t *testing.T) {
	w := newWorldWithSpec(t, v1alpha1.AppStateSpec{Defaults: contents{"bare": "default", "edited": "default"}}, nil)
	p := w.pod().start()
	p.write("edited", "override")
	p.awaitBoth(contents{"bare": "default", "edited": "override"})
	p.remove("bare")
	p.remove("edited")
	p.awaitBoth(contents{"bare": "default", "edited": "default"})
	require.NoError(t, p.stop())
	for _, entry := range w.store.Snapshot().List("") {
		assert.True(t, entry.Default, entry.Key)
	}
}

func TestARefusedFileStaysAndHoldsUpNoOther(t *testing.T) {
	w := newWorldWithSpec(t, v1alpha1.AppStateSpec{Types: []v1alpha1.KeyType{{Key: "mode", Enum: []string{"blue"}}}},
		contents{"mode": "blue", "ballast": strings.Repeat("x", 1_000_000)})
	p := w.pod()
	require.NoError(t, p.once())
	local := contents{"mode": "red", "huge": strings.Repeat("x", 17<<20), "big": strings.Repeat("x", 500_000), "a": "1", "z": "1"}
	for file, content := range local {
		p.write(file, content)
	}
	p.start()
	for _, report := range []string{`mode err=.*invalid`, `huge err=.*17825792 bytes`, `big err=.*too large`} {
		p.awaitLog(`"Not synced" path=` + report)
	}
	p.awaitLog("Published path=a")
	p.awaitLog("Published path=z")
	for file, content := range local {
		assert.True(t, p.files()[file] == content, file)
	}

	w.set(nil, "ballast")
	p.awaitLog("Resolved path=big")
	assert.ErrorContains(t, p.stop(), `2 files are not synced, such as "huge"`)
	assert.Equal(t, "blue", w.keys(t, "")["mode"])
	assert.Len(t, w.keys(t, "")["big"], 500_000)
}

func TestAValueThatBreaksItsTypeReachesNoFile(t *testing.T) {
	w := newWorldWithSpec(t, v1alpha1.AppStateSpec{Types: []v1alpha1.KeyType{{Key: "*.json", Type: "JSON"}}, Defaults: contents{"a.json": "{"}}, contents{"a.json": "1"})
	p := w.pod().start()
	p.awaitFiles(contents{"a.json": "1"})
	w.set(contents{"other": "x"}, "a.json")
	p.awaitLog(`"Not synced" path=a.json err=.*not valid JSON`)
	p.awaitFiles(contents{"a.json": "1", "other": "x"})
	assert.ErrorContains(t, w.pod().once(), `"a.json" is not synced`)

	w.set(contents{"a.json": "2"})
	p.awaitFiles(contents{"a.json": "2", "other": "x"})
}

func TestAnIdleSyncWritesNothing(t *testing.T) {
	w := newWorld(t, contents{"a": "1", "a/b": "clash", "../x": "no path"})
	p := w.pod()
	require.NoError(t, p.once())
	before, err := os.Stat(p.path(volume.StateFile))
	require.NoError(t, err)
	p.options.timing.rescan = time.Millisecond
	p.start()
	// A pass reports each link, so these lines show that passes have come and gone.
	for _, link := range []string{"x", "y", "z"} {
		require.NoError(t, os.Symlink("a", p.path(link)))
		p.awaitLog("Skipped path=" + link)
	}
	idle, err := os.Stat(p.path(volume.StateFile))
	require.NoError(t, err)
	require.NoError(t, p.stop())
	assert.Equal(t, before.ModTime(), idle.ModTime())
	assert.Zero(t, p.link.Count(writes))
}

func TestARescanFindsWhatNoEventAnnounced(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p, elsewhere := w.pod(), w.pod()
	p.options.timing.rescan = 100 * time.Millisecond
	require.NoError(t, os.Link(p.start().path("f"), elsewhere.path("f")))
	p.write("g", "seen")
	p.awaitKeys(contents{"f": "0", "g": "seen"})
	elsewhere.write("f", "1")
	p.awaitKeys(contents{"f": "1", "g": "seen"})
}

func TestReadOnlyUndoesEditsAndNeverWrites(t *testing.T) {
	w := newWorld(t, contents{"edited": "0", "deleted": "0", "remote": "0"})
	p := w.pod()
	p.options.ReadOnly = true
	p.start().write("extra", "mine")
	p.write("edited.tmp", "mine")
	p.rename("edited.tmp", "edited")
	p.remove("deleted")
	w.set(nil, "remote")
	p.awaitFiles(contents{"edited": "0", "deleted": "0", "extra": "mine"})
	require.NoError(t, p.stop())
	assert.Equal(t, []string{"mine"}, p.kept())
	assert.Zero(t, p.link.Count(writes))
}

func TestTheAppIsNotifiedOfRemoteChangesUntilItAnswers(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p, seen := w.pod(), make(chan string, 100)
	var calls atomic.Int32
	app := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
		seen <- r.Method + " " + r.URL.Path + " " + p.files()["f"]
	}))
	defer app.Close()
	p.options.NotifyURL = app.URL + "/reload"
	p.start().write("f", "local")
	p.awaitLog("Published")
	w.set(contents{"f": "remote"})
	p.eventually(func(t *assert.CollectT) { assert.Len(t, seen, 2) })
	require.NoError(t, p.stop())
	assert.Equal(t, []string{"POST /reload remote", "POST /reload remote"}, []string{<-seen, <-seen})
	assert.Empty(t, seen)
}

func TestASyncWhoseTermIsOverEnds(t *testing.T) {
	w := newWorld(t, nil)
	p := w.pod()
	open := p.options.Open
	p.options.Open = func(ctx context.Context) (*store.Store, store.Client, error) {
		st, _, err := open(ctx)
		require.NoError(t, err)
		return st, st.Fenced(store.Fence{Namespace: w.namespace, Name: name, UID: st.Snapshot().UID(), Term: 1}), nil
	}
	p.write("f", "1")
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	require.ErrorIs(t, Run(ctx, p.options), store.ErrNotLeader)
	assert.NoError(t, ctx.Err())
	assert.Empty(t, w.keys(t, ""))
}

func TestNewEntriesAreAsOpenAsTheDirectory(t *testing.T) {
	w := newWorld(t, contents{"dir/f": "0"})
	for _, c := range []struct {
		root, dir, file fs.FileMode
		readOnly        bool
	}{{0o777, 0o777, 0o666, false}, {0o750, 0o750, 0o640, false}, {0o777, 0o755, 0o444, true}} {
		p := w.pod()
		p.options.ReadOnly = c.readOnly
		require.NoError(t, os.Chmod(p.dir, c.root))
		require.NoError(t, p.once())
		mode := func(file string) fs.FileMode {
			info, err := os.Stat(p.path(file))
			require.NoError(t, err)
			return info.Mode().Perm()
		}
		assert.Equal(t, c.dir, mode("dir"))
		assert.Equal(t, c.file, mode("dir/f"))

		require.NoError(t, os.Chmod(p.path("dir/f"), c.file|0o100))
		w.set(contents{"dir/f": p.dir})
		require.NoError(t, p.once())
		assert.Equal(t, c.file|0o100, mode("dir/f"))
	}
}

func TestTheSidecarAndTheAppMayBeDifferentUsers(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can run processes as other users")
	}
	w := newWorld(t, contents{"dir/f": "0", "g": "0"})
	history, p := w.history(), w.pod()
	require.NoError(t, os.Chmod(filepath.Dir(p.dir), 0o755))
	require.NoError(t, os.Chmod(p.dir, 0o777))
	app := func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-ec", "umask 022; "+script)
		cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000, Gid: 1000}}
		return cmd
	}
	p.process(65532)
	p.awaitFiles(contents{"dir/f": "0", "g": "0"})
	require.NoError(t, app("printf 1 > dir/f; printf 1 > g.tmp; mv g.tmp g").Run())
	p.awaitKeys(contents{"dir/f": "1", "g": "1"})

	// The kernel tells the sidecar nothing about the app's own file: only events do.
	writer := app("exec > g; printf half; read -r line || printf ' and half'")
	resume, err := writer.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, writer.Start())
	p.awaitLog(`path=g err="the file is open`)
	require.NoError(t, resume.Close())
	require.NoError(t, writer.Wait())
	p.awaitKeys(contents{"dir/f": "1", "g": "half and half"})
	assert.NotContains(t, history(), "Updated g=half")

	w.set(contents{"dir/f": "2", "g": "2"})
	p.awaitBoth(contents{"dir/f": "2", "g": "2"})
	require.NoError(t, app("umask 077; printf private > g.tmp; mv g.tmp g").Run())
	p.awaitLog(`"Not synced" path=g err=.*permission denied`)
	assert.Equal(t, "2", w.keys(t, "")["g"])
}
