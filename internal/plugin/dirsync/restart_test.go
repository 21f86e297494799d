//go:build linux

package dirsync

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestAnEditWhileTheSidecarIsDeadIsPublished(t *testing.T) {
	w := newWorld(t, contents{"edited": "0", "deleted": "0", "remote": "0"})
	p := w.pod()
	sidecar := p.process(os.Getuid())
	p.awaitFiles(contents{"edited": "0", "deleted": "0", "remote": "0"})
	kill(sidecar)

	p.write("edited", "1")
	p.write("created", "1")
	p.remove("deleted")
	w.set(contents{"remote": "1"})
	sidecar = p.process(os.Getuid())
	p.awaitBoth(contents{"edited": "1", "created": "1", "remote": "1"})

	p.write("edited", "last")
	p.write("f.new", "last")
	p.remove("created")
	require.NoError(t, sidecar.Process.Signal(syscall.SIGTERM))
	require.NoError(t, sidecar.Wait())
	assert.Equal(t, contents{"edited": "last", "f.new": "last", "remote": "1"}, w.keys(t, ""))
	assert.Empty(t, p.kept())
}

// One file changes only in the directory and one only in the AppState, so any conflict is a false one.
func TestKillsAtAnyMomentCauseNoConflict(t *testing.T) {
	w := newWorld(t, contents{"local": "0", "remote": "0"})
	p, moments := w.pod(), rand.New(rand.NewPCG(1, 1))
	require.NoError(t, p.once())
	want := contents{}
	for round := range 12 {
		sidecar := p.process(os.Getuid())
		p.eventually(func(t *assert.CollectT) { assert.Subset(t, p.files(), want) })
		for step := range 3 {
			value := fmt.Sprint(round, step)
			want = contents{"local": value, "remote": value}
			p.write("local", value)
			w.set(contents{"remote": value})
			time.Sleep(time.Duration(moments.IntN(50_000)) * time.Microsecond)
		}
		kill(sidecar)
	}
	require.NoError(t, p.once())
	p.awaitBoth(want)
	assert.Empty(t, p.kept())
}

func TestEditsArePublishedWhileTheStateCannotBeSaved(t *testing.T) {
	w := newWorld(t, contents{"local": "0", "remote": "0"})
	p := w.pod()
	require.NoError(t, p.once())
	p.write(volume.StateFile+".next/in the way", "")
	p.start().write("local", "1")
	w.set(contents{"remote": "1"})
	p.awaitLog(`"Not synced" path=remote err="save the state`)
	w.awaitKeys(contents{"local": "1", "remote": "1"})
	assert.Equal(t, "0", p.files()["remote"])

	p.rename(volume.StateFile+".next", volume.MetaDir+"/gone")
	p.awaitBoth(contents{"local": "1", "remote": "1"})
	assert.Empty(t, p.kept())
}

func TestACrashBetweenTwoMovesConfusesNeitherWithAnEdit(t *testing.T) {
	w := newWorld(t, contents{"a": "0", "b": "0", "c": "0", "d": "0"})
	p, crashed := w.pod(), new(*pod)
	require.NoError(t, p.once())
	w.set(contents{"a": "1", "b": "1", "c": "1"}, "d")
	p.log.at("Received path=b", func() { *crashed = p.clone() })
	require.NoError(t, p.once())

	p = *crashed
	require.Equal(t, contents{"a": "1", "b": "1", "c": "0", "d": "0"}, p.files())
	p.write("a", "edited")
	w.set(contents{"b": "0"})
	require.NoError(t, p.once())
	p.awaitBoth(contents{"a": "edited", "b": "0", "c": "1"})
	assert.Empty(t, p.kept())
}

