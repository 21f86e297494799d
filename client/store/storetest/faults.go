package storetest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
)

// Fail makes the store's requests fail before they reach the server, until restore is
// called. Calls retry until their contexts end, and write nothing.
func Fail(t testing.TB, st *store.Store) (restore func()) {
	t.Helper()
	return linkOf(t, st).spoil(failing)
}

// LoseReplies lets the store's requests reach the server, and loses all that comes back
// until restore is called. A write whose context ends meanwhile has been committed, and
// fails with [store.ErrOutcomeUnknown].
func LoseReplies(t testing.TB, st *store.Store) (restore func()) {
	t.Helper()
	return linkOf(t, st).spoil(losingReplies)
}

// Stall holds the store's requests and watch events back until restore is called. A
// request that times out meanwhile is dropped.
func Stall(t testing.TB, st *store.Store) (restore func()) {
	t.Helper()
	return linkOf(t, st).spoil(stalled)
}

func linkOf(t testing.TB, st *store.Store) *link {
	t.Helper()
	l, ok := engine.Of(st).Config().Transport.(*link)
	if !ok {
		t.Fatal("storetest: the store is not from New, Peer or Config")
	}
	return l
}

// soundConfig leads to the same server as the store's config, without its faults.
func soundConfig(st *store.Store) *rest.Config {
	config := engine.Of(st).Config()
	if l, ok := config.Transport.(*link); ok {
		config.Transport = newLink(l.server)
	}
	return config
}

type fault int

const (
	sound fault = iota
	failing
	losingReplies
	stalled
)

var (
	errFailed    = &net.OpError{Op: "dial", Net: "storetest", Err: errors.New("the server is away")}
	errReplyLost = errors.New("storetest: the reply was lost")
)

// link is the network between the stores of one config and their server.
type link struct {
	server *server

	mu    sync.Mutex
	fault fault
	// changed is closed, and replaced, when the fault changes.
	changed chan struct{}
}

func newLink(s *server) *link { return &link{server: s, changed: make(chan struct{})} }

func (l *link) spoil(f fault) (restore func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	l.fault, l.changed = f, make(chan struct{})
	return func() { l.spoil(sound) }
}

// pass waits out a stall, and returns the fault after it. The error is ctx's.
func (l *link) pass(ctx context.Context) (fault, error) {
	for {
		l.mu.Lock()
		f, changed := l.fault, l.changed
		l.mu.Unlock()
		if f != stalled {
			return f, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return f, ctx.Err()
		}
	}
}

func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	f, err := l.pass(req.Context())
	if err != nil {
		return nil, err
	} else if f == failing {
		return nil, errFailed
	}
	response, err := l.server.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case f == losingReplies:
		return nil, errors.Join(errReplyLost, response.Body.Close())
	case req.URL.Query().Has("watch"):
		response.Body = watchBody{response.Body, req.Context(), l}
	}
	return response, nil
}

// watchBody applies the link's present fault to each event of a watch.
type watchBody struct {
	io.ReadCloser
	ctx  context.Context
	link *link
}

func (b watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if f, _ := b.link.pass(b.ctx); f != sound {
		return 0, errReplyLost
	}
	return n, err
}
