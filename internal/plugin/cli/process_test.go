package cli_test

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// shell runs the plugin in one directory and namespace, which has the AppState "shop".
type shell struct {
	t                          *testing.T
	dir, namespace, kubeconfig string
	shop                       *store.Store
}

func newShell(t *testing.T) shell {
	t.Parallel()
	s := shell{t: t, dir: t.TempDir(), namespace: cluster(t).Namespace(t)}
	s.kubeconfig = kubeconfig(t, s.namespace, nil)
	var err error
	s.shop, err = store.Open(t.Context(), cluster(t).Config, s.namespace, "shop", store.CreateIfMissing())
	require.NoError(t, err)
	t.Cleanup(s.shop.Close)
	return s
}

// through returns a shell whose requests pass through a link, and then go as config's.
func (s shell) through(link *faults.Link, config *rest.Config) shell {
	transport, err := rest.TransportFor(link.Config(config))
	require.NoError(s.t, err)
	server, err := url.Parse(config.Host)
	require.NoError(s.t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(server) },
		Transport:    transport,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	s.t.Cleanup(proxy.Close)
	s.kubeconfig = kubeconfig(s.t, s.namespace, func(c *clientcmdapi.Cluster) { *c = clientcmdapi.Cluster{Server: proxy.URL} })
	return s
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *transcript) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *transcript) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
	ended          chan struct{}
}

func (s shell) start(args ...string) *process { return s.startProgram("kubectl-appstate", args...) }

func (s shell) startProgram(name string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(s.t.Context(), name, args...), t: s.t, ended: make(chan struct{})}
	p.Dir, p.Env = s.dir, append(os.Environ(), "KUBECONFIG="+s.kubeconfig, "GORACE=atexit_sleep_ms=0")
	p.Stdout, p.Stderr, p.WaitDelay = &p.stdout, &p.stderr, testenv.Patience
	require.NoError(s.t, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait() // exits looks at the code
	}()
	s.t.Cleanup(func() { <-p.ended })
	return p
}

// exits waits for the process, and requires its exit code.
func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * testenv.Patience):
		require.FailNow(p.t, "the process did not end", "%v: %s", p.Args, &p.stderr)
	}
	require.Equal(p.t, code, p.ProcessState.ExitCode(), "%v: %s", p.Args, &p.stderr)
	return p
}

// prints waits until standard output has a text so many times.
func (p *process) prints(text string, times int) *process {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return strings.Count(p.stdout.String(), text) >= times }, testenv.Patience, testenv.Poll,
		"%v never printed %q: %s%s", p.Args, text, &p.stdout, &p.stderr)
	return p
}

func (p *process) signal(s os.Signal) *process {
	require.NoError(p.t, p.Process.Signal(s))
	return p
}

func (s shell) kubectl(stdin string, args ...string) string {
	s.t.Helper()
	out, err := cluster(s.t).Kubectl(context.WithoutCancel(s.t.Context()), stdin, append([]string{"-n", s.namespace}, args...)...)
	require.NoError(s.t, err)
	return out
}
