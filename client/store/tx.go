package store

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/txn"
)

// Tx is one run of a transaction. Its reads see one state, and its own writes.
// A write that returns an error has changed nothing, and the transaction may go
// on. A Tx is not for concurrent use, and panics if written to after the function
// that was given it has returned.
type Tx txn.Tx

// run is one run of a transaction's function.
func run(draft *format.Draft, fn func(*Tx) error) error {
	return txn.Run(draft, func(tx *txn.Tx) error { return fn((*Tx)(tx)) })
}

func (tx *Tx) keys() *format.Table  { return (*txn.Tx)(tx).Keys() }
func (tx *Tx) draft() *format.Draft { return (*txn.Tx)(tx).Draft() }

// Get returns a key's entry, or [ErrNotFound].
func (tx *Tx) Get(key string) (Entry, error) { return get(tx.keys(), key) }

// List returns the entries whose keys start with prefix, sorted by key.
func (tx *Tx) List(prefix string) []Entry { return list(tx.keys(), prefix) }

// Put sets a key, and gives it a new version even if the value is the same. It
// fails with [ErrInvalid] if the key is malformed or spec.types forbids the value.
// Limits are checked when the transaction ends, but a value that is far too large fails
// at once with [ErrTooLarge].
func (tx *Tx) Put(key string, value []byte, opts ...PutOption) error {
	_, err := tx.put(key, value, opts)
	return err
}

func (tx *Tx) put(key string, data []byte, opts []PutOption) (*format.Record, error) {
	w := write{draft: tx.draft()}
	err := format.CheckKey(key)
	if err != nil {
		return nil, keyError(key, invalid(err))
	}
	if w.current, err = find(tx.keys(), key); err != nil {
		return nil, err
	} else if w.current != nil {
		w.attributes = w.current.Lasting()
	}
	for _, opt := range opts {
		if err := opt.allowPut(&w); err != nil {
			return nil, keyError(key, err)
		}
	}
	if err := checkGrowth(w.draft, key, len(data)); err != nil {
		return nil, keyError(key, err)
	}
	value := string(data)
	if err := format.CheckType(w.draft.Spec.Types, key, value); err != nil {
		return nil, keyError(key, invalid(err))
	}
	return w.draft.PutWith(key, value, w.attributes), nil
}

// Delete removes what an app wrote to a key, which brings its default back if it
// has one. It does nothing to a key that has only a default, and fails with
// [ErrNotFound] for one that has no value.
func (tx *Tx) Delete(key string, opts ...DeleteOption) error {
	draft := tx.draft()
	current, err := find(tx.keys(), key)
	if err != nil {
		return err
	}
	for _, opt := range opts {
		if err := opt.allowDelete(&write{draft: draft, current: current}); err != nil {
			return keyError(key, err)
		}
	}
	if current == nil {
		return keyError(key, ErrNotFound)
	}
	draft.Delete(current)
	return nil
}

// DeletePrefix deletes every key that starts with prefix, and returns how many of
// them an app had written.
func (tx *Tx) DeletePrefix(prefix string) int {
	draft, deleted := tx.draft(), 0
	for _, current := range slices.Collect(draft.Keys.List(prefix)) {
		if draft.Delete(current) {
			deleted++
		}
	}
	return deleted
}

// Increment adds to the decimal integer in a key, taking an absent key for 0, and
// returns the sum. It fails with [ErrInvalid] if the value is no 64-bit integer or
// the sum would overflow. The key keeps its expiry, and its session.
func (tx *Tx) Increment(key string, by int64) (int64, error) { return tx.increment(key, by, keepEnd{}) }

// IncrementWithTTL is [Tx.Increment], but also gives a key that has no expiry this [TTL]. So
// the first call starts the window of a rate limit, and later ones count within it.
func (tx *Tx) IncrementWithTTL(key string, by int64, duration time.Duration) (int64, error) {
	return tx.increment(key, by, TTL(duration), keepEnd{})
}

func (tx *Tx) increment(key string, by int64, opts ...PutOption) (n int64, err error) {
	if current := tx.keys().Get(key); current != nil {
		if n, err = parseInt(current.Value); err != nil {
			return 0, keyError(key, invalid(err))
		}
	}
	sum := n + by
	if (sum > n) != (by > 0) {
		return 0, keyError(key, fmt.Errorf("%w: adding %d would overflow 64 bits", ErrInvalid, by))
	}
	if _, err := tx.put(key, strconv.AppendInt(nil, sum, 10), opts); err != nil {
		return 0, err
	}
	return sum, nil
}
