package store

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// Fence names one term of one AppState's election, or one grant of one of its locks.
// Packages election and session issue them. For a grant, Term is the token.
type Fence struct {
	Namespace, Name string
	UID             types.UID
	Term            int64
	// Nonce tells apart two claims of one term, which a restored backup can cause.
	Nonce string
}

// String returns the form that [ParseFence] reads, for passing to another process.
func (f Fence) String() string { return format.Fence(f).String() }

// ParseFence reads the output of [Fence.String], or fails with [ErrInvalid].
func ParseFence(text string) (Fence, error) {
	fence, err := format.ParseFence(text)
	if err != nil {
		return Fence{}, outcome.Invalid(err)
	}
	return Fence(fence), nil
}

// Fenced returns a handle whose every call fails with [ErrNotLeader], and changes
// nothing, once the fence's term or grant is over. The check and the write are one atomic step.
func (s *Store) Fenced(fence Fence) *Handle {
	return &Handle{newHandle(&engine.Handle{Engine: s.engine.Engine, Fence: new(format.Fence(fence))})}
}

// CheckFence fails with [ErrNotLeader] unless the fence's term or grant is current in this snapshot.
func (s *Snapshot) CheckFence(fence Fence) error { return s.object().CheckFence(format.Fence(fence)) }