func TestACrashRightAfterAMoveKeepsWhatItDisplaced(t *testing.T) {
	w := newWorld(t, contents{"f": "remote"})
	p, crashed := w.pod(), new(*pod)
	p.write("f", "local")
	p.log.at("Received", func() { *crashed = p.clone() })
	p.options.ReadOnly = true
	require.NoError(t, p.once())
	require.NoError(t, (*crashed).once())
	w.awaitLosers("local")
}

func TestACrashRightAfterACommitIsNoConflict(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p, crashed := w.pod(), new(*pod)
	require.NoError(t, p.once())
	p.write("f", "1")
	p.link.Once(writes, faults.LoseReply(func() { *crashed = p.clone() }))
	require.NoError(t, p.once())

	p = *crashed
	p.write("f", "2")
	require.NoError(t, p.once())
	assert.Equal(t, contents{"f": "2"}, w.keys(t, ""))
	assert.Empty(t, p.kept())
}

func TestAWriteThatLandsAfterARestartDoesNotUndoALaterEdit(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p := w.pod()
	require.NoError(t, p.once())
	p.write("f", "1")
	held := p.link.Hold(writes)
	heal := p.link.Always(writes, faults.Hang)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-held.Caught
		cancel()
	}()
	options := p.options
	options.Once = true
	require.ErrorContains(t, Run(ctx, options), "outcome unknown")
	heal()

	p.write("f", "0")
	history := w.history()
	p.start()
	_, err := held.Deliver()
	require.NoError(t, err)
	p.awaitLog("Published")
	assert.Equal(t, []string{"Updated f=1", "Updated f=0"}, history())
}

// loseAPush edits a file, and ends a run while the write is on its way. It never arrives.
func (p *pod) loseAPush(file, content string) {
	p.write(file, content)
	held := p.link.Hold(writes)
	defer p.link.Always(writes, faults.Hang)()
	ctx, cancel := context.WithCancel(p.t.Context())
	go func() {
		<-held.Caught
		cancel()
	}()
	options := p.options
	options.Once = true
	require.ErrorContains(p.t, Run(ctx, options), "outcome unknown")
}

func TestAnotherPodsCommitOfEqualContentIsNotTakenForOurOwn(t *testing.T) {
	w := newWorld(t, contents{"undone": "0", "edited": "0"})
	p := w.pod()
	require.NoError(t, p.once())
	p.loseAPush("undone", "1")
	p.write("undone", "0")
	p.loseAPush("edited", "1")
	p.write("edited", "2")

	w.set(contents{"undone": "1", "edited": "1"})
	require.NoError(t, p.once())
	assert.Equal(t, contents{"undone": "1", "edited": "1"}, w.keys(t, ""))
	assert.Equal(t, contents{"undone": "1", "edited": "1"}, p.files())
	w.awaitLosers("2")
}

func TestDamagedVersionsCostAConflictAndNoContent(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p := w.pod()
	require.NoError(t, p.once())
	p.loseAPush("f", "1")
	p.write("f", "2")
	p.write(".appstate/versions.json", "") // as a power cut can leave it
	w.set(contents{"f": "1"})
	require.NoError(t, p.once())
	p.awaitBoth(contents{"f": "1"})
	w.awaitLosers("2")
}

func TestAFlushThatCannotFinishSaysSo(t *testing.T) {
	p := newWorld(t, contents{"f": "0"}).pod()
	p.options.timing.flush = 500 * time.Millisecond
	p.start().link.Always(writes, faults.Hang)
	p.write("f", "1")
	assert.ErrorContains(t, p.stop(), `"f" is not synced`)
}

