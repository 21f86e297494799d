package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// Urgency is [commit.Urgency].
type Urgency = commit.Urgency

// The two urgencies.
const (
	Ordinary = commit.Ordinary
	Urgent   = commit.Urgent
)

// Handle reads and writes through an engine.
type Handle struct {
	*Engine
	// Fence, unless nil, makes every call fail once its term or grant is over.
	Fence *format.Fence
	// Guard, unless nil, makes every call fail with its error. It is asked at the start of a call, and
	// each time that a transaction joins a batch. So it must not block. Unlike a fence, it cannot
	// stop a write that is on its way.
	Guard func() error
}

// Link ties a type of the client library to its handle. It has no exported method, so a public
// type can embed it.
type Link struct{ handle *Handle }

// NewLink returns the link to a handle.
func NewLink(h *Handle) Link { return Link{h} }

func (l Link) linked() *Handle { return l.handle }

// Linked is a store, a store's handle, a term or a grant.
type Linked interface{ linked() *Handle }

// Of returns the handle behind a type of the client library.
func Of(l Linked) *Handle { return l.linked() }

// Unfenced returns a handle of the same engine without a fence or a guard.
func (e *Engine) Unfenced() *Handle { return &Handle{Engine: e} }

func (h *Handle) checkGuard() error {
	if h.Guard == nil {
		return nil
	}
	return h.Guard()
}

// check says why the handle cannot work on a state.
func (h *Handle) check(o *state.Object) error { return cmp.Or(o.Check(h.Fence), h.checkGuard()) }

// Read is [Engine.Refresh] under the handle's fence and guard.
func (h *Handle) Read(ctx context.Context, reads state.Reads) (*state.Object, error) {
	o, err := h.read(ctx, reads)
	return o, h.counted(h.Wrap("read", err))
}

func (h *Handle) read(ctx context.Context, reads state.Reads) (*state.Object, error) {
	if err := h.checkGuard(); err != nil {
		return nil, err
	}
	snapshot, err := h.refreshUnexpired(ctx, reads)
	if err != nil {
		return nil, err
	}
	return snapshot.Object(), h.check(snapshot.Object())
}

// Do commits an operation and returns its number, unless it fails, and then returns its error as it is.
// Many processes' operations can share a commit.
func (h *Handle) Do(ctx context.Context, urgency Urgency, op state.Operation) (int64, error) {
	return h.operate(ctx, &transaction{urgency: urgency, operation: op})
}

// Write is Do for an ordinary write of keys. Each of its errors names the AppState.
func (h *Handle) Write(ctx context.Context, op state.Operation) (int64, error) {
	return h.operate(ctx, &transaction{operation: op, wraps: true})
}

func (h *Handle) operate(ctx context.Context, t *transaction) (int64, error) {
	if err := h.transact(ctx, t); err != nil {
		return 0, err
	}
	return t.number, nil
}

// Apply commits an edit, unless that fails, and then returns its error as it is. The writer calls
// edit on its own goroutine, as often as conflicts require. So edit must be quick, must not block,
// and must do the same on the same state. Only its last call counts. Among several processes
// it needs a commit of this one's own.
func (h *Handle) Apply(ctx context.Context, urgency Urgency, edit func(*state.Draft) error) error {
	return h.transact(ctx, &transaction{urgency: urgency, edit: edit})
}

// ApplyReading is Apply for an edit that can share a commit, by [state.Draft.Replay]. It returns the
// transaction's index, which may differ from that of the edit's last draft.
func (h *Handle) ApplyReading(ctx context.Context, urgency Urgency, reads state.Reads, edit func(*state.Draft) error) (uint64, error) {
	t := &transaction{urgency: urgency, edit: edit, reads: &reads}
	if err := h.transact(ctx, t); err != nil {
		return 0, err
	}
	return cmp.Or(uint64(t.number), t.draft.Index()), nil
}

// Update is Apply for a function that may do anything. It is called on the caller's goroutine, and
// again only if something that it read has changed.
func (h *Handle) Update(ctx context.Context, fn func(*state.Tx) error) error {
	return h.transact(ctx, &transaction{fn: fn})
}

func (h *Handle) transact(ctx context.Context, t *transaction) error {
	t.Handle, t.asOf = h, h.now()
	if err := t.complete(ctx); err != nil {
		return h.counted(h.Wrap("update", classify(err)))
	}
	return h.counted(t.result)
}

// counted returns the error of a call, and counts it if it is the refusal of the handle's fence.
func (h *Handle) counted(err error) error {
	if h.Fence != nil && errors.Is(err, outcome.ErrNotLeader) {
		h.RefusedFences.Add(1)
	}
	return err
}
