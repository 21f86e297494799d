package engine_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

var (
	commits   = faults.Calls(http.MethodPut, "appstates/")
	patches   = faults.Calls(http.MethodPatch, "appstates/")
	proposals = faults.Proposals
	noBudget  = &resource.Quantity{}
)

// world is one AppState in memory, in virtual time. Its server handles one write at a time, and takes
// as long to refuse one as to store it. So rates do not depend on the machine.
type world struct {
	t      *testing.T
	config *rest.Config
	// direct has no delay.
	direct *kube.Client
	// stored counts the bytes that writes of the AppState, its segments and its proposals have added.
	stored atomic.Int64
}

func inWorld(t *testing.T, spec v1alpha1.AppStateSpec, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w, busy := &world{t: t, config: storetest.Config(storetest.WithSpec(spec))}, make(chan struct{}, 1)
		var err error
		w.direct, err = kube.New(w.config, kube.AppStates, "default", "test")
		require.NoError(t, err)
		w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
				if r.Method == http.MethodGet {
					return next.RoundTrip(r)
				}
				busy <- struct{}{}
				defer func() { <-busy }()
				if commits(r) || patches(r) {
					time.Sleep(writeTime)
				} else {
					time.Sleep(writeTime / 10)
				}
				response, err := next.RoundTrip(r)
				if err == nil && response.StatusCode == http.StatusOK && r.Method != http.MethodDelete && strings.Contains(r.URL.Path, "/appstate") &&
					!strings.Contains(r.URL.Path, "heartbeats") {
					body, _ := io.ReadAll(response.Body)
					w.stored.Add(int64(len(body)))
					response.Body = io.NopCloser(strings.NewReader(string(body)))
				}
				return response, err
			})
		})
		test(t, w)
	})
}

func (w *world) open(opts ...store.Option) process {
	p := process{t: w.t, link: &faults.Link{}, frost: &frost{}, metrics: prometheus.NewRegistry()}
	config := p.link.Config(w.config)
	config.Wrap(p.frost.wrap)
	var err error
	p.Store, err = store.Open(w.t.Context(), config, "default", "test", append(opts, store.WithMetrics(p.metrics))...)
	require.NoError(w.t, err)
	w.t.Cleanup(p.Close)
	w.t.Cleanup(p.frost.thaw)
	return p
}

func (w *world) openMany(n int, opts ...store.Option) (crowd []process) {
	for range n {
		crowd = append(crowd, w.open(opts...))
	}
	return crowd
}

// committer returns a new process that has named itself, and stays.
func (w *world) committer() process {
	p, rival := w.open(), w.open()
	defer rival.Close()
	p.link.PassTwice(func() { rival.put("passed", "") })
	p.put("named", "")
	require.True(w.t, p.isCommitter())
	synctest.Wait()
	return p
}

// proposer returns a new process that proposes even while the AppState is quiet.
func (w *world) proposer() process {
	p := w.open()
	p.link.KeepProposing(func() { p.patch(`{"metadata":{"labels":{"touched":"true"}}}`) })
	return p
}

// hasCommitted reports whether the process has ever made a commit of its own.
func (p process) hasCommitted() bool { return p.metric("commits_total") > 0 }

func (p process) metric(name string) float64 {
	families, err := p.metrics.Gather()
	require.NoError(p.t, err)
	for _, family := range families {
		if m := family.GetMetric()[0]; family.GetName() == "appstate_store_"+name {
			return m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	require.FailNow(p.t, "no metric "+name)
	return 0
}

func (p process) isCommitter() bool { return engine.Of(p.Store).IsCommitter() }

func (w *world) proposals() []string {
	list, err := w.direct.Of(kube.Proposals).List(w.t.Context(), format.ProposalSelector("test"))
	require.NoError(w.t, err)
	return list.Objects
}

// together calls work for each process at once, and waits for all.
func together(crowd []process, work func(i int, p process)) {
	var all sync.WaitGroup
	for i, p := range crowd {
		all.Go(func() { work(i, p) })
	}
	all.Wait()
}

// frost holds up all that a process sends or hears. A request that it has held is still delivered, however late.
type frost struct{ thawed atomic.Pointer[chan struct{}] }

func (f *frost) freeze() { f.thawed.CompareAndSwap(nil, new(make(chan struct{}))) }

func (f *frost) thaw() {
	if thawed := f.thawed.Swap(nil); thawed != nil {
		close(*thawed)
	}
}

func (f *frost) pass() (held bool) {
	thawed := f.thawed.Load()
	if thawed != nil {
		<-*thawed
	}
	return thawed != nil
}

func (f *frost) wrap(next http.RoundTripper) http.RoundTripper {
	return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if f.pass() && !faults.Watches(r) {
			r = r.WithContext(context.WithoutCancel(r.Context()))
		}
		response, err := next.RoundTrip(r)
		if f.pass(); err == nil {
			response.Body = frozenBody{response.Body, f}
		}
		return response, err
	})
}

type frozenBody struct {
	io.ReadCloser
	frost *frost
}

func (b frozenBody) Read(p []byte) (int, error) {
	defer b.frost.pass()
	return b.ReadCloser.Read(p)
}
