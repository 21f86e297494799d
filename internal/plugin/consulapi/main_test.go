package consulapi_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) {
	// These tests mostly wait for sessions and outages, so more can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	testenv.Main(m, (*testenv.Cluster).InstallPolicies)
}

// world is a namespace with the AppState "shop".
type world struct {
	t               *testing.T
	namespace, name string
	config          *rest.Config
	// simulated is true in a synctest bubble, where the AppState and the network are in memory.
	simulated bool
}

func newWorld(t *testing.T) world {
	t.Parallel()
	w := world{t: t, namespace: cluster(t).Namespace(t), name: "shop", config: cluster(t).Config}
	w.create()
	return w
}

// simulate runs a test of timing, where the clock is exact.
func simulate(t *testing.T, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		st.Close() // or it would end sessions, unharmed by any outage
		test(t, world{t: t, namespace: st.Namespace(), name: st.Name(), config: engine.Of(st).Config(), simulated: true})
	})
}

// pipes is a listener in memory.
type pipes struct {
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func (p pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8500} }
func (p pipes) Close() error   { p.close(); return nil }

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed.Done():
		return nil, net.ErrClosed
	}
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed.Done():
		return nil, net.ErrClosed
	}
}

func (w world) listen(client *http.Client) net.Listener {
	if w.simulated {
		p := pipes{conns: make(chan net.Conn)}
		p.closed, p.close = context.WithCancel(context.Background())
		client.Transport = &http.Transport{DialContext: p.dial}
		return p
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w.t, err)
	return listener
}

func (w world) create() {
	_, err := cluster(w.t).AppStates.AppStates(w.namespace).Create(w.t.Context(), &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
	require.NoError(w.t, err)
}

// patch changes the AppState as kubectl patch does.
func (w world) patch(patch string) {
	_, err := cluster(w.t).AppStates.AppStates(w.namespace).Patch(w.t.Context(), "shop", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.t, err)
}

// sidecar is a server with a store and a network of its own.
type sidecar struct {
	t       *testing.T
	address string
	link    *faults.Link
	store   *store.Store
	metrics *prometheus.Registry
	client  *http.Client
	// stop returns when the server has stopped gracefully.
	stop func()
}

func (w world) sidecar(changes ...func(*consulapi.Options)) *sidecar {
	s := &sidecar{t: w.t, link: &faults.Link{}, metrics: prometheus.NewRegistry(), client: &http.Client{
		Transport:     &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	var err error
	s.store, err = store.Open(w.t.Context(), s.link.Config(w.config), w.namespace, w.name, store.WithResync(consulapi.Resync))
	require.NoError(w.t, err)
	options := consulapi.Options{
		Store: engine.Of(s.store).Engine, Writer: engine.Of(s.store), MaxConnections: consulapi.DefaultMaxConnections, Metrics: s.metrics,
		Log: slog.New(slog.NewTextHandler(w.t.Output(), nil)),
	}
	for _, change := range changes {
		change(&options)
	}
	listener := w.listen(s.client)
	s.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- consulapi.Serve(ctx, listener, options) }()
	s.stop = sync.OnceFunc(func() {
		// The server waits for a while for a connection that has never been used.
		s.client.CloseIdleConnections()
		cancel()
		assert.NoError(w.t, <-ended)
		s.store.Close()
	})
	w.t.Cleanup(s.stop)
	return s
}

func readOnly(o *consulapi.Options) { o.Writer = nil }

// answer has the status 0 if the request failed, and the reason as its body.
type answer struct {
	status int
	body   string
	index  uint64
	header http.Header
}

// call takes a request such as "PUT /v1/kv/a", and headers as names and values in turn.
func (s *sidecar) call(line, body string, headers ...string) answer {
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address+target, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := s.client.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	index, _ := strconv.ParseUint(response.Header.Get("X-Consul-Index"), 10, 64)
	return answer{status: response.StatusCode, body: string(text), index: index, header: response.Header}
}

// ok returns the body of an answer that must be a 200.
func (s *sidecar) ok(line, body string) string {
	s.t.Helper()
	a := s.call(line, body)
	require.Equal(s.t, http.StatusOK, a.status, "%s: %s", line, a.body)
	return a.body
}

// put makes a write whose condition must hold. The key may have a query.
func (s *sidecar) put(key, value string) {
	s.t.Helper()
	require.Equal(s.t, "true", s.ok("PUT /v1/kv/"+key, value), key)
}

func (s *sidecar) refuses(status int, reason, line, body string, headers ...string) {
	s.t.Helper()
	a := s.call(line, body, headers...)
	assert.Equal(s.t, status, a.status, "%.100s %v: %.200s", line, headers, a.body)
	assert.Contains(s.t, a.body, reason, "%.100s", line)
}

type entry struct {
	Key, Session                               string
	Value                                      []byte
	Flags, LockIndex, CreateIndex, ModifyIndex uint64
}

func (s *sidecar) get(key string) entry {
	s.t.Helper()
	var entries []entry
	require.NoError(s.t, json.Unmarshal([]byte(s.ok("GET /v1/kv/"+key, "")), &entries))
	require.Len(s.t, entries, 1)
	return entries[0]
}

func (s *sidecar) session(body string) string {
	s.t.Helper()
	var created struct{ ID string }
	require.NoError(s.t, json.Unmarshal([]byte(s.ok("PUT /v1/session/create", body)), &created))
	return created.ID
}

func (s *sidecar) gauge(name string) int {
	families, err := s.metrics.Gather()
	assert.NoError(s.t, err)
	for _, family := range families {
		if family.GetName() == "appstate_serve_"+name {
			return int(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	return -1
}

func (s *sidecar) awaitBlocked(reads int) {
	s.t.Helper()
	eventually(s.t, func() bool { return s.gauge("blocking_reads") == reads }, fmt.Sprint(reads, " reads should be blocked"))
}

// block reads a path, which has a query, and returns once a second read waits for it to change.
func (s *sidecar) block(target string) (before answer, after <-chan answer) {
	s.t.Helper()
	before, blocked := s.call("GET "+target, ""), s.gauge("blocking_reads")
	require.NotZero(s.t, before.index, before.body)
	answers := make(chan answer, 1)
	go func() { answers <- s.call(fmt.Sprintf("GET %s&index=%d", target, before.index), "") }()
	s.awaitBlocked(blocked + 1)
	return before, answers
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testenv.Patience):
		require.FailNow(t, "no answer came")
	}
	return value
}

func eventually(t *testing.T, condition func() bool, what string) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, testenv.Poll, what)
}

// cutOff makes the API server fall silent for this sidecar alone.
func (s *sidecar) cutOff() (heal func()) {
	healed := make(chan struct{})
	remove := s.link.Always(faults.Any, func(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
		select {
		case <-healed:
		case <-r.Context().Done():
		}
		return nil, faults.ErrCut
	})
	s.link.StallWatches()
	heal = sync.OnceFunc(func() {
		remove()
		close(healed)
	})
	s.t.Cleanup(heal)
	return heal
}
