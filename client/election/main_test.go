package election_test

import (
	"context"
	"flag"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const leaseName = "shop.appstate.dev"

var (
	cluster = testenv.Shared

	renewals = faults.Calls(http.MethodPut, "leases")
	commits  = faults.Calls(http.MethodPut, "appstates")
	claims   = faults.Calls(http.MethodPatch, "appstates")
)

func TestMain(m *testing.M) {
	if namespace := os.Getenv(sleeperVariable); namespace != "" {
		sleeper(namespace)
		return
	}
	// These tests spend their time waiting for leases, not on a core.
	_ = flag.Set("test.parallel", "8")
	testenv.Main(m)
}

// lasting is a candidate whose term no slow machine ends, and which no one succeeds
// unless it releases.
func lasting(identity string) election.Config {
	return election.Config{Identity: identity, LeaseDuration: time.Hour, RenewInterval: 100 * time.Millisecond}
}

// brief is a candidate whose lease a test can wait out.
func brief(identity string) election.Config {
	return election.Config{Identity: identity, LeaseDuration: 4 * time.Second, RenewDeadline: 2500 * time.Millisecond, RenewInterval: 100 * time.Millisecond}
}

// shop is an AppState of that name on the real API server. Its test fails if two of
// its candidates are ever at work at once.
type shop struct {
	t               *testing.T
	config          *rest.Config
	namespace, name string
	working         atomic.Int32
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, config: cluster(t).Config, namespace: cluster(t).Namespace(t), name: "shop"}
	s.create()
	return s
}

// simulate runs a test of timing on a shop in memory, where the clock is exact.
func simulate(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		test(t, &shop{t: t, config: engine.Of(st).Config(), namespace: st.Namespace(), name: st.Name()})
	})
}

func (s *shop) create() {
	s.t.Helper()
	_, err := cluster(s.t).AppStates.AppStates(s.namespace).Create(s.t.Context(),
		&v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

func (s *shop) stored() *v1alpha1.AppState {
	s.t.Helper()
	object, err := cluster(s.t).AppStates.AppStates(s.namespace).Get(s.t.Context(), "shop", metav1.GetOptions{})
	require.NoError(s.t, err)
	return object
}

func (s *shop) lease() *coordinationv1.Lease {
	s.t.Helper()
	lease, err := cluster(s.t).Kube.CoordinationV1().Leases(s.namespace).Get(s.t.Context(), leaseName, metav1.GetOptions{})
	require.NoError(s.t, err)
	return lease
}

func (s *shop) kubectl(args ...string) {
	s.t.Helper()
	_, err := cluster(s.t).Kubectl(s.t.Context(), "", append(args, "-n", s.namespace)...)
	require.NoError(s.t, err)
}

// process is a store behind a network of its own. It never resyncs, so a stalled
// watch leaves it blind.
type process struct {
	*store.Store
	shop *shop
	link *faults.Link
}

func (s *shop) process() *process { return s.processAs(s.config) }

func (s *shop) processAs(config *rest.Config) *process {
	s.t.Helper()
	p := &process{shop: s, link: &faults.Link{}}
	var err error
	p.Store, err = store.Open(s.t.Context(), p.link.Config(config), s.namespace, s.name, store.WithResync(time.Hour))
	require.NoError(s.t, err)
	s.t.Cleanup(p.Close)
	p.awaitWatches(1)
	return p
}

func (p *process) awaitWatches(n int) {
	p.shop.t.Helper()
	eventually(p.shop.t, func() bool { return p.link.OpenWatches() == n })
}

func (p *process) cutOff() (heal func()) {
	p.link.StallWatches()
	return p.link.Always(faults.Any, faults.LoseRequest)
}

// stint is one call of the work.
type stint struct {
	*election.Term
	ctx context.Context
}

// candidate is a call of Run, whose work lasts until its context ends.
type candidate struct {
	*process
	stints chan stint
	// busy keeps the work from returning while it is locked.
	busy   sync.Mutex
	cancel context.CancelFunc
	wait   func() error
}

func (p *process) campaign(config election.Config) *candidate {
	t := p.shop.t
	ctx, cancel := context.WithCancel(t.Context())
	c := &candidate{process: p, stints: make(chan stint, 100), cancel: cancel}
	var result error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		result = election.Run(ctx, p.Store, config, func(ctx context.Context, term *election.Term) error {
			assert.EqualValues(t, 1, p.shop.working.Add(1), "two leaders are at work")
			c.stints <- stint{term, ctx}
			<-ctx.Done()
			c.busy.Lock()
			defer c.busy.Unlock()
			p.shop.working.Add(-1)
			return nil
		})
	}()
	c.wait = func() error {
		receive(t, returned)
		return result
	}
	t.Cleanup(func() { _ = c.wait() })
	return c
}

// standBy returns once the candidate watches the Lease.
func (p *process) standBy(config election.Config) *candidate {
	p.shop.t.Helper()
	c := p.campaign(config)
	eventually(p.shop.t, func() bool { return p.link.OpenWatches() == 2 || len(c.stints) > 0 })
	return c
}

func (c *candidate) leads() stint {
	c.shop.t.Helper()
	return receive(c.shop.t, c.stints)
}

func (c *candidate) stop() {
	c.shop.t.Helper()
	c.cancel()
	require.NoError(c.shop.t, c.wait())
}

// renewsFor waits until the term has been renewed for that long from now.
func (s stint) renewsFor(t *testing.T, d time.Duration) {
	t.Helper()
	target := s.Expiry().Add(d)
	eventually(t, func() bool { return s.Err() != nil || s.Expiry().After(target) })
	require.NoError(t, s.Err())
}

func receive[T any](t *testing.T, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(testenv.Patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, testenv.Poll)
}

func errOf[T any](_ T, err error) error { return err }

func idle(context.Context, *election.Term) error { return nil }
