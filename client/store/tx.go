package store

import (
	"time"

	"github.com/appstate-dev/appstate/internal/state"
)

// Tx is one attempt at a transaction. Its reads see one state, and its own writes.
// A write that returns an error has changed nothing, and the transaction may go
// on. A Tx is not for concurrent use, and panics if written to after the function
// that was given it has returned.
type Tx state.Tx

func (tx *Tx) inner() *state.Tx { return (*state.Tx)(tx) }

// Get returns a key's entry, or [ErrNotFound].
func (tx *Tx) Get(key string) (Entry, error) { return get(tx.inner(), key, tx.inner().Get) }

// List returns the entries whose keys start with prefix, sorted by key.
func (tx *Tx) List(prefix string) []Entry { return list(tx.inner(), tx.inner().List(prefix)) }

// Put sets a key, and gives it a new version even if the value is the same. It
// fails with [ErrInvalid] if the key is malformed or spec.types forbids the value.
// Limits are checked when the transaction ends, but a value that is far too large fails
// at once with [ErrTooLarge].
func (tx *Tx) Put(key string, value []byte, opts ...PutOption) error {
	condition, lifetime := putOptions(opts)
	return tx.inner().Put(key, value, condition, lifetime)
}

// Delete removes what an app wrote to a key, which brings its default back if it
// has one. It does nothing to a key that has only a default, and fails with
// [ErrNotFound] for one that has no value.
func (tx *Tx) Delete(key string, opts ...DeleteOption) error {
	return tx.inner().Delete(key, deleteOptions(opts))
}

// DeletePrefix deletes every key that starts with prefix, and returns how many of
// them an app had written.
func (tx *Tx) DeletePrefix(prefix string) int { return tx.inner().DeletePrefix(prefix) }

// Increment adds to the decimal integer in a key, taking an absent key for 0, and
// returns the sum. It fails with [ErrInvalid] if the value is no 64-bit integer or
// the sum would overflow. The key keeps its expiry, and its session.
func (tx *Tx) Increment(key string, by int64) (int64, error) {
	return tx.inner().Increment(key, by, nil)
}

// IncrementWithTTL is [Tx.Increment], but also gives a key that has no expiry this [TTL]. So
// the first call starts the window of a rate limit, and later ones count within it.
func (tx *Tx) IncrementWithTTL(key string, by int64, duration time.Duration) (int64, error) {
	return tx.inner().Increment(key, by, &duration)
}
