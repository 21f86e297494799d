package session_test

import (
	"context"
	"flag"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// The default timing, under which simulated tests run.
const duration, deadline, interval = 15 * time.Second, 10 * time.Second, 2 * time.Second

var (
	cluster = testenv.Shared

	commits = faults.Calls(http.MethodPut, "appstates")

	// lasting is a session that no slow machine ends, and brief one that a test can wait out.
	lasting = session.Config{LeaseDuration: time.Hour, RenewInterval: 200 * time.Millisecond}
	brief   = session.Config{LeaseDuration: 5 * time.Second, RenewDeadline: 4 * time.Second, RenewInterval: 200 * time.Millisecond}
)

func TestMain(m *testing.M) {
	// These tests spend their time waiting for sessions, not on a core.
	_ = flag.Set("test.parallel", "6")
	testenv.Main(m, (*testenv.Cluster).InstallPolicies)
}

// shop is an AppState, with a store for the test's own use.
type shop struct {
	*store.Store
	t      *testing.T
	config *rest.Config
}

// newShop is on the real API server.
func newShop(t *testing.T) *shop {
	t.Parallel()
	st, err := store.Open(t.Context(), cluster(t).Config, cluster(t).Namespace(t), "shop", store.CreateIfMissing())
	require.NoError(t, err)
	t.Cleanup(st.Close)
	return &shop{Store: st, t: t, config: cluster(t).Config}
}

// simulate runs a test of timing on a shop in memory, where the clock is exact.
func simulate(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		test(t, &shop{Store: st, t: t, config: engine.Of(st).Config()})
	})
}

func (s *shop) state() locks.Sessions {
	s.t.Helper()
	snapshot, err := engine.Of(s.Store).Confirm(s.t.Context())
	require.NoError(s.t, err)
	return snapshot.Object().Sessions
}

func (s *shop) awaitQueue(lock string, length int) {
	s.t.Helper()
	eventually(s.t, func() bool { return len(s.state().Lock(lock).Queue()) == length })
}

func (s *shop) heartbeats() *kube.Client {
	api, err := kube.New(s.config, kube.Heartbeats, s.Namespace(), s.Name())
	require.NoError(s.t, err)
	return api
}

func (s *shop) countHeartbeats() int {
	list, err := s.heartbeats().List(s.t.Context(), format.HeartbeatSelector(s.Name()))
	require.NoError(s.t, err)
	return len(list.Objects)
}

func (s *shop) kubectl(args ...string) {
	s.t.Helper()
	_, err := cluster(s.t).Kubectl(s.t.Context(), "", append(args, "-n", s.Namespace())...)
	require.NoError(s.t, err)
}

// process is a store behind a network of its own, and its session. It never resyncs, so a
// stalled watch leaves it blind.
type process struct {
	*session.Session
	t    *testing.T
	st   *store.Store
	link *faults.Link
}

// connect returns a process without a session.
func (s *shop) connect() *process {
	s.t.Helper()
	p := &process{t: s.t, link: &faults.Link{}}
	var err error
	p.st, err = store.Open(s.t.Context(), p.link.Config(s.config), s.Namespace(), s.Name(), store.WithResync(time.Hour))
	require.NoError(s.t, err)
	s.t.Cleanup(p.st.Close)
	eventually(s.t, func() bool { return p.link.OpenWatches() == 1 })
	return p
}

func (s *shop) start(config session.Config) *process {
	s.t.Helper()
	p := s.connect()
	var err error
	p.Session, err = session.Open(s.t.Context(), p.st, config)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		p.st.Close() // so that one that is cut off does not wait for the server
		p.Close()
	})
	return p
}

func (p *process) cutOff() (heal func()) {
	p.link.StallWatches()
	return p.link.Always(faults.Any, faults.LoseRequest)
}

func (p *process) lock(name string, opts ...session.LockOption) *session.Lock {
	p.t.Helper()
	return receive(p.t, p.wait(name, opts...))
}

// wait delivers the lock, or nil after an error.
func (p *process) wait(name string, opts ...session.LockOption) <-chan *session.Lock {
	granted := make(chan *session.Lock, 1)
	go func() {
		lock, _ := p.Lock(p.t.Context(), name, opts...)
		granted <- lock
	}()
	return granted
}

func receive[T comparable](t *testing.T, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(testenv.Patience):
		require.FailNow(t, "nothing arrived")
	}
	require.NotNil(t, value)
	return value
}

func ends(ctx context.Context, t *testing.T) {
	t.Helper()
	receive(t, ctx.Done())
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for limit := time.Now().Add(testenv.Patience); !condition(); time.Sleep(testenv.Poll) {
		require.True(t, time.Now().Before(limit), "the condition was never met")
	}
}

func errOf[T any](_ T, err error) error { return err }
