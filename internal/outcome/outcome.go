// Package outcome has the errors with which the library's calls end, so that every
// layer can return them. Package store exports and documents them.
package outcome

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
)

// See the errors of the same names in package store.
var (
	ErrNotFound        = errors.New("key not found")
	ErrNoAppState      = errors.New("the AppState does not exist")
	ErrExists          = errors.New("key exists")
	ErrVersionMismatch = errors.New("version mismatch")
	ErrNotLeader       = errors.New("not the leader")
	ErrTooLarge        = errors.New("too large")
	ErrInvalid         = errors.New("invalid")
	ErrOutcomeUnknown  = errors.New("outcome unknown")
	ErrCorrupt         = format.ErrCorrupt
	ErrClosed          = errors.New("the store is closed")
)

// Invalid makes err match [ErrInvalid], unless it is nil.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrInvalid, err)
}

// ForKey names a key in an error, unless that is nil.
func ForKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.520q: %w", key, err)
}

// NotHeld makes err match [ErrNotLeader] without its words. It is for a lock, a partition or a
// session that is over, whose holder never led.
func NotHeld(err error) error { return notHeld{err} }

type notHeld struct{ error }

func (e notHeld) Unwrap() []error { return []error{ErrNotLeader, e.error} }

// Interrupted is the error of a call whose context ended before the call had any
// effect. lastFailure, if not nil, is what the call was retrying.
func Interrupted(ctx context.Context, lastFailure error) error {
	err := ctx.Err()
	switch cause := context.Cause(ctx); {
	case describesOneCall(cause):
		// The cause is another call's result, as in an errgroup. Wrapping it would
		// make it match as this call's.
		err = fmt.Errorf("%w: %s", err, cause.Error())
	case !errors.Is(err, cause):
		err = fmt.Errorf("%w: %w", err, cause)
	}
	return WithLastFailure(err, lastFailure)
}

func describesOneCall(err error) bool {
	results := []error{ErrNotFound, ErrNoAppState, ErrExists, ErrVersionMismatch, ErrTooLarge, ErrInvalid, ErrOutcomeUnknown}
	return slices.ContainsFunc(results, func(result error) bool { return errors.Is(err, result) })
}

// WithLastFailure adds a retried failure to err as text, so that errors.Is does not match it.
func WithLastFailure(err, lastFailure error) error {
	if lastFailure == nil {
		return err
	}
	return fmt.Errorf("%w (last failure: %s)", err, lastFailure.Error())
}
