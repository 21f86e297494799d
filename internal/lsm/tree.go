package lsm

import (
	"cmp"
	"iter"

	"github.com/hashicorp/go-memdb"

	"github.com/appstate-dev/appstate/internal/format"
)

const (
	tableName = "records"
	byKey     = "id"
	byPrefix  = "id_prefix"
)

// Tree is a set of records, sorted by key, in go-memdb. The zero value is empty. A copy
// of a finished tree can be edited without a change to the original, and shares the records
// that it does not touch.
type Tree struct {
	db      *memdb.MemDB
	txn     *memdb.Txn
	editing bool
}

// Get returns nil for an absent key.
func (t *Tree) Get(key string) *format.Record {
	if t.db == nil {
		return nil
	}
	found, err := t.txn.First(tableName, byKey, key)
	must(err)
	r, _ := found.(*format.Record)
	return r
}

// Cursor yields the records under a prefix.
func (t *Tree) Cursor(prefix string) Cursor {
	if t.db == nil {
		return func() *format.Record { return nil }
	}
	results, err := t.txn.Get(tableName, byPrefix, prefix)
	must(err)
	return func() *format.Record {
		r, _ := results.Next().(*format.Record)
		return r
	}
}

// All yields the records in key order.
func (t *Tree) All(yield func(*format.Record) bool) { t.Cursor("").All(yield) }

func (t *Tree) edit() *memdb.Txn {
	if t.editing {
		return t.txn
	}
	if t.db == nil {
		var err error
		t.db, err = memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{tableName: {
			Name:    tableName,
			Indexes: map[string]*memdb.IndexSchema{byKey: {Name: byKey, Unique: true, Indexer: keyIndex{}}},
		}}})
		must(err)
	} else {
		t.db = t.db.Snapshot()
	}
	t.txn, t.editing = t.db.Txn(true), true
	return t.txn
}

// Put adds a record, or replaces that of its key.
func (t *Tree) Put(r *format.Record) { must(t.edit().Insert(tableName, r)) }

// Remove takes out a record that the tree has.
func (t *Tree) Remove(r *format.Record) { must(t.edit().Delete(tableName, r)) }

// ChangedKeys yields the keys under a prefix whose entries differ between two finished trees.
func ChangedKeys(before, after *Tree, prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if before.db == after.db {
			return
		}
		for old, next := range differences(before.Cursor(prefix), after.Cursor(prefix)) {
			if !yield(cmp.Or(old, next).Key) {
				return
			}
		}
	}
}

// Finish ends the edits, if there were any.
func (t *Tree) Finish() {
	if t.editing {
		t.txn.Commit()
		t.txn, t.editing = t.db.Txn(false), false
	}
}

// keyIndex indexes records by the bytes of their keys. The leading byte lets it
// hold the empty key, which another writer may have stored.
type keyIndex struct{}

func indexed(key string) []byte { return append(append(make([]byte, 0, 1+len(key)), 'k'), key...) }

func (keyIndex) FromObject(object any) (bool, []byte, error) {
	return true, indexed(object.(*format.Record).Key), nil
}
func (keyIndex) FromArgs(args ...any) ([]byte, error)       { return indexed(args[0].(string)), nil }
func (keyIndex) PrefixFromArgs(args ...any) ([]byte, error) { return indexed(args[0].(string)), nil }

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
