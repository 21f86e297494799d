package consulapi

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"
	"strings"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// entry is a key as Consul shows it.
type entry struct {
	LockIndex uint64
	Key       string
	Flags     uint64
	// Value is null, as it is for an empty one. A [listing] writes value in its place.
	Value                    *struct{}
	Session                  string `json:",omitempty"`
	CreateIndex, ModifyIndex uint64

	value string
}

// keyspace is the keys of a snapshot or of a transaction.
type keyspace struct{ *state.Object }

func (k keyspace) modifyIndex(r *format.Record) uint64 {
	_, modified := k.IndexesOf(r)
	return modified
}

// describe returns an entry without its value.
func (k keyspace) describe(r *format.Record) entry {
	e := entry{LockIndex: r.LockIndex, Key: r.Key, Flags: r.Flags, Session: r.Holder}
	e.CreateIndex, e.ModifyIndex = k.IndexesOf(r)
	return e
}

func (k keyspace) entry(r *format.Record) entry {
	e := k.describe(r)
	e.value = r.Value
	return e
}

func (k keyspace) entries(prefix string) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		k.Keys.List(prefix)(func(r *format.Record) bool { return yield(k.entry(r)) })
	}
}

func (k keyspace) hasAny(prefix string) bool {
	for range k.Keys.List(prefix) {
		return true
	}
	return false
}

var errNoKey = refuse(http.StatusBadRequest, "Missing key name")

func parseKey(c call) (request, error) {
	switch {
	case c.method == http.MethodPut:
		return parsePut(c)
	case c.method == http.MethodDelete:
		return parseDelete(c)
	case c.query.Has("keys"):
		separator := cmp.Or(c.query.Get("separator"), c.query.Get("seperator")) //nolint:misspell // Consul takes both
		return parseRead(c, namesView{treeView{c.argument}, separator})
	case c.query.Has("recurse"):
		return parseRead(c, treeView{c.argument})
	case c.argument == "":
		return nil, errNoKey
	}
	return parseRead(c, keyView{key: c.argument, raw: c.query.Has("raw")})
}

var notFound = reply{status: http.StatusNotFound}

// keyView is one key.
type keyView struct {
	key string
	raw bool
}

func (v keyView) reads() state.Reads { return state.Reads{Keys: []string{v.key}} }

func (v keyView) index(o *state.Object) uint64 {
	if r := o.Keys.Get(v.key); r != nil {
		return keyspace{o}.modifyIndex(r)
	}
	return o.LastDeletion()
}

func (v keyView) changed(before, after *state.Object) bool {
	return differ(before, after, v.key)
}

// differ compares two states of one key. Indexes do not count, since they move with other
// keys until they are stored.
func differ(before, after *state.Object, key string) bool {
	a, b := before.Keys.Get(key), after.Keys.Get(key)
	if a == b || a == nil || b == nil {
		return a != b
	}
	return withoutIndexes(a) != withoutIndexes(b) || before.Keys.Version(a) != after.Keys.Version(b)
}

func (v keyView) render(_ *server, o *state.Object) reply {
	r := o.Keys.Get(v.key)
	switch {
	case r == nil:
		return notFound
	case v.raw:
		return reply{status: http.StatusOK, text: r.Value}
	}
	return listingReply(listing{entries: one(keyspace{o}.entry(r))})
}

// treeView is the keys under a prefix.
type treeView struct{ prefix string }

func (v treeView) reads() state.Reads { return state.Reads{Prefixes: []string{v.prefix}} }

func (v treeView) index(o *state.Object) uint64 {
	keys, index := keyspace{o}, o.LastDeletion()
	for r := range o.Keys.List(v.prefix) {
		index = max(index, keys.modifyIndex(r))
	}
	return index
}

func (v treeView) changed(before, after *state.Object) bool {
	for old, current := range state.Changed(&before.Keys, &after.Keys, v.prefix) {
		if differ(before, after, cmp.Or(old, current).Key) {
			return true
		}
	}
	return false
}

func (v treeView) render(_ *server, o *state.Object) reply {
	if keys := (keyspace{o}); keys.hasAny(v.prefix) {
		return listingReply(listing{entries: keys.entries(v.prefix)})
	}
	return notFound
}

// namesView is the names under a prefix, each cut off after the next separator, if there is one.
type namesView struct {
	treeView
	separator string
}

func (v namesView) render(_ *server, o *state.Object) reply {
	if v.prefix != "" && !(keyspace{o}).hasAny(v.prefix) {
		return notFound
	}
	return listingReply(listing{names: func(yield func(string) bool) {
		var last *string
		for r := range o.Keys.List(v.prefix) {
			name := r.Key
			if directory, _, found := strings.Cut(name[len(v.prefix):], v.separator); found && v.separator != "" {
				name = v.prefix + directory + v.separator
			}
			if (last == nil || *last != name) && !yield(name) {
				return
			}
			last = &name
		}
	}})
}

// keyWrite is a PUT or a DELETE: one operation, whose answer is whether its condition held.
type keyWrite operation

func parsePut(c call) (request, error) {
	condition, err := c.oneOf("cas", "acquire", "release")
	if err != nil {
		return nil, err
	}
	if c.argument == "" {
		return nil, errNoKey
	}
	w := keyWrite{Verb: verbSet, Key: c.argument, Value: c.body}
	switch condition {
	case "cas":
		w.Verb = verbCAS
	case "acquire":
		w.Verb, w.Session = verbLock, c.query.Get(condition)
	case "release":
		w.Verb, w.Session = verbUnlock, c.query.Get(condition)
	}
	if w.Flags, err = c.number("flags"); err != nil {
		return nil, err
	}
	w.Index, err = c.number("cas")
	return w, err
}

func parseDelete(c call) (request, error) {
	condition, err := c.oneOf("cas", "recurse")
	w := keyWrite{Verb: verbDelete, Key: c.argument}
	switch {
	case err != nil:
		return nil, err
	case condition == "recurse":
		w.Verb = verbDeleteTree
	case c.argument == "":
		return nil, errNoKey
	case condition == "cas":
		w.Verb = verbDeleteCAS
	}
	w.Index, err = c.number("cas")
	return w, err
}

func (keyWrite) writes() bool { return true }

func (w keyWrite) serve(ctx context.Context, s *server) (reply, error) {
	op := operation(w)
	_, err := s.update(ctx, s.urgencyOf(op), []operation{op}, func(e edit) error {
		if err := s.checkLockDelay(e.draft, op); err != nil {
			return err
		}
		_, err := e.apply(op)
		return err
	})
	if errors.As(err, new(unmet)) {
		return jsonReply(false), nil
	}
	return jsonReply(true), err
}
