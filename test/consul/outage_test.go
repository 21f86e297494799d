package consul_test

import (
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// relay passes connections on to the API server, unless it is down.
type relay struct {
	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// newRelay also returns a kubeconfig that leads through it.
func newRelay(t *testing.T) (_ *relay, kubeconfig string) {
	server, err := url.Parse(cluster(t).Config.Host)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &relay{}
	t.Cleanup(func() { _ = listener.Close(); r.set(true) })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			r.connect(near, server.Host)
		}
	}()
	text, err := os.ReadFile(cluster(t).Kubeconfig)
	require.NoError(t, err)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(strings.ReplaceAll(string(text), server.Host, listener.Addr().String())), 0o600))
	return r, kubeconfig
}

func (r *relay) connect(near net.Conn, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	far, err := net.Dial("tcp", address)
	if err != nil {
		_ = near.Close()
		return
	}
	for _, pair := range [][2]net.Conn{{near, far}, {far, near}} {
		if r.conns = append(r.conns, pair[0]); r.down {
			_ = pair[0].Close()
		}
		go func() { _, _ = io.Copy(pair[0], pair[1]); _ = pair[0].Close() }()
	}
}

func (r *relay) set(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
	for _, conn := range r.conns {
		_ = conn.Close()
	}
}

func TestConsulLockOutlastsTenSecondsWithoutTheAPIServer(t *testing.T) {
	w := newWorld(t, "consul")
	way, kubeconfig := newRelay(t)
	server := w.sidecar(kubeconfig)
	input, finish := io.Pipe()
	output := &transcript{}
	lock := exec.CommandContext(t.Context(), programs["consul"], "lock", "-http-addr", server.Address, "-pass-stdin", "-child-exit-code", "job", "echo started; read -r line; echo $line")
	lock.Stdin, lock.Stdout, lock.Stderr = input, output, output
	require.NoError(t, lock.Start())
	require.Eventually(t, func() bool { return strings.Contains(output.String(), "started") }, testenv.Patience, testenv.Poll)

	way.set(true)
	time.Sleep(10 * time.Second) // the outage itself
	way.set(false)
	_, err := testenv.Output(t.Context(), w.dir, programs["consul"], "kv", "put", "-http-addr", server.Address, "a", "1")
	require.NoError(t, err)
	go func() { _, _ = io.WriteString(finish, "finished\n"); _ = finish.Close() }()
	assert.NoError(t, lock.Wait())
	assert.Equal(t, "started\nfinished\n", output.String())

	info, err := testenv.Output(t.Context(), w.dir, programs["consul"], "info", "-http-addr", server.Address)
	require.NoError(t, err)
	assert.Contains(t, info, "name = "+name)
}
