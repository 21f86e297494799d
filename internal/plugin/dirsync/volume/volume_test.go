//go:build linux

package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func watched(t *testing.T) *Volume {
	v, err := Open(t.TempDir(), Options{Watch: true, MaxFileBytes: 1 << 20})
	require.NoError(t, err)
	t.Cleanup(v.Close)
	return v
}

func (v *Volume) put(t *testing.T, path, content string) {
	require.NoError(t, v.root.WriteFile(path, []byte(content), 0o644))
}

func (v *Volume) content(t *testing.T, path string) string {
	content, err := v.root.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func (v *Volume) file(t *testing.T, path string) File {
	tree, err := v.Scan(false)
	require.NoError(t, err)
	file, err := tree.Get(path)
	require.NoError(t, err)
	return file
}

func TestMovesByLinkDoWhatAtomicRenamesDo(t *testing.T) {
	v := watched(t)
	require.NoError(t, v.Stage("first", "f", []byte("1")))
	require.ErrorIs(t, v.exchangeByLink("first", "f"), fs.ErrNotExist)
	require.NoError(t, v.createByLink("first", "f"))
	require.NoError(t, v.Stage("second", "f", []byte("2")))
	require.ErrorIs(t, v.createByLink("second", "f"), fs.ErrExist)
	require.NoError(t, v.exchangeByLink("second", "f"))

	assert.Equal(t, "2", v.content(t, "f"))
	assert.Equal(t, "1", v.content(t, Slot("second").path()))
	names, err := v.list(workDir)
	require.NoError(t, err)
	assert.Equal(t, []string{"second"}, names)
}

func TestAnExchangeByLinkThatWasCutShortIsFinishedOrUndone(t *testing.T) {
	v := watched(t)
	v.put(t, workDir+"/early", "staged")
	v.put(t, workDir+"/early.old", "still in place")
	v.put(t, workDir+"/late.old", "displaced")
	slots, err := v.Slots()
	require.NoError(t, err)
	assert.ElementsMatch(t, []Slot{"early", "late"}, slots)
	assert.Equal(t, "staged", v.content(t, workDir+"/early"))
	assert.Equal(t, "displaced", v.content(t, workDir+"/late"))
}

func TestKeptFilesAreBounded(t *testing.T) {
	v := watched(t)
	keep := func(slot Slot) []string {
		v.put(t, slot.path(), "loser")
		_, err := v.Keep(slot, "dir/"+strings.Repeat("é", 127))
		require.NoError(t, err)
		names, err := v.list(keptDir)
		require.NoError(t, err)
		slices.Sort(names)
		return names
	}
	keep("0")
	for n := range maxKeptFiles - 1 {
		v.put(t, fmt.Sprintf("%s/1%04d", keptDir, n), "")
	}
	names := keep("2")
	assert.Len(t, names, maxKeptFiles)
	assert.Equal(t, "10000", names[0])

	require.NoError(t, os.Truncate(filepath.Join(v.dir, keptDir, names[len(names)-2]), maxKeptBytes))
	assert.Len(t, keep("3"), 2)
}

func TestAWriterIsStillWaitedForAfterEventsWereLost(t *testing.T) {
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	require.NoError(t, err)
	queue, err := strconv.Atoi(strings.TrimSpace(string(limit)))
	require.NoError(t, err)
	v := watched(t)
	for _, path := range []string{"f", "a", "b"} {
		v.put(t, path, "whole")
	}
	require.False(t, v.file(t, "f").Busy)

	// Events in turn for two files are not merged, and the lock keeps them unread.
	v.writers.mu.Lock()
	for n := range queue + 1 {
		assert.NoError(t, os.Chmod(filepath.Join(v.dir, []string{"a", "b"}[n%2]), 0o644))
	}
	writer, err := v.root.Create("f")
	v.writers.mu.Unlock()
	require.NoError(t, err)

	assert.True(t, v.file(t, "f").Busy)
	require.NoError(t, writer.Close())
	assert.Equal(t, Sum(nil), v.file(t, "f").Digest)
}

func TestAWriterIsWaitedForInADirectoryThatWasMadeAgain(t *testing.T) {
	v := watched(t)
	require.NoError(t, v.root.Mkdir("dir", 0o755))
	v.put(t, "dir/f", "whole")
	require.Eventually(t, func() bool { return !v.file(t, "dir/f").Busy }, time.Minute, time.Millisecond)

	// The lock keeps the new directory from being watched until the write has begun.
	v.writers.mu.Lock()
	err := errors.Join(v.root.RemoveAll("dir"), v.root.Mkdir("dir", 0o755))
	writer, createErr := v.root.Create("dir/f")
	v.writers.mu.Unlock()
	require.NoError(t, errors.Join(err, createErr))

	assert.True(t, v.file(t, "dir/f").Busy)
	require.NoError(t, writer.Close())
	assert.Equal(t, Sum(nil), v.file(t, "dir/f").Digest)
}

func TestAScanOfChangesLooksOnlyAtWhatChanged(t *testing.T) {
	v := watched(t)
	require.NoError(t, v.root.MkdirAll("a/b", 0o755))
	for _, path := range []string{"f", "still", "a/still", "a/b/f"} {
		v.put(t, path, "0")
	}
	seen := func(others ...string) []string {
		tree, err := v.ScanChanged(others)
		require.NoError(t, err)
		return slices.Compact(slices.Sorted(slices.Values(tree.Seen)))
	}
	assert.Equal(t, []string{"a/b/f", "a/still", "f", "still"}, seen())
	assert.Empty(t, seen())
	v.put(t, "f", "1")
	assert.Equal(t, []string{"absent/f", "f"}, seen("absent/f"))
	require.NoError(t, v.root.Rename("a/b", "c"))
	assert.Equal(t, []string{"a/b", "a/b/f", "c", "c/f"}, seen())
}

func TestScansOfChangesAgreeWithAFullScan(t *testing.T) {
	v, random := watched(t), rand.New(rand.NewPCG(1, 2))
	path := func() string { return []string{"a", "b", "a/a", "a/b", "b/a", "a/a/a", "b/a/b"}[random.IntN(7)] }
	// A step that cannot work fails, and changes nothing.
	steps := []func(string) error{
		func(p string) error { return v.root.WriteFile(p, []byte(path()), 0o644) },
		func(p string) error { return v.root.MkdirAll(p, 0o755) },
		func(p string) error { return v.root.Rename(p, path()) },
		func(p string) error { return v.root.Symlink("/outside", p) },
		v.root.RemoveAll,
	}
	files := func(tree *Tree, err error) map[string]string {
		require.NoError(t, err)
		found := map[string]string{}
		for path, e := range tree.entries {
			found[path] = fmt.Sprint(e.isDir(), e.err, e.Digest)
		}
		return found
	}
	for range 500 {
		for range 1 + random.IntN(4) {
			_ = steps[random.IntN(len(steps))](path())
		}
		require.Equal(t, files(v.ScanChanged(nil)), files(v.Scan(true)))
	}
}

func TestARefusedLeaseMeansNothingOnANetworkFileSystem(t *testing.T) {
	assert.Equal(t, MaybeOpen, refusedLease(unix.NFS_SUPER_MAGIC))
	assert.Equal(t, MaybeOpen, refusedLease(unix.SMB2_SUPER_MAGIC))
	assert.Equal(t, StillOpen, refusedLease(unix.EXT4_SUPER_MAGIC))
}

func TestACreatedDirectoryIsAsOpenAsItsParentButNotSticky(t *testing.T) {
	parent := t.TempDir()
	require.NoError(t, os.Chmod(parent, 0o777|fs.ModeSticky))
	v, err := Open(filepath.Join(parent, "a", "b"), Options{Watch: true})
	require.NoError(t, err)
	defer v.Close()
	assert.Equal(t, fs.ModeDir|0o777, v.mode)
}

func FuzzCheckPath(f *testing.F) {
	for _, path := range []string{"a/b", "../x", "/etc/x", "a//b", "a/.", ".APPSTATE/x", "a\x00", "é"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if CheckPath(path) == nil {
			assert.True(t, filepath.IsLocal(path))
			assert.Equal(t, "/dir/"+path, filepath.Join("/dir", path))
			assert.NotContains(t, strings.Split(path, "/"), MetaDir)
		}
	})
}

func FuzzParseEvents(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00f\x00\x00\x00"))
	f.Add([]byte(strings.Repeat("\xff", 20)))
	f.Fuzz(func(t *testing.T, buffer []byte) {
		used := 0
		for e := range parseEvents(buffer) {
			used += unix.SizeofInotifyEvent + len(e.name)
			assert.False(t, strings.HasSuffix(e.name, "\x00"))
		}
		assert.LessOrEqual(t, used, len(buffer))
	})
}

func TestAClosedVolumeIsFreeWhileAChildProcessStillHasItsDescriptors(t *testing.T) {
	dir := t.TempDir()
	v, err := Open(dir, Options{})
	require.NoError(t, err)
	inherited, err := unix.Dup(int(v.meta.Fd()))
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Close(inherited)) }()
	v.Close()

	v, err = Open(dir, Options{})
	require.NoError(t, err)
	v.Close()
}
