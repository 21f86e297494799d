package store

import (
	"context"
	"time"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/state"
)

// Handle reads and writes a store's keys. A [Store] has the same reads and writes;
// [Store.Fenced] returns a handle that works only during one leader's term, or one
// grant of a lock.
type Handle struct{ handle }

// handle has the methods that a Store and a Handle share.
type handle struct {
	link
	engine *engine.Handle
}

// link lets this module's other packages reach the engine, without an exported field.
type link = engine.Link

func newHandle(h *engine.Handle) handle { return handle{link: engine.NewLink(h), engine: h} }

// Get returns a key's entry, or [ErrNotFound].
func (h *handle) Get(ctx context.Context, key string) (Entry, error) {
	o, err := h.engine.Read(ctx, state.Reads{Keys: []string{key}})
	if err != nil {
		return Entry{}, err
	}
	entry, err := get(&o.Keys, key, o.Keys.Find)
	return entry, h.engine.Wrap("read", err)
}

// List returns the entries whose keys start with prefix, sorted by key.
func (h *handle) List(ctx context.Context, prefix string) ([]Entry, error) {
	o, err := h.engine.Read(ctx, state.Reads{Prefixes: []string{prefix}})
	if err != nil {
		return nil, err
	}
	return list(&o.Keys, o.Keys.List(prefix)), nil
}

// Update calls fn as a serializable transaction, and commits its writes if it
// returns nil. Otherwise nothing is written, and fn's error is returned as it is.
//
// fn is called on the caller's goroutine, and again if something that it read has changed
// before the commit. Only its last call counts, and other transactions' functions may be running
// meanwhile. It may be slow, and may use the store, but what it
// reads or writes other than through tx is no part of the transaction. If it changes a key in that
// way which it has read through tx, it is called again and again until ctx ends.
func (h *handle) Update(ctx context.Context, fn func(tx *Tx) error) error {
	return h.engine.Update(ctx, func(tx *state.Tx) error { return fn((*Tx)(tx)) })
}

// Put is [Tx.Put] as a transaction of its own. It returns the key's new version.
func (h *handle) Put(ctx context.Context, key string, value []byte, opts ...PutOption) (Version, error) {
	put := &state.Put{Key: key, Value: value}
	put.Condition, put.Lifetime = putOptions(opts)
	if _, err := h.engine.Write(ctx, put); err != nil {
		return "", err
	}
	return Version(put.Version()), nil
}

// Delete is [Tx.Delete] as a transaction of its own.
func (h *handle) Delete(ctx context.Context, key string, opts ...DeleteOption) error {
	_, err := h.engine.Write(ctx, &state.Delete{Key: key, Condition: deleteOptions(opts)})
	return err
}

// DeletePrefix is [Tx.DeletePrefix] as a transaction of its own.
func (h *handle) DeletePrefix(ctx context.Context, prefix string) (int, error) {
	deleted, err := h.engine.Write(ctx, &state.DeletePrefix{Prefix: []byte(prefix)})
	return int(deleted), err
}

// Increment is [Tx.Increment] as a transaction of its own.
func (h *handle) Increment(ctx context.Context, key string, by int64) (int64, error) {
	return h.engine.Write(ctx, &state.Increment{Key: key, By: by})
}

// IncrementWithTTL is [Tx.IncrementWithTTL] as a transaction of its own.
func (h *handle) IncrementWithTTL(ctx context.Context, key string, by int64, ttl time.Duration) (int64, error) {
	return h.engine.Write(ctx, &state.Increment{Key: key, By: by, TTL: &ttl})
}
