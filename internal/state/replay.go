package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/appstate-dev/appstate/internal/format"
)

// maxListed bounds the keys under the prefixes that a [Replay] has read, since a committer must hash them.
const maxListed = 4096

var errStale = errors.New("something that the transaction read has changed")

// Reads names what a transaction may have read.
type Reads struct {
	Keys     []string `json:"keys,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
	Sessions []string `json:"sessions,omitempty"`
	// Defaults is whether it deleted a key, which brings a default back.
	Defaults bool `json:"defaults,omitempty"`
	// Consul is whether it read what only Consul's clients see: indexes, flags, holders and lock delays.
	Consul bool `json:"consul,omitempty"`
}

// Replay is a transaction that has run elsewhere, as an [Operation]. It makes the same writes if
// it finds all that the transaction read.
type Replay struct {
	Reads
	// Found is a hash of what it found.
	Found  []byte  `json:"found"`
	Writes []write `json:"writes"`
	// Until is when the first of the keys that it read expires, or zero.
	Until time.Time `json:"until,omitzero"`
	// TTLFrom is zero unless the transaction has seen an expiry that it set.
	TTLFrom time.Time `json:"ttlFrom,omitzero"`
}

func (*Replay) verb() string { return "replay" }

// Apply returns the transaction's index if it is Consul's.
func (r *Replay) Apply(d *Draft) (int64, error) {
	if found := r.hashIn(&d.Object); found == nil || !bytes.Equal(found, r.Found) {
		return 0, errStale
	} else if !r.Until.IsZero() && !d.Now.Before(r.Until) {
		return 0, errStale
	}
	if !r.TTLFrom.IsZero() {
		d.TTLFrom = r.TTLFrom
	}
	for _, w := range r.Writes {
		if err := d.redo(w, false); err != nil {
			return 0, err
		}
	}
	if r.Consul {
		return int64(d.Index()), nil
	}
	return 0, nil
}

// hashIn returns nil if the hash could not stand for the same reads in another process.
func (r Reads) hashIn(o *Object) []byte {
	malformed := func(text string) bool { return !utf8.ValidString(text) }
	if r.Prefixes != nil && o.Keys.Scoped() || r.Consul && !o.Indexes.Kept() || slices.ContainsFunc(slices.Concat(r.Keys, r.Prefixes, r.Sessions), malformed) {
		return nil
	}
	hash := sha256.New()
	encoder := json.NewEncoder(hash) // these types always encode, and a hash takes every write
	_, _ = encoder.Encode(o.Spec.Types), encoder.Encode(o.Keys.Packed.Packing)
	if r.Defaults {
		_ = encoder.Encode(o.Spec.Defaults)
	}
	if r.Consul {
		_ = encoder.Encode(o.Sessions.Delays)
	}
	for _, id := range r.Sessions {
		fmt.Fprintln(hash, o.Sessions.Get(id) != nil)
	}
	add := func(record *format.Record) {
		if record != nil {
			fmt.Fprintf(hash, "%s %d %q", o.Keys.Version(record), record.Expires, record.Ephemeral)
		}
		if record != nil && r.Consul {
			created, modified := o.IndexesOf(record)
			fmt.Fprintf(hash, " %d %d %d %d %q", created, modified, record.Flags, record.LockIndex, record.Holder)
		}
		fmt.Fprintln(hash)
	}
	for _, key := range r.Keys {
		add(o.Keys.Get(key))
	}
	listed := 0
	for _, prefix := range r.Prefixes {
		for record := range o.Keys.List(prefix) {
			if listed++; listed > maxListed {
				return nil
			}
			add(record)
		}
		add(nil)
	}
	return hash.Sum(nil)[:16]
}

// Replay returns the change as an operation, or nil if it cannot be one. The change must hold on base.
func (c *Change) Replay(base *Object) Operation {
	reads := Reads{Keys: slices.Sorted(maps.Keys(c.keys)), Prefixes: c.prefixes, Sessions: c.sessions, Defaults: c.deletes}
	found := reads.hashIn(base)
	if found == nil || c.size {
		return nil
	}
	return &Replay{Reads: reads, Found: found, Writes: c.writes, Until: c.Expiry(), TTLFrom: c.ttlFrom}
}

// Replay returns the draft's edits as an operation, or nil if they cannot be one. They must be puts
// and deletions without a lifetime, and reads must name all that they rest on, their own keys too.
func (d *Draft) Replay(reads Reads) Operation {
	r := &Replay{Reads: reads, Found: reads.hashIn(d.Base)}
	if r.Found == nil {
		return nil
	}
	d.Keys.finish()
	keys := slices.Clone(reads.Keys)
	for _, prefix := range reads.Prefixes {
		keys = append(keys, touchedKeys(&d.Base.Keys, &d.Keys, prefix)...)
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		before, after := d.Base.Keys.Get(key), d.Keys.Get(key)
		if format.SameWrite(before, after) {
			continue
		}
		put := after != nil && !after.IsDefault()
		if before != nil && (!put || after.Created == d.Index()) {
			r.Writes = append(r.Writes, write{Key: key, Delete: true})
		}
		if put {
			attributes := after.Attributes
			attributes.Created, attributes.Modified = 0, 0
			r.Writes = append(r.Writes, write{Key: key, Value: format.Bytes(after.Value), Attributes: &attributes})
		}
	}
	return r
}