// The fixture is a directory as a crash left it, with every kind of entry. Later
// builds must go on from it, so it is never regenerated.
func TestAVersion1DirectoryIsResumed(t *testing.T) {
	w := newWorld(t, contents{
		"conf/same": "base\n", "conf/edited": "base\n", "conf/deleted": "base\n", "conf/sent": "sent\n",
		"conf/moved": "base\n", "conf/staged": "remote\n", "conf/sub/lost": "remote\n", "conf/removed": "base\n",
	})
	p := w.pod()
	p.options.Prefix = "conf/"
	require.NoError(t, os.CopyFS(p.dir, os.DirFS("testdata/v1")))
	saved, err := os.ReadFile(p.path(volume.StateFile))
	require.NoError(t, err)
	p.write(volume.StateFile, strings.NewReplacer("NAMESPACE", w.namespace, "UID", string(w.store.Snapshot().UID())).Replace(string(saved)))

	require.NoError(t, p.once())
	want := contents{"same": "base\n", "edited": "local\n", "sent": "local\n", "moved": "base\n", "staged": "remote\n", "sub/lost": "remote\n", "removed": "base\n"}
	assert.Equal(t, want, p.files())
	for path, content := range want {
		assert.Equal(t, content, w.keys(t, "")["conf/"+path], path)
	}
	assert.Len(t, w.keys(t, ""), len(want))
	assert.Equal(t, contents{".appstate/conflicts/20260102T030405Z-LOSTLOST/conf/sub/lost": "local\n"}, w.keys(t, conflictPrefix))
}

func TestAStateThatCannotBeTrustedIsRefusedAndLeftAlone(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	for saved, want := range map[string]string{
		`{"version": 3, "files": []}`:                          "it has version 3, and this build reads up to 2",
		`{"version": 1, "files": {"f": "`:                      "unexpected end of JSON",
		`{"version": 1, "files": {"../f": ""}}`:                "an empty part",
		`{"version": 1, "moves": [{"slot": "../../f"}]}`:       "no valid slot",
		`{"version": 1, "uid": "1", "namespace": "elsewhere"}`: `it is a copy of appstate "elsewhere/"`,
	} {
		p := w.pod()
		p.write(volume.StateFile, saved)
		err := p.once()
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, fmt.Sprintf("remove %q", filepath.Join(p.dir, volume.StateFile)))
		assert.Equal(t, contents{"state.json": saved}, regularFiles(p.path(volume.MetaDir)))
	}
}

func TestShortRunsLeaveNoDisplacedFilesBehind(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p := w.pod()
	require.NoError(t, p.once())
	w.set(contents{"f": "1"})
	p.eventually(func(t *assert.CollectT) {
		assert.NoError(t, p.once())
		assert.Empty(t, regularFiles(p.path(".appstate/work")))
	})
	assert.Equal(t, contents{"f": "1"}, p.files())
}

// The fixture is the state of 256 files, as a killed run left it. Only its journal knows
// that f000 and f003 were edited, f001 deleted, f002 received and new created.
func TestAVersion2StateIsResumedWithItsJournal(t *testing.T) {
	synced := contents{}
	for i := range 256 {
		synced[fmt.Sprintf("f%03d", i)] = "base\n"
	}
	maps.Copy(synced, contents{"f000": "local\n", "f002": "remote", "f003": "local\n", "new": "local\n"})
	delete(synced, "f001")
	w := newWorld(t, synced)
	p := w.pod()
	require.NoError(t, os.CopyFS(p.dir, os.DirFS("testdata/v2")))
	saved, err := os.ReadFile(p.path(volume.StateFile))
	require.NoError(t, err)
	p.write(volume.StateFile, strings.NewReplacer(
		`"default"`, `"`+w.namespace+`"`, `"notes"`, `"`+name+`"`, "11e572b1-624a-4750-aace-9de5f90e62f7", string(w.store.Snapshot().UID()),
	).Replace(string(saved)))

	// Without the journal, each of these changes would lose a conflict.
	maps.Copy(synced, contents{"f000": "again", "f001": "again", "f002": "again"})
	delete(synced, "new")
	for path, content := range synced {
		p.write(path, content)
	}
	require.NoError(t, p.once())
	assert.Equal(t, synced, w.keys(t, ""))
	assert.Empty(t, w.keys(t, conflictPrefix))
}
