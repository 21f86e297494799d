//go:build !linux && !darwin

package volume

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }

func unlock(*os.File) {}

func (*Volume) removeDir(string) error { return errors.ErrUnsupported }

func ownedByUs(os.FileInfo) bool { return false }
