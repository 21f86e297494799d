package store

import (
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// The errors to match with [errors.Is]. None of them matches another.
var (
	// ErrNotFound means that the key has no value.
	ErrNotFound = outcome.ErrNotFound
	// ErrNoAppState means that the AppState itself does not exist.
	ErrNoAppState = outcome.ErrNoAppState
	// ErrExists means that the condition [IfAbsent] failed.
	ErrExists = outcome.ErrExists
	// ErrVersionMismatch means that the condition [IfVersion] failed.
	ErrVersionMismatch = outcome.ErrVersionMismatch
	// ErrNotLeader means that the term or the grant of a fenced handle is over, or that the
	// session of an [Ephemeral] put has ended.
	ErrNotLeader = outcome.ErrNotLeader
	// ErrTooLarge means that the write would pass a limit. [TooLargeError] has the numbers.
	ErrTooLarge = outcome.ErrTooLarge
	// ErrInvalid means that an argument or a value is not acceptable.
	ErrInvalid = outcome.ErrInvalid
	// ErrOutcomeUnknown means that a write was sent, and may have been committed
	// or may be yet. It is never applied twice.
	ErrOutcomeUnknown = outcome.ErrOutcomeUnknown
	// ErrCorrupt means that what is stored cannot be read. The message says how to mend it.
	// Snapshots keep the last keys that could be read.
	ErrCorrupt = outcome.ErrCorrupt
	// ErrUnsupported means that this program, or the cluster's CRDs, are too old for a
	// feature that is in use. The message says what to upgrade.
	ErrUnsupported = format.ErrUnsupported
	// ErrClosed means that the store has been closed.
	ErrClosed = outcome.ErrClosed
)

// TooLargeError matches [ErrTooLarge]. Its fields Bytes and Keys are what the AppState would have
// held after the write, and MaxBytes and MaxKeys are the limits.
type TooLargeError = outcome.TooLargeError
