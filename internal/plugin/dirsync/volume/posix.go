//go:build linux || darwin

package volume

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"
)

// lock lasts until unlock, or until the process dies.
func lock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another sync is using it")
	}
	return os.NewSyscallError("flock", err)
}

// unlock does not wait for the file's last descriptor to be closed. A child process that is being started has a copy of each.
func unlock(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }

func ownedByUs(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// removeDir, unlike [os.Root.Remove], spares a file that has taken the directory's place.
func (v *Volume) removeDir(dir string) error {
	parent, err := v.openDir(path.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Unlinkat(int(parent.Fd()), path.Base(dir), unix.AT_REMOVEDIR)
}
