// Package storetest provides stores for unit tests, with no cluster.
//
// They are real [store.Store] values that talk to a small API server in memory, so
// transactions, versions, limits, spec.types, watches, elections and sessions all behave
// as they do in a cluster. They open no socket, and work inside testing/synctest.
package storetest

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

// An Option configures [New] or [Config].
type Option func(*options)

type options struct{ object v1alpha1.AppState }

// WithSpec gives the AppState defaults and types. The spec itself is not
// validated, and nothing is projected.
func WithSpec(spec v1alpha1.AppStateSpec) Option {
	return func(o *options) { o.object.Spec = *spec.DeepCopy() }
}

// WithName sets the AppState's namespace and name, in place of "default" and "test".
func WithName(namespace, name string) Option {
	return func(o *options) { o.object.Namespace, o.object.Name = namespace, name }
}

// New returns a store of a new, empty AppState. It is closed when the test ends.
func New(t testing.TB, opts ...Option) *store.Store {
	t.Helper()
	config, object := start(opts)
	return open(t, config, object.Namespace, object.Name)
}

// Config returns the config of a new server that holds one empty AppState, for code that
// calls [store.Open] itself. It may create more with [store.CreateIfMissing].
func Config(opts ...Option) *rest.Config {
	config, _ := start(opts)
	return config
}

func start(opts []Option) (*rest.Config, *v1alpha1.AppState) {
	var o options
	o.object.Namespace, o.object.Name = "default", "test"
	for _, opt := range opts {
		opt(&o)
	}
	return &rest.Config{Host: "http://storetest.invalid", Transport: newLink(newServer(&o.object))}, &o.object
}

// Peer returns another store of the same AppState, as a second replica would have.
// The faults of the one do not affect the other. It is closed when the test ends.
func Peer(t testing.TB, st *store.Store) *store.Store {
	t.Helper()
	return open(t, soundConfig(st), st.Namespace(), st.Name())
}

func open(t testing.TB, config *rest.Config, namespace, name string) *store.Store {
	t.Helper()
	st, err := store.Open(context.WithoutCancel(t.Context()), config, namespace, name)
	if err != nil {
		t.Fatalf("storetest: %v", err)
	}
	t.Cleanup(st.Close)
	return st
}

// Depose ends the present leader's term. When it returns, that term's writes fail.
// The leader's context ends soon after, and the next term starts when its work has
// returned. The test fails if no one leads.
func Depose(t testing.TB, st *store.Store) {
	t.Helper()
	api, err := kube.New(soundConfig(st), kube.AppStates, st.Namespace(), st.Name())
	if err == nil {
		_, err = api.Patch(t.Context(), types.JSONPatchType, []byte(`[{"op":"remove","path":"/leader/holder"}]`))
	}
	if err != nil {
		t.Fatalf("storetest: depose the leader, if there is one: %v", err)
	}
}

// BreakLock takes a lock, or all of a name's slots or partitions, away from the sessions that
// hold them. When it returns, their writes fail. Their contexts end soon after, and the next
// grant comes when they have let go. The test fails if no one holds the lock.
func BreakLock(t testing.TB, st *store.Store, name string) {
	t.Helper()
	peer := Peer(t, st)
	defer peer.Close()
	err := engine.Of(peer).Apply(t.Context(), engine.Urgent, func(d *state.Draft) error {
		if len(d.Sessions.Lock(name).Holders) == 0 {
			return errors.New("no one holds it")
		}
		return d.EditSessions(locks.Break(name))
	})
	if err != nil {
		t.Fatalf("storetest: break the lock %q: %v", name, err)
	}
}
