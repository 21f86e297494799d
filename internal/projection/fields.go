package projection

import (
	"context"
	"crypto/sha256"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/field"
)

const (
	// maxParsedNodes bounds the parsed values that one Renderer keeps, at about 160 bytes a node.
	maxParsedNodes = 300_000
	// maxRememberedBytes bounds a Fields. Each entry counts as entryBytes, and its text.
	maxRememberedBytes = 256 << 10
	entryBytes         = 128
)

type digest = [sha256.Size]byte

// Fields remembers the fields that a [Renderer] has read. The next one for the same
// AppState then parses only the values that have changed. The zero value is empty.
type Fields struct {
	results map[fieldID]fieldResult
	bytes   int
}

// documentID is a value, and the way in which it is parsed.
type documentID struct {
	value  digest
	syntax field.Syntax
}

type fieldID struct {
	documentID
	pointer string
}

type fieldResult struct {
	value []byte
	found bool
	// err says what is wrong with the value.
	err  error
	cost Cost
}

func (f *Fields) remember(id fieldID, result fieldResult) {
	bytes := entryBytes + len(id.pointer) + len(result.value)
	if f.bytes+bytes > maxRememberedBytes {
		return
	}
	if f.results == nil {
		f.results = map[fieldID]fieldResult{}
	}
	f.results[id] = result
	f.bytes += bytes
}

// fieldReader reads fields for all the projections of one Renderer. What it tells the
// meter does not depend on what an earlier Renderer remembered.
type fieldReader struct {
	meter        Meter
	earlier, now Fields
	// counted has the values whose parsing the meter has been told of.
	counted map[documentID]bool
	parsed  map[documentID]parseResult
	nodes   int
}

// parseResult keeps an error too, or each item would parse a faulty value again.
type parseResult struct {
	document *field.Document
	err      error
}

// read returns an error only if it was stopped.
func (r *fieldReader) read(ctx context.Context, value []byte, id fieldID) (fieldResult, error) {
	if result, ok := r.now.results[id]; ok {
		return result, nil
	}
	if !r.counted[id.documentID] {
		cost := Cost(len(value)) * costOfParsingAByte
		if id.syntax.Format == v1alpha1.ItemFormatINI {
			cost *= 3 // it is read in each dialect
		}
		if err := r.meter.spend(ctx, cost); err != nil {
			return fieldResult{}, err
		}
		r.counted[id.documentID] = true
	}
	result, ok := r.earlier.results[id]
	if !ok {
		result = r.get(value, id)
	}
	r.now.remember(id, result)
	return result, r.meter.spend(ctx, result.cost)
}

func (r *fieldReader) get(value []byte, id fieldID) (result fieldResult) {
	document, err := r.parse(value, id.documentID)
	if err != nil {
		return fieldResult{err: err}
	}
	result.value, result.found, result.err = document.Get(id.pointer)
	result.cost = Cost(document.Steps())*costOfAStep + Cost(len(result.value))*costOfAFieldByte
	return result
}

func (r *fieldReader) parse(value []byte, id documentID) (*field.Document, error) {
	if known, ok := r.parsed[id]; ok {
		return known.document, known.err
	}
	document, err := id.syntax.Parse(value)
	if err == nil {
		nodes := document.Nodes()
		if r.nodes += nodes; r.nodes > maxParsedNodes {
			clear(r.parsed)
			r.nodes = nodes
		}
	}
	r.parsed[id] = parseResult{document, err}
	return document, err
}
