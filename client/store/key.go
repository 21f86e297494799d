package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// A Codec turns values of one type into bytes and back.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

// Client is a [Store], a [Handle], an election's term, or a session's lock or partition.
type Client interface {
	Get(ctx context.Context, key string) (Entry, error)
	Put(ctx context.Context, key string, value []byte, opts ...PutOption) (Version, error)
	Update(ctx context.Context, fn func(tx *Tx) error) error
}

// Reader is a [Tx] or a [Snapshot].
type Reader interface {
	Get(key string) (Entry, error)
}

// Key is a key's name together with the type of its value. A value that its codec
// cannot encode or decode is reported as [ErrInvalid].
type Key[T any] struct {
	name  string
	codec Codec[T]
}

// NewKey returns a key with a codec of one's own.
func NewKey[T any](name string, codec Codec[T]) Key[T] { return Key[T]{name: name, codec: codec} }

// JSONKey returns a key whose value is a T in JSON.
//
// [Key.Update], [Key.Write] and a [Key.Put] with [IfVersion] keep the stored members that T
// lacks, so an older replica does not erase what a newer one wrote. An element of a list
// keeps them if it is unchanged, or if some of its fields are edited in place and the list does
// not shrink. Any other Put replaces the whole value.
func JSONKey[T any](name string) Key[T] { return NewKey[T](name, jsonCodec[T]{}) }

// StringKey returns a key whose value is a string, as it is.
func StringKey(name string) Key[string] { return NewKey[string](name, stringCodec{}) }

// IntKey returns a key whose value is a decimal integer, as [Tx.Increment] writes it.
func IntKey(name string) Key[int64] { return NewKey[int64](name, intCodec{}) }

// Name returns the key's name.
func (k Key[T]) Name() string { return k.name }

// Get is [Handle.Get] for this key.
func (k Key[T]) Get(ctx context.Context, client Client) (T, Version, error) {
	entry, err := client.Get(ctx, k.name)
	value, err := k.decode(entry, err)
	return value, entry.Version, err
}

// Put is [Handle.Put] for this key.
func (k Key[T]) Put(ctx context.Context, client Client, value T, opts ...PutOption) (Version, error) {
	data, err := k.encode(value)
	if err != nil {
		return "", err
	}
	condition, _ := putOptions(opts)
	if codec, isJSON := k.codec.(jsonCodec[T]); isJSON && condition.Versions != nil {
		// If this read is not of that version, the put fails.
		stored, err := client.Get(ctx, k.name)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return "", err
		}
		data = codec.keepUnknown(stored.Value, data)
	}
	return client.Put(ctx, k.name, data, opts...)
}

// Update replaces the key's value with what fn makes of it, atomically, and
// returns the result. fn gets the zero T for an absent key, and may be called again.
func (k Key[T]) Update(ctx context.Context, client Client, fn func(T) (T, error)) (T, error) {
	var result, zero T
	err := client.Update(ctx, func(tx *Tx) error {
		value, err := k.Read(tx)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if result, err = fn(value); err != nil {
			return err
		}
		return k.Write(tx, result)
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// Delete is [Handle.Delete] for this key.
func (k Key[T]) Delete(ctx context.Context, client Client, opts ...DeleteOption) error {
	return client.Update(ctx, func(tx *Tx) error { return tx.Delete(k.name, opts...) })
}

// KeyState is a typed key at one time. It is zero while the key has no value.
type KeyState[T any] struct {
	Value   T
	Version Version
	Exists  bool
}

// Watch yields the key's present state, and then each change, as [Store.Watch] does. A
// value that cannot be decoded yields [ErrInvalid], after which the loop may go on. Any
// other error is the last, such as the [ErrInvalid] for a key that [Only] leaves out.
func (k Key[T]) Watch(ctx context.Context, st *Store) iter.Seq2[KeyState[T], error] {
	return func(yield func(KeyState[T], error) bool) {
		var last *Version
		for changes, err := range st.Watch(ctx, k.name) {
			var entry Entry
			if err == nil {
				entry, err = changes.Snapshot.Get(k.name)
			}
			if err != nil && !errors.Is(err, ErrNotFound) {
				yield(KeyState[T]{}, err)
				return
			}
			if last != nil && *last == entry.Version {
				continue // the change was of a longer key
			}
			last = &entry.Version
			current := KeyState[T]{Version: entry.Version, Exists: err == nil}
			var undecodable error
			if current.Exists {
				current.Value, undecodable = k.decode(entry, nil)
			}
			if !yield(current, undecodable) {
				return
			}
		}
	}
}

// Read returns the key's value in a transaction or a snapshot, or [ErrNotFound].
func (k Key[T]) Read(from Reader) (T, error) { return k.decode(from.Get(k.name)) }

// Write is [Tx.Put] for this key.
func (k Key[T]) Write(tx *Tx, value T, opts ...PutOption) error {
	data, err := k.encode(value)
	if err != nil {
		return err
	}
	if codec, isJSON := k.codec.(jsonCodec[T]); isJSON {
		stored, _ := tx.Get(k.name) // Put reports any failure that matters
		data = codec.keepUnknown(stored.Value, data)
	}
	return tx.Put(k.name, data, opts...)
}

func (k Key[T]) encode(value T) ([]byte, error) {
	data, err := k.codec.Encode(value)
	if err != nil {
		return nil, outcome.ForKey(k.name, fmt.Errorf("%w: encode: %w", ErrInvalid, err))
	}
	return data, nil
}

func (k Key[T]) decode(entry Entry, err error) (T, error) {
	var zero T
	if err != nil {
		return zero, err
	}
	value, err := k.codec.Decode(entry.Value)
	if err != nil {
		return zero, outcome.ForKey(k.name, fmt.Errorf("%w: decode: %w", ErrInvalid, err))
	}
	return value, nil
}

type stringCodec struct{}

func (stringCodec) Encode(value string) ([]byte, error) { return []byte(value), nil }
func (stringCodec) Decode(data []byte) (string, error)  { return string(data), nil }

type intCodec struct{}

func (intCodec) Encode(value int64) ([]byte, error) { return strconv.AppendInt(nil, value, 10), nil }
func (intCodec) Decode(data []byte) (int64, error)  { return state.ParseInt(string(data)) }
