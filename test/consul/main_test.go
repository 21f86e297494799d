// Package consul_test holds `kubectl appstate serve` to Consul: it compares its answers with
// the real server's, and runs real, unmodified clients against it.
package consul_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/plugin/cli"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/test/consul/peer"
)

const (
	// pluginName is the name under which this binary is the plugin.
	pluginName = "kubectl-appstate"
	// name is that of each test's AppState, and so of the one node that its sidecars show.
	name = "shop"
)

var (
	cluster = testenv.Shared
	// programs has the path of each peer that this system can install.
	programs = map[string]string{}
)

func TestMain(m *testing.M) {
	if os.Args[0] == pluginName {
		os.Exit(cli.Main(os.Args))
	}
	for _, program := range []string{"consul", "tofu", "consul-template", "python-consul"} {
		path, err := peer.Install(context.Background(), program)
		if err != nil && !errors.Is(err, peer.ErrUnavailable) {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		programs[program] = path
	}
	testenv.Main(m, (*testenv.Cluster).InstallPolicies)
}

// world is an AppState with two sidecars, and a directory to work in.
type world struct {
	t              *testing.T
	dir, namespace string
	a, b           *peer.Server
}

func newWorld(t *testing.T, needs ...string) world {
	for _, program := range needs {
		if programs[program] == "" {
			t.Skip(program, peer.ErrUnavailable)
		}
	}
	t.Parallel()
	namespace := cluster(t).Namespace(t)
	// Some of the tests' keys are packed, and no client may be able to tell.
	state := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.AppStateSpec{Packed: []string{"a/", "hosts/"}}}
	_, err := cluster(t).AppStates.AppStates(namespace).Create(t.Context(), state, metav1.CreateOptions{})
	require.NoError(t, err)
	w := world{t: t, dir: t.TempDir(), namespace: namespace}
	w.a, w.b = w.sidecar(cluster(t).Kubeconfig), w.sidecar(cluster(t).Kubeconfig)
	return w
}

func (w world) sidecar(kubeconfig string) *peer.Server {
	self, err := os.Executable()
	require.NoError(w.t, err)
	cmd := exec.CommandContext(w.t.Context(), self, "serve", name, "--kubeconfig", kubeconfig, "-n", w.namespace)
	cmd.Args[0] = pluginName
	log := &transcript{}
	server, err := peer.StartSidecar(cmd, log)
	require.NoError(w.t, err)
	w.t.Cleanup(func() {
		server.Stop()
		require.NotContains(w.t, log.String(), "DATA RACE")
		if w.t.Failed() {
			w.t.Log(log)
		}
	})
	return server
}

func (w world) realConsul() *peer.Server {
	server, err := peer.StartConsul(w.t.Context(), programs["consul"], name, w.t.TempDir())
	require.NoError(w.t, err)
	w.t.Cleanup(server.Stop)
	return server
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

// process is a client that runs until it ends or the test does.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	wait           func() error
}

// start runs a peer as a client of one server. It inherits no setting that could name another.
func (w world) start(server *peer.Server, program string, args ...string) *process {
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*testenv.Patience)
	p := &process{t: w.t, cmd: exec.CommandContext(ctx, programs[program], args...)}
	p.cmd.Env = []string{"CONSUL_HTTP_ADDR=" + server.Address, "CHECKPOINT_DISABLE=1", "PATH=" + os.Getenv("PATH"), "HOME=" + w.dir}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = w.dir, &p.stdout, &p.stderr, testenv.Patience
	p.cmd.Cancel = func() error { return p.cmd.Process.Signal(syscall.SIGINT) }
	p.wait = sync.OnceValue(p.cmd.Wait)
	w.t.Cleanup(func() {
		cancel()
		_ = p.wait()
	})
	require.NoError(w.t, p.cmd.Start())
	return p
}

// succeeds waits for the process, and returns its output.
func (p *process) succeeds() string {
	p.t.Helper()
	require.NoError(p.t, p.wait(), "%v: %s%s", p.cmd.Args, &p.stdout, &p.stderr)
	return strings.TrimSpace(p.stdout.String())
}

// fails waits for the process, and returns its complaint.
func (p *process) fails() string {
	p.t.Helper()
	require.Error(p.t, p.wait(), "%v: %s%s", p.cmd.Args, &p.stdout, &p.stderr)
	return p.stderr.String()
}

func (p *process) prints(text string) *process {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return strings.Contains(p.stdout.String(), text) }, testenv.Patience, testenv.Poll,
		"%v never printed %q: %s%s", p.cmd.Args, text, &p.stdout, &p.stderr)
	return p
}

// consul runs the consul command to its end.
func (w world) consul(server *peer.Server, args ...string) string {
	w.t.Helper()
	return w.start(server, "consul", args...).succeeds()
}

func (w world) write(file, content string) {
	path := filepath.Join(w.dir, file)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(content), 0o600))
}

// read returns the empty string for a file that is not there yet.
func (w world) read(file string) string {
	content, _ := os.ReadFile(filepath.Join(w.dir, file))
	return string(content)
}

func (w world) eventually(condition func() bool, what string) {
	w.t.Helper()
	require.Eventually(w.t, condition, testenv.Patience, testenv.Poll, what)
}
