// Package txn has the types beneath store.Snapshot and store.Tx. A package of this module
// that builds on the store, as sessions do, converts to them to reach what users need not see.
package txn

import (
	"context"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// Snapshot is one committed content of an AppState.
type Snapshot struct {
	object     *format.Object
	outdated   <-chan struct{}
	tokensFrom time.Time
}

// NewSnapshot returns a snapshot, whose maker closes outdated once there is a newer one.
func NewSnapshot(object *format.Object, outdated <-chan struct{}, tokensFrom time.Time) *Snapshot {
	return &Snapshot{object: object, outdated: outdated, tokensFrom: tokensFrom}
}

// Object returns the first revision that had this content.
func (s *Snapshot) Object() *format.Object { return s.object }

// Outdated returns a channel that is closed once there is a newer snapshot.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

// UntilTokens returns how long a term or a grant must wait for [format.Metadata.TokensFrom]. That
// is positive only in the AppState's first second.
func (s *Snapshot) UntilTokens() time.Duration { return time.Until(s.tokensFrom) }

// AsPacked returns the snapshot as it will be once a write has packed the keys that spec.packed
// covers. It is for dry runs, which would otherwise take those for plain keys.
func (s *Snapshot) AsPacked() *Snapshot {
	if !s.object.WantsPacking() || s.object.Damage != nil {
		return s
	}
	draft := s.object.Edit()
	if draft.PackPerSpec() != nil {
		return s
	}
	return NewSnapshot(draft.Finish(), s.outdated, s.tokensFrom)
}

// Tx is one run of a transaction.
type Tx struct {
	draft *format.Draft
	ended bool
}

// Run calls fn with a transaction that ends when it returns.
func Run(draft *format.Draft, fn func(*Tx) error) error {
	tx := &Tx{draft: draft}
	defer func() { tx.ended = true }()
	return fn(tx)
}

// Draft returns the transaction's edits, for more of them. It panics if the transaction has ended.
func (tx *Tx) Draft() *format.Draft {
	if tx.ended {
		panic("store: a Tx was written to after its function had returned")
	}
	return tx.draft
}

// Keys returns what the transaction reads.
func (tx *Tx) Keys() *format.Table { return &tx.draft.Keys }

type urgentKey struct{}

// Urgent returns a context whose transactions do not wait for the write budget, and may
// take a full AppState a little past its limit. It is for what frees or grants a lock, and
// for expiry.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// IsUrgent reports whether ctx comes from [Urgent].
func IsUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }
