package store

import (
	"cmp"
	"context"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// Handle reads and writes a store's keys. A [Store] has the same reads and writes;
// [Store.Fenced] returns a handle that works only during one leader's term, or one
// grant of a lock.
type Handle struct{ handle }

// handle has the methods that a Store and a Handle share.
type handle struct {
	store *Store
	// Each of these is nil unless it is in use.
	fence *Fence
	guard func() error
}

// Guarded returns a handle with the same fence, whose calls also fail with check's error
// unless that is nil. check is called at the start of each call and before each run of a
// transaction, so it must be quick and safe for concurrent use. Unlike a fence, it cannot
// stop a write that is on its way.
func (h *Handle) Guarded(check func() error) *Handle {
	return &Handle{handle{store: h.store, fence: h.fence, guard: func() error {
		if err := h.checkGuard(); err != nil {
			return err
		}
		return check()
	}}}
}

func (h *handle) checkGuard() error {
	if h.guard == nil {
		return nil
	}
	return h.guard()
}

// check says why the handle cannot work on this revision of the AppState.
func (h *handle) check(object *format.Object) error {
	if h.fence != nil {
		if err := checkFence(object, *h.fence); err != nil {
			return err
		}
	}
	if !object.Exists() {
		return ErrNoAppState
	}
	return cmp.Or(object.Damage, h.checkGuard())
}

// read returns a linearizable snapshot. It does not wait for writes.
func (h *handle) read(ctx context.Context) (*Snapshot, error) {
	if err := h.checkGuard(); err != nil {
		return nil, err
	}
	snapshot, err := h.store.refreshUnexpired(ctx)
	if err != nil {
		return nil, err
	}
	return snapshot, h.check(snapshot.content())
}

// Get returns a key's entry, or [ErrNotFound].
func (h *handle) Get(ctx context.Context, key string) (Entry, error) {
	snapshot, err := h.read(ctx)
	if err != nil {
		return Entry{}, h.store.wrap("read", err)
	}
	entry, err := snapshot.Get(key)
	return entry, h.store.wrap("read", err)
}

// List returns the entries whose keys start with prefix, sorted by key.
func (h *handle) List(ctx context.Context, prefix string) ([]Entry, error) {
	snapshot, err := h.read(ctx)
	if err != nil {
		return nil, h.store.wrap("read", err)
	}
	return snapshot.List(prefix), nil
}

// Update runs fn as a serializable transaction, and commits its writes if it
// returns nil. Otherwise nothing is written, and fn's error is returned as it is.
//
// fn runs on the caller's goroutine, and again whenever the state that it read
// turns out to be stale, so only its last run counts. The store's other
// transactions wait meanwhile: fn must be quick, and must write only through tx,
// since a nested write would wait for fn itself.
func (h *handle) Update(ctx context.Context, fn func(tx *Tx) error) error {
	if err := h.checkGuard(); err != nil {
		return h.store.wrap("update", err)
	}
	result, err := h.store.submit(ctx, func(draft *format.Draft) error {
		if err := h.check(draft.Base); err != nil {
			return h.store.wrap("update", err)
		}
		if err := run(draft, fn); err != nil || !draft.Changed() {
			return err
		}
		return h.store.wrap("update", cmp.Or(draft.Unwritable, checkSize(draft)))
	})
	if err != nil {
		return h.store.wrap("update", classify(err))
	}
	return result
}

// single runs one operation as a transaction.
func single[T any](ctx context.Context, h *handle, operation func(*Tx) (T, error)) (T, error) {
	var result, zero T
	err := h.Update(ctx, func(tx *Tx) (err error) {
		result, err = operation(tx)
		return h.store.wrap("update", err)
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// Put is [Tx.Put] as a transaction of its own. It returns the key's new version.
func (h *handle) Put(ctx context.Context, key string, value []byte, opts ...PutOption) (Version, error) {
	var keys *format.Table
	written, err := single(ctx, h, func(tx *Tx) (*format.Record, error) {
		keys = tx.keys()
		return tx.put(key, value, opts)
	})
	if err != nil {
		return "", err
	}
	return Version(keys.Version(written)), nil
}

// Delete is [Tx.Delete] as a transaction of its own.
func (h *handle) Delete(ctx context.Context, key string, opts ...DeleteOption) error {
	return h.Update(ctx, func(tx *Tx) error { return h.store.wrap("update", tx.Delete(key, opts...)) })
}

// DeletePrefix is [Tx.DeletePrefix] as a transaction of its own.
func (h *handle) DeletePrefix(ctx context.Context, prefix string) (int, error) {
	return single(ctx, h, func(tx *Tx) (int, error) { return tx.DeletePrefix(prefix), nil })
}

// Increment is [Tx.Increment] as a transaction of its own.
func (h *handle) Increment(ctx context.Context, key string, by int64) (int64, error) {
	return single(ctx, h, func(tx *Tx) (int64, error) { return tx.Increment(key, by) })
}

// IncrementWithTTL is [Tx.IncrementWithTTL] as a transaction of its own.
func (h *handle) IncrementWithTTL(ctx context.Context, key string, by int64, ttl time.Duration) (int64, error) {
	return single(ctx, h, func(tx *Tx) (int64, error) { return tx.IncrementWithTTL(key, by, ttl) })
}
