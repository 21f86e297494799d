package store

import (
	"time"

	"github.com/appstate-dev/appstate/internal/state"
)

// A PutOption is a condition on a put, [IfVersion] or [IfAbsent], or says when the key
// ends: [TTL] or [Ephemeral].
type PutOption interface {
	setPut(*state.Condition, *state.Lifetime)
}

// A DeleteOption is a condition on a delete: [IfVersion].
type DeleteOption interface {
	setDelete(*state.Condition)
}

// A WriteOption suits both a put and a delete.
type WriteOption interface {
	PutOption
	DeleteOption
}

func putOptions(opts []PutOption) (c state.Condition, l state.Lifetime) {
	for _, opt := range opts {
		opt.setPut(&c, &l)
	}
	return c, l
}

func deleteOptions(opts []DeleteOption) (c state.Condition) {
	for _, opt := range opts {
		opt.setDelete(&c)
	}
	return c
}

// IfVersion makes a write fail with [ErrVersionMismatch] unless the key exists
// and has this version.
func IfVersion(version Version) WriteOption { return ifVersion(version) }

type ifVersion Version

func (v ifVersion) setDelete(c *state.Condition)                 { c.Versions = append(c.Versions, string(v)) }
func (v ifVersion) setPut(c *state.Condition, _ *state.Lifetime) { v.setDelete(c) }

// IfAbsent makes a put fail with [ErrExists] if an app has written the key. A
// default does not count.
func IfAbsent() PutOption { return ifAbsent{} }

type ifAbsent struct{}

func (ifAbsent) setPut(c *state.Condition, _ *state.Lifetime) { c.Absent = true }

// TTL makes the key expire after a time, which must be positive. It is never early by the
// API server's clock, and may be a second late. A later put without a TTL clears the expiry,
// and an increment keeps it.
func TTL(duration time.Duration) PutOption { return ttl(duration) }

type ttl time.Duration

func (t ttl) setPut(_ *state.Condition, l *state.Lifetime) { l.TTL = new(time.Duration(t)) }

// Ephemeral has the key deleted when the session with this ID ends (see package session).
// The put fails with [ErrNotLeader] if the session has ended already. A later put without
// this option frees the key from the session.
func Ephemeral(sessionID string) PutOption { return ephemeral(sessionID) }

type ephemeral string

func (e ephemeral) setPut(_ *state.Condition, l *state.Lifetime) { l.Session = new(string(e)) }
