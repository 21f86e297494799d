package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// EditSessions makes a transition that touches no key.
func (d *Draft) EditSessions(transition locks.Transition) error {
	result, err := d.Sessions.After(transition, max(d.Tokens, d.Meta.TokenFloor()))
	switch {
	case errors.Is(err, locks.ErrSessionsFull):
		return fmt.Errorf("%w: %w", outcome.ErrTooLarge, err)
	case errors.Is(err, locks.ErrOtherShape):
		return outcome.Invalid(err)
	}
	d.Sessions, d.Tokens, d.changed = result.Sessions, cmp.Or(result.LastToken, d.Tokens), d.changed || result.MustCommit
	return err
}

// RaiseTokens makes the token of every later grant higher than one that was issued elsewhere.
func (d *Draft) RaiseTokens(issued int64) {
	if d.Tokens <= issued {
		d.Tokens, d.changed = max(issued, d.Meta.TokenFloor())+1, true
	}
}

// openSession is [locks.Open].
func (d *Draft) openSession(session locks.Session) error {
	if session.Consul != nil {
		d.KeepIndexes()
	}
	return d.EditSessions(locks.Open(session, d.Index()))
}

// endSession is [locks.End]. It also deletes the session's ephemeral keys, and releases or deletes
// the keys that it holds.
func (d *Draft) endSession(id string) error {
	session := d.Sessions.Get(id)
	if session == nil {
		return nil
	}
	held := d.unbind(id, session.Consul != nil && session.Consul.DeleteKeys)
	if err := d.EditSessions(locks.End(id, held, d.Index())); err != nil || d.CheckLimits() == nil {
		return err
	}
	return d.EditSessions(locks.MergeDelays()) // a session must be able to end in a full AppState
}

// unbind returns the keys that the session held. It reaches only the keys in scope.
func (d *Draft) unbind(session string, deleteHeld bool) (held []string) {
	bound := func(r *format.Record) bool { return r != nil && (r.Ephemeral == session || r.Holder == session) }
	var keys []string
	for _, r := range slices.AppendSeq(d.Keys.withAttributes(), d.Keys.Packed.BoundInRuns) {
		if bound(r) {
			keys = append(keys, r.Key)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		r := d.Keys.Written().Get(key)
		if !bound(r) {
			continue
		}
		if r.Holder == session {
			held = append(held, r.Key)
		}
		released := r.Attributes
		released.Holder = ""
		if r.Ephemeral != session && !deleteHeld {
			d.Set(r.Key, r.Value, released)
		} else if !d.Remove(r) {
			d.restoreDefault(r.Key) // a patch has deleted the value that was held
		}
	}
	return held
}
