// Package volume is the file system side of a synced directory. It finds out which
// files are whole, and replaces files without destroying what was there.
//
// Paths are relative to the directory and separated by slashes. No call reads or
// writes outside the directory, whatever links it holds.
package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The volume's own files.
const (
	MetaDir      = ".appstate"
	StateFile    = MetaDir + "/state.json"
	versionsFile = MetaDir + "/versions.json"
	workDir      = MetaDir + "/work"
	keptDir      = MetaDir + "/conflicts"
)

// Options configure [Open].
type Options struct {
	// Watch follows writers as they open and close files. It needs Linux.
	Watch bool
	// ReadOnly withholds the permission to write from new files.
	ReadOnly bool
	// MaxFileBytes is the size above which a file is not read.
	MaxFileBytes int64
	// MaxPathBytes, unless zero, keeps scans out of directories that leave no room for a name.
	MaxPathBytes int
	// Ignore, unless nil, reports whether scans are to leave a file or a directory alone. It
	// must be safe for concurrent use.
	Ignore func(path string, isDir bool) bool
}

// Volume is a directory that this process alone syncs. Only Stage and Read may be
// called concurrently.
type Volume struct {
	dir     string
	options Options
	root    *os.Root
	// meta is held open for its lock.
	meta *os.File
	// mode is that of the directory, which new entries copy.
	mode    fs.FileMode
	writers *writers
	tree    Tree
	// scans counts the scans so far.
	scans   uint64
	journal *os.File
}

// Open locks a directory, which it creates if need be.
func Open(dir string, options Options) (*Volume, error) {
	if err := Supported(options.Watch); err != nil {
		return nil, err
	}
	v := &Volume{options: options, tree: Tree{entries: map[string]*entry{}}}
	if err := v.open(dir); err != nil {
		v.Close()
		return nil, fmt.Errorf("open directory %q: %w", dir, err)
	}
	return v, nil
}

func (v *Volume) open(dir string) (err error) {
	if v.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := v.create(v.dir); err != nil {
		return err
	}
	if v.root, err = os.OpenRoot(v.dir); err != nil {
		return err
	}
	info, err := v.root.Stat(".")
	if err != nil {
		return err
	}
	v.mode = info.Mode()
	for _, own := range []string{MetaDir, workDir} {
		if err := v.ensureDir(own, v.ownDirMode()); err != nil {
			return err
		}
	}
	if v.meta, err = v.root.Open(MetaDir); err != nil {
		return err
	}
	if err := lock(v.meta); err != nil {
		return err
	}
	if v.options.Watch {
		v.writers, err = watchWriters(v.dir, v.enters)
	}
	return err
}

// create makes a missing directory. One that is watched is there to be shared, so
// it is as open as its parent, whatever the umask.
func (v *Volume) create(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := v.create(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return nil // another process has just made it
	} else if err != nil || !v.options.Watch {
		return err
	}
	parent, err := os.Stat(filepath.Dir(dir))
	if err != nil {
		return err
	}
	return os.Chmod(dir, parent.Mode()&(fs.ModePerm|fs.ModeSetgid)|0o700)
}

// Close releases the directory.
func (v *Volume) Close() {
	v.closeJournal()
	if v.writers != nil {
		v.writers.close()
	}
	if v.meta != nil {
		unlock(v.meta)
		_ = v.meta.Close()
	}
	if v.root != nil {
		_ = v.root.Close()
	}
}

// Changed receives when the directory is worth another scan. It is nil unless the
// volume is watched.
func (v *Volume) Changed() <-chan struct{} {
	if v.writers == nil {
		return nil
	}
	return v.writers.changed
}

// Sticky reports whether users cannot replace each other's files in the directory.
func (v *Volume) Sticky() bool { return v.mode&fs.ModeSticky != 0 }

// Wiped reports whether the directory, or the state saved in it, has been removed
// or replaced since it was opened.
func (v *Volume) Wiped() bool {
	locked, err := v.meta.Stat()
	if err != nil {
		return true
	}
	if now, err := os.Lstat(filepath.Join(v.dir, MetaDir)); err != nil || !os.SameFile(locked, now) {
		return true
	}
	_, stateErr := v.root.Lstat(StateFile)
	_, workErr := v.root.Lstat(workDir)
	return stateErr != nil || workErr != nil
}

// writeNew creates a whole file, or leaves none.
func (v *Volume) writeNew(name string, content []byte, mode fs.FileMode, flush bool) error {
	file, err := v.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(mode)); err == nil && flush {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = v.root.Remove(name)
	}
	return err
}

// syncDir ignores errors, since not every file system can flush a directory.
func (v *Volume) syncDir(name string) {
	if dir, err := v.openDir(name); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// openDir goes through ".", so that it fails on a pipe where opening would block.
func (v *Volume) openDir(name string) (*os.File, error) { return v.root.Open(name + "/.") }

// ensureDir creates a directory unless there is one. A link to one does not count.
func (v *Volume) ensureDir(name string, mode fs.FileMode) error {
	info, err := v.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := v.root.Mkdir(name, mode.Perm()); err != nil {
			return err
		}
		return v.root.Chmod(name, mode)
	case err == nil && !info.IsDir():
		return fmt.Errorf("%q is not a directory", name)
	}
	return err
}

func (v *Volume) ownDirMode() fs.FileMode { return v.mode&(0o755|fs.ModeSetgid) | 0o700 }

func (v *Volume) ownFileMode() fs.FileMode { return v.mode&0o644 | 0o600 }

func (v *Volume) dirMode() fs.FileMode {
	if v.options.ReadOnly {
		return v.ownDirMode()
	}
	return v.mode&(fs.ModePerm|fs.ModeSetgid) | 0o700
}

func (v *Volume) fileMode() fs.FileMode {
	if v.options.ReadOnly {
		return v.mode&0o444 | 0o400
	}
	return v.mode&0o666 | 0o600
}
