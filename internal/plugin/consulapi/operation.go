package consulapi

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// operation is one step of a transaction, as /v1/txn spells it. Each write of /v1/kv is one too.
type operation struct {
	Verb    verb
	Key     string
	Value   []byte
	Flags   uint64
	Index   uint64
	Session string
	// Enterprise clients name these even when they are empty.
	Namespace, Partition string
}

type verb string

const (
	verbGet            verb = "get"
	verbGetOrEmpty     verb = "get-or-empty"
	verbGetTree        verb = "get-tree"
	verbCheckIndex     verb = "check-index"
	verbCheckSession   verb = "check-session"
	verbCheckNotExists verb = "check-not-exists"
	verbSet            verb = "set"
	verbCAS            verb = "cas"
	verbLock           verb = "lock"
	verbUnlock         verb = "unlock"
	verbDelete         verb = "delete"
	verbDeleteCAS      verb = "delete-cas"
	verbDeleteTree     verb = "delete-tree"
)

func (v verb) puts() bool { return v == verbSet || v == verbCAS || v == verbLock || v == verbUnlock }

func (v verb) writes() bool {
	return v.puts() || v == verbDelete || v == verbDeleteCAS || v == verbDeleteTree
}

// unmet is a condition that did not hold. Its words are Consul's, since clients match on them.
type unmet string

func (u unmet) Error() string { return string(u) }

func unmetf(format string, args ...any) error { return unmet(fmt.Sprintf(format, args...)) }

// inspect runs an operation that writes nothing.
func (k keyspace) inspect(op operation) (iter.Seq[entry], error) {
	r := k.Keys.Get(op.Key)
	switch op.Verb {
	case verbGetTree:
		return k.entries(op.Key), nil
	case verbGet, verbGetOrEmpty:
		if r != nil {
			return one(k.entry(r)), nil
		} else if op.Verb == verbGetOrEmpty {
			return one(entry{Key: op.Key}), nil
		}
		return nil, unmetf("key %q doesn't exist", op.Key)
	case verbCheckNotExists:
		if r != nil {
			return nil, unmetf("key %q exists", op.Key)
		}
		return nil, nil
	case verbCheckIndex:
		if r == nil {
			return nil, unmetf("failed to check index, key %q doesn't exist", op.Key)
		} else if index := k.modifyIndex(r); index != op.Index {
			return nil, unmetf("failed index check for key %q, current modify index %d != %d", op.Key, index, op.Index)
		}
	case verbCheckSession:
		if r == nil {
			return nil, unmetf("failed to check session, key %q doesn't exist", op.Key)
		} else if r.Holder != op.Session {
			return nil, unmetf("failed session check for key %q, current session %q != %q", op.Key, r.Holder, op.Session)
		}
	default:
		return nil, unmetf("unknown KV verb %.80q", op.Verb)
	}
	return one(k.describe(r)), nil
}

// edit applies operations to a draft.
type edit struct{ draft *state.Draft }

// update commits an edit that applies these operations, and has indexes stored from then on. It returns the transaction's index.
func (s *server) update(ctx context.Context, urgency engine.Urgency, ops []operation, fn func(edit) error) (uint64, error) {
	var first bool
	apply := func(fn func(edit) error) (uint64, error) {
		return s.Writer.ApplyReading(ctx, urgency, readsOf(ops), func(d *state.Draft) error {
			d.KeepIndexes()
			first = d.Changed()
			return fn(edit{d})
		})
	}
	index, err := apply(fn)
	if first && errors.As(err, new(unmet)) {
		// Until they are stored, every write to another key fails a cas, so that its retries might
		// never get through. If this fails too, the next retry tries again.
		_, _ = apply(func(edit) error { return nil })
	}
	return index, err
}

// readsOf names all that the outcome of some operations rests on.
func readsOf(ops []operation) state.Reads {
	reads := state.Reads{Consul: true, Defaults: true}
	for _, op := range ops {
		if op.Verb == verbGetTree || op.Verb == verbDeleteTree {
			reads.Prefixes = append(reads.Prefixes, op.Key)
		} else {
			reads.Keys = append(reads.Keys, op.Key)
		}
		if op.Session != "" {
			reads.Sessions = append(reads.Sessions, strings.ToLower(op.Session))
		}
	}
	return reads
}

func (e edit) keys() keyspace { return keyspace{&e.draft.Object} }

