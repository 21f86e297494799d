package format

import (
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// MaxRestoredRevision leaves a restored AppState room to count on.
const MaxRestoredRevision = maxRevision / 2

// RestoredExtensions returns the extensions with which to create an AppState with an empty ledger,
// or nil if it needs none. plain has the keys in data that carry attributes. Unless revision
// is zero, revisions are kept, and all are above it. [Pack] adds the packed keys.
func RestoredExtensions(plain []*Record, tokens int64, revision uint64) *v1alpha1.Extensions {
	// The server gives it another UID, on which a reader moves the revisions further up.
	o := &Object{Meta: Metadata{UID: "restored"}, Tokens: tokens}
	for _, r := range plain {
		stamped := *r
		stamped.stamp = parseStamps("").unlisted // the ledger is empty
		o.Keys.putPlain(stamped)
	}
	if revision > 0 {
		o.revisions = revisions{base: revision, since: revision + 1, deleted: revision + 1}
	}
	if !o.HasExtensions() {
		return nil
	}
	return new(o.extensions())
}

// Pack makes an AppState that has not been created yet hold the uploaded records
// under the prefixes of its spec. Its next writer adopts the segments.
func Pack(state *v1alpha1.AppState, upload *Upload) {
	p := Packed{Prefixes: PrefixesOf(state.Spec.Packed)}
	run := upload.run
	run.stamp = randomToken()
	for _, e := range upload.entries {
		for i := range e.offsets {
			p.Totals.add(e.record(i, &run), 1)
		}
	}
	if run.Blocks != nil {
		p.Manifest = p.changed(func(m *Manifest) { m.Runs = []Run{run} })
	}
	if state.Ledger == nil {
		state.Ledger = &v1alpha1.Ledger{}
	}
	if state.Leader == nil {
		state.Leader = &v1alpha1.Leader{}
	}
	if state.Extensions == nil {
		state.Extensions = &v1alpha1.Extensions{}
	}
	state.Leader.Guard, state.Leader.Term = guardText, max(state.Leader.Term, 1)
	e := state.Extensions
	e.Sequence, e.Readers, e.Writers = state.Ledger.Sequence, featurePacked, strings.TrimSpace(featurePacked+" "+e.Writers)
	p.encode(e)
}

// WithoutPackedKeys returns the object with every key in scope, as if none of the packed ones had been written.
func (o *Object) WithoutPackedKeys() *Object {
	next := *o
	next.Keys.Packed, next.Keys.scope = Packed{Prefixes: o.Keys.Packed.Prefixes}, nil
	return &next
}
