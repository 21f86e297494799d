package lsm

import (
	"iter"
	"strings"

	"github.com/appstate-dev/appstate/internal/format"
)

// Loader returns the content of a block.
type Loader func(format.Block) (*format.Entries, error)

// Get returns a packed key's record, or nil. It loads at most one block of each run.
// Expiry and defaults are the caller's to apply.
func (p *Packed) Get(key string, load Loader) (*format.Record, error) {
	if !p.Packing.Covers(key) {
		return nil, nil
	}
	r := p.journal.Get(key)
	for i := 0; r == nil && i < len(p.Runs); i++ {
		blocks := p.Runs[i].BlocksFrom(key)
		if len(blocks) == 0 || key < blocks[0].From {
			continue
		}
		e, err := load(blocks[0])
		if err != nil {
			return nil, err
		}
		if at := e.Search(key); at < e.Len() && e.Key(at) == key {
			r = e.Record(at, &p.Runs[i])
		}
	}
	if r == nil || !r.IsLive() {
		return nil, nil
	}
	return r, nil
}

// List is Get for the keys under a prefix, in order. beneath yields the records that apply where a
// key has no packed value. List holds one block of each run at a time. An error ends the sequence.
func (p *Packed) List(prefix string, load Loader, beneath ...Cursor) iter.Seq2[*format.Record, error] {
	return scan(load, func(s *scanner) Cursor {
		if !p.Packing.Meets(prefix) {
			return Overlay(beneath...)
		}
		packed := s.overlay(&p.journal, p.Runs, prefix).Where(func(r *format.Record) bool { return r.IsLive() && p.Packing.Covers(r.Key) })
		return Overlay(append([]Cursor{packed}, beneath...)...)
	})
}

// scanner reads runs through a Loader. Its cursors end early if that fails.
type scanner struct {
	load Loader
	err  error
}

// scan yields a cursor's records until a block fails to load.
func scan(load Loader, start func(*scanner) Cursor) iter.Seq2[*format.Record, error] {
	return func(yield func(*format.Record, error) bool) {
		s := &scanner{load: load}
		for r := range start(s).All {
			if s.err != nil {
				break
			}
			if !yield(r, nil) {
				return
			}
		}
		if s.err != nil {
			yield(nil, s.err)
		}
	}
}

// overlay yields each key's newest entry, which may be a tombstone.
func (s *scanner) overlay(journal *Tree, runs []format.Run, prefix string) Cursor {
	layers := []Cursor{journal.Cursor(prefix)}
	for i := range runs {
		layers = append(layers, s.run(&runs[i], prefix))
	}
	return Overlay(layers...)
}

func (s *scanner) run(run *format.Run, prefix string) Cursor {
	blocks, e, i := run.BlocksFrom(prefix), &format.Entries{}, 0
	return func() *format.Record {
		for s.err == nil && i == e.Len() && len(blocks) > 0 && blocks[0].Meets(prefix) {
			if e, s.err = s.load(blocks[0]); s.err == nil {
				blocks, i = blocks[1:], e.Search(prefix)
			}
		}
		if s.err != nil || i == e.Len() || !strings.HasPrefix(e.Key(i), prefix) {
			return nil
		}
		i++
		return e.Record(i-1, run)
	}
}