// apply runs any operation, and returns what /v1/txn shows for it.
func (e edit) apply(op operation) (iter.Seq[entry], error) {
	if !op.Verb.writes() {
		return keyspace{e.draft.SoFar()}.inspect(op)
	}
	current := e.draft.Keys.Get(op.Key)
	switch {
	case op.Verb.puts():
		if err := e.put(op, current); err != nil {
			return nil, err
		}
		return one(e.keys().describe(e.draft.Keys.Get(op.Key))), nil
	case op.Verb == verbDeleteTree:
		e.draft.DeletePrefix(op.Key)
		return nil, nil
	case current == nil:
		return nil, nil
	case op.Verb == verbDeleteCAS && op.Index != e.keys().modifyIndex(current):
		return nil, unmetf("failed to delete key %q, index is stale", op.Key)
	}
	return nil, e.draft.Delete(op.Key, state.Condition{})
}

func (e edit) put(op operation, current *format.Record) error {
	next, err := e.attributesAfter(op, current)
	if err != nil {
		return err
	}
	// As in Consul, a write that changes nothing keeps the index and wakes no one.
	if current != nil && !current.IsDefault() && current.Value == string(op.Value) && withoutIndexes(current) == next {
		return nil
	}
	// Put checks the key, its type and the limits. Set adds what only Consul's keys have.
	written, err := e.draft.Put(op.Key, op.Value, state.Condition{}, state.Lifetime{})
	if err == nil && withoutIndexes(written) != next {
		e.draft.Set(op.Key, written.Value, next)
	}
	return err
}

func withoutIndexes(r *format.Record) format.Attributes {
	a := r.Attributes
	a.Created, a.Modified = 0, 0
	return a
}

// attributesAfter checks the condition of a put, and returns what the key then carries. As in
// Consul, a plain put leaves the key held, and resets its lock index.
func (e edit) attributesAfter(op operation, current *format.Record) (format.Attributes, error) {
	var before entry
	if current != nil {
		before = e.keys().describe(current)
	}
	next := format.Attributes{Flags: op.Flags, Holder: before.Session}
	switch {
	case op.Verb == verbCAS && op.Index != before.ModifyIndex:
		return next, unmetf("failed to set key %q, index is stale", op.Key)
	case op.Verb == verbSet || op.Verb == verbCAS:
		return next, nil
	case op.Session == "":
		return next, refuse(http.StatusInternalServerError, "missing session")
	}

	id := strings.ToLower(op.Session)
	next.LockIndex = before.LockIndex
	switch {
	case op.Verb == verbUnlock && before.Session != id:
		return next, unmetf("failed to unlock key %q, lock isn't held, or is held by another session", op.Key)
	case op.Verb == verbUnlock:
		next.Holder = ""
	case e.draft.Sessions.GetConsul(id) == nil:
		// Clients look for these words, and then make a new session.
		return next, refuse(http.StatusInternalServerError, "invalid session %.80q", op.Session)
	case before.Session == "":
		next.Holder = id
		next.LockIndex++
	case before.Session != id:
		return next, unmetf("failed to lock key %q, lock is already held", op.Key)
	}
	return next, nil
}

// checkLockDelay refuses to lock a key whose last holder may still be at work.
func (s *server) checkLockDelay(draft *state.Draft, op operation) error {
	if op.Verb == verbLock && s.sessions.Delayed(draft.Sessions, op.Key) {
		return unmetf("failed to lock key %q due to lock delay", op.Key)
	}
	return nil
}

// maxUrgentBytes keeps a lock's value from being a way to use up the overdraft.
const maxUrgentBytes = 4 << 10

// urgencyOf lets a lock change hands on the overdraft of the write budget. The holder's
// further writes to the key wait as others do.
func (s *server) urgencyOf(op operation) engine.Urgency {
	current := s.Store.Snapshot().Object().Keys.Get(op.Key)
	takes := op.Verb == verbLock && (current == nil || !strings.EqualFold(current.Holder, op.Session))
	if (takes || op.Verb == verbUnlock) && len(op.Value) <= maxUrgentBytes {
		return engine.Urgent
	}
	return engine.Ordinary
}

// Writer is what the server needs of an [engine.Handle].
type Writer interface {
	ApplyReading(ctx context.Context, urgency engine.Urgency, reads state.Reads, edit func(*state.Draft) error) (uint64, error)
}
