package state

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// Tx is one attempt at a transaction. Its reads and writes are those of a [Draft], and it notes each in a [Change].
type Tx struct {
	draft *Draft
	// change is nil once the function has returned.
	change *Change
}

// Attempt calls a transaction's function once, on a draft that has no edits yet.
func Attempt(d *Draft, fn func(*Tx) error) *Change {
	c := &Change{seen: d.Base, edited: d}
	if d.Keys.hidden != d.Base.Keys.hidden {
		c.seen = new(d.Object)
	}
	tx := &Tx{draft: d, change: c}
	defer func() { tx.change = nil }()
	if c.Err = fn(tx); c.Err != nil || !d.Changed() {
		c.writes = nil
	}
	return c
}

// DryRun makes one attempt, and drops its writes. It returns the function's error, or else the one
// that a commit would get from the limits.
func (o *Object) DryRun(fn func(*Tx) error) error {
	if err := o.Check(nil); err != nil {
		return err
	}
	d := o.Edit(TxInfoAt(time.Now()))
	if err := Attempt(d, fn).Err; err != nil {
		return err
	}
	return d.CheckLimitsOnceFoldersPack()
}

// Version returns the version of a record that this transaction has read.
func (tx *Tx) Version(r *format.Record) string { return tx.draft.Keys.Version(r) }

// Get is [Keys.Find].
func (tx *Tx) Get(key string) (*format.Record, error) {
	r, err := tx.draft.Keys.Find(key)
	tx.noteRead(key, r)
	tx.noteShown(r)
	return r, err
}

// List is [Keys.List].
func (tx *Tx) List(prefix string) iter.Seq[*format.Record] {
	return func(yield func(*format.Record) bool) {
		if c := tx.change; c != nil && !slices.Contains(c.prefixes, prefix) {
			c.prefixes = append(c.prefixes, prefix)
		}
		for r := range tx.draft.Keys.List(prefix) {
			tx.noteExpiry(r)
			if tx.noteShown(r); !yield(r) {
				return
			}
		}
	}
}

// Put is [Draft.Put].
func (tx *Tx) Put(key string, value []byte, condition Condition, lifetime Lifetime) error {
	c := tx.writing()
	if condition.Absent || condition.Versions != nil {
		tx.noteRead(key, tx.draft.Keys.Get(key))
	}
	if lifetime.Session != nil && !slices.Contains(c.sessions, *lifetime.Session) {
		c.sessions = append(c.sessions, *lifetime.Session)
	}
	r, err := tx.draft.Put(key, value, condition, lifetime)
	if err != nil {
		return tx.noteRefusal(err)
	}
	c.writes = append(c.writes, write{Key: key, Value: format.Bytes(r.Value), Lifetime: lifetime})
	return nil
}

// Increment is [Draft.Increment].
func (tx *Tx) Increment(key string, by int64, ttl *time.Duration) (int64, error) {
	c := tx.writing()
	tx.noteRead(key, tx.draft.Keys.Get(key))
	sum, err := tx.draft.Increment(key, by, ttl)
	if err != nil {
		return 0, tx.noteRefusal(err)
	}
	c.writes = append(c.writes, write{Key: key, Value: format.Bytes(strconv.FormatInt(sum, 10)), Lifetime: Lifetime{TTL: ttl, Keep: true}})
	return sum, nil
}

// Delete is [Draft.Delete].
func (tx *Tx) Delete(key string, condition Condition) error {
	c := tx.writing()
	tx.noteRead(key, tx.draft.Keys.Get(key))
	err := tx.draft.Delete(key, condition)
	if err == nil {
		c.writes, c.deletes = append(c.writes, write{Key: key, Delete: true}), true
	}
	return err
}

// DeletePrefix is [Draft.DeletePrefix].
func (tx *Tx) DeletePrefix(prefix string) int {
	c := tx.writing()
	tx.List(prefix)(func(*format.Record) bool { return true }) // the count rests on all of them
	c.writes, c.deletes = append(c.writes, write{Key: prefix, IsPrefix: true}), true
	return tx.draft.DeletePrefix(prefix)
}

// writing returns the change, for a write.
func (tx *Tx) writing() *Change {
	if tx.change == nil {
		panic("store: a Tx was written to after its function had returned")
	}
	return tx.change
}

func (tx *Tx) noteRefusal(err error) error {
	tx.change.size = tx.change.size || errors.Is(err, outcome.ErrTooLarge)
	return err
}

// noteRead takes a key's present record, which may be nil. Reading the transaction's own put is no read of the state.
func (tx *Tx) noteRead(key string, r *format.Record) {
	c := tx.change
	if c == nil || r != nil && r.Stamp == tx.draft.Stamp {
		return
	}
	if c.keys == nil {
		c.keys = map[string]bool{}
	}
	c.keys[key] = true
	tx.noteExpiry(r)
}

func (tx *Tx) noteExpiry(r *format.Record) {
	c := tx.change
	if c != nil && r != nil && r.Stamp != tx.draft.Stamp && r.Expires > tx.draft.Now.UnixMilli() && (c.expiry == 0 || r.Expires < c.expiry) {
		c.expiry = r.Expires
	}
}

// noteShown takes a record, or nil, whose expiry the function gets to see.
func (tx *Tx) noteShown(r *format.Record) {
	if tx.change != nil && r != nil && r.Stamp == tx.draft.Stamp && r.Expires != 0 {
		tx.change.ttlFrom = tx.draft.TTLFrom
	}
}
