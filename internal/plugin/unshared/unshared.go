// Package unshared recognises the files that a command must not publish just because they lie
// in its directory. All who may view the namespace can read an AppState, and other pods act on
// what they find there.
package unshared

import (
	"bytes"
	"errors"
	"regexp"
)

// maxLockBytes is room for a process id, a host and a time. A longer *.lock lists dependencies.
const maxLockBytes = 256

var (
	privateKey   = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY`)
	pidName      = regexp.MustCompile(`\.pid$`)
	lockName     = regexp.MustCompile(`(^|\.)(lock|LOCK|lck)$`)
	dependencies = regexp.MustCompile(`^(Cargo|Chart|Gemfile|Pipfile|Podfile|bun|composer|deno|flake|mix|poetry|pubspec|uv|yarn)\.lock$`)
	databaseLog  = regexp.MustCompile(`-(wal|shm|journal)$`)
)

// ErrPrivateKey is the reason for a file that is a secret.
var ErrPrivateKey = errors.New("it holds a private key, which all who may view the namespace could read")

// Check says why a file with this base name and content should stay where it is, or returns nil.
func Check(name string, content []byte) error {
	switch {
	case privateKey.Match(bytes.ReplaceAll(content, []byte{0}, nil)): // without its zeros, UTF-16 matches too
		return ErrPrivateKey
	case bytes.HasPrefix(content, []byte("SQLite format 3\x00")), databaseLog.MatchString(name):
		return errors.New("it is part of an SQLite database, which a copy would corrupt")
	case pidName.MatchString(name), lockName.MatchString(name) && len(content) <= maxLockBytes && !dependencies.MatchString(name):
		return errors.New("it is one process's lock or pid file, which would mislead others")
	}
	return nil
}
