package store

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// A PutOption is a condition on a put, [IfVersion] or [IfAbsent], or says when the key
// ends: [TTL] or [Ephemeral].
type PutOption interface {
	allowPut(*write) error
}

// A DeleteOption is a condition on a delete: [IfVersion].
type DeleteOption interface {
	allowDelete(*write) error
}

// A WriteOption suits both a put and a delete.
type WriteOption interface {
	PutOption
	DeleteOption
}

// write is one put or delete, as its options see it.
type write struct {
	draft *format.Draft
	// current is nil if the key is absent.
	current *format.Record
	// attributes are those that a put gives the key.
	attributes format.Attributes
}

// IfVersion makes a write fail with [ErrVersionMismatch] unless the key exists
// and has this version.
func IfVersion(version Version) WriteOption { return ifVersion(version) }

type ifVersion Version

func isIfVersion(opt PutOption) bool {
	_, is := opt.(ifVersion)
	return is
}

func (v ifVersion) allowDelete(w *write) error { return v.allowPut(w) }

func (v ifVersion) allowPut(w *write) error {
	if w.current == nil || w.draft.Keys.Version(w.current) != string(v) {
		return ErrVersionMismatch
	}
	return nil
}

// IfAbsent makes a put fail with [ErrExists] if an app has written the key. A
// default does not count.
func IfAbsent() PutOption { return ifAbsent{} }

type ifAbsent struct{}

func (ifAbsent) allowPut(w *write) error {
	if w.current != nil && !w.current.IsDefault() {
		return ErrExists
	}
	return nil
}

// TTL makes the key expire after a time, which must be positive. It is never early by the
// API server's clock, and may be a second late. A later put without a TTL clears the expiry,
// and an increment keeps it.
func TTL(duration time.Duration) PutOption { return ttl(duration) }

type ttl time.Duration

func (t ttl) allowPut(w *write) error {
	if t <= 0 {
		return fmt.Errorf("%w: the TTL is %v, and must be positive", ErrInvalid, time.Duration(t))
	}
	w.attributes.Expires = w.draft.Time.Add(time.Duration(t)).UnixMilli() + 1
	return nil
}

// Ephemeral has the key deleted when the session with this ID ends (see package session).
// The put fails with [ErrNotLeader] if the session has ended already. A later put without
// this option frees the key from the session.
func Ephemeral(sessionID string) PutOption { return ephemeral(sessionID) }

type ephemeral string

func (e ephemeral) allowPut(w *write) error {
	if e == "" {
		return invalid(errors.New("the session's ID is empty"))
	}
	if w.draft.Sessions.Get(string(e)) == nil {
		return fmt.Errorf("%w: %w", ErrNotLeader, format.ErrSessionEnded)
	}
	w.attributes.Ephemeral = string(e)
	return nil
}

// keepEnd keeps a key's expiry and its session, and overrules an earlier [TTL] for that.
type keepEnd struct{}

func (keepEnd) allowPut(w *write) error {
	if w.current != nil {
		w.attributes.Expires = cmp.Or(w.current.Expires, w.attributes.Expires)
		w.attributes.Ephemeral = w.current.Ephemeral
	}
	return nil
}
