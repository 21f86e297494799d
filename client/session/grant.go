package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
)

var errReleased = errors.New("it was released")

// Grant is one period of holding a lock, a slot or a partition. It has the methods of
// [store.Handle], which fail with [store.ErrNotLeader] once it is over, even if the same
// session holds the same lock again. It is safe for concurrent use.
type Grant struct {
	*handle

	session *Session
	record  locks.Grant
	held    context.Context
	cancel  context.CancelCauseFunc
}

// handle lets Grant have the methods of store.Handle without an exported field.
type handle = store.Handle

// newGrant returns a grant whose context ends when Err is called after its loss.
func (s *Session) newGrant(record locks.Grant) *Grant {
	g := &Grant{session: s, record: record}
	g.held, g.cancel = context.WithCancelCause(context.Background())
	g.handle = s.st.Fenced(g.Fence())
	engine.Of(g.handle).Guard = g.Err
	return g
}

// Token returns a number that is higher than that of every earlier grant under this AppState's
// name, even if the AppState has been deleted or restored as a new object since. An outside
// system that refuses tokens below the highest that it has seen for a lock is fenced too. The
// election's tokens are numbered apart.
func (g *Grant) Token() int64 { return g.record.Token }

// Fence returns the grant's fence. Another process can parse its string, and write through
// [store.Store.Fenced].
func (g *Grant) Fence() store.Fence {
	st := g.session.st
	return store.Fence{Namespace: st.Namespace(), Name: st.Name(), UID: g.session.live.Owner(), Term: g.record.Token, Nonce: g.record.Nonce()}
}

// Context returns a context that ends with the grant. Its cause is what Err returns.
func (g *Grant) Context() context.Context { return g.held }

// Err returns nil while the grant is held, and then an error that matches
// [store.ErrNotLeader] and gives the reason. It makes no request.
func (g *Grant) Err() error {
	if g.held.Err() == nil {
		if err := g.session.Err(); err != nil {
			g.end(err)
		} else if err := g.session.st.Snapshot().CheckFence(g.Fence()); err != nil {
			g.cancel(err)
		}
	}
	return context.Cause(g.held)
}

func (g *Grant) end(reason error) {
	g.cancel(outcome.NotHeld(fmt.Errorf("the grant with token %d is over: %w", g.Token(), reason)))
}

// watch ends the grant's context as soon as anything shows that it is over.
func (g *Grant) watch() {
	for {
		outdated := g.session.st.Snapshot().Outdated()
		if g.Err() != nil {
			return
		}
		select {
		case <-outdated:
		case <-g.session.Context().Done():
		case <-g.held.Done():
		}
	}
}
