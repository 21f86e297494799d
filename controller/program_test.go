package controller

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// program returns appstate-controller, which knows of no cluster but that of kubeconfig.
func program(t *testing.T, kubeconfig string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = []string{asProgram + "=1", "KUBECONFIG=" + kubeconfig}
	return cmd
}

func TestProgramStartsWithNoFlagsAndStopsOnSIGTERM(t *testing.T) {
	w := newSerialWorld(t)
	cmd := program(t, cluster(t).Kubeconfig)
	require.NoError(t, cmd.Start())
	w.create("shop", shop)
	w.ready("shop")
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
}

func TestProgramSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	absent := filepath.Join(t.TempDir(), "absent")
	for _, c := range []struct {
		kubeconfig, flag, cause string
		code                    int
	}{
		{absent, "--refresh", "found no cluster", 1},
		{absent, "--namespaces=a,B", `"B" is not the name of a namespace`, 2},
		{absent, "false", "write --flag=false", 2},
		{cluster(t).Kubeconfig, "--metrics-cert-dir=" + absent, "read --metrics-cert-dir", 1},
	} {
		cmd := program(t, c.kubeconfig, c.flag)
		out, _ := cmd.CombinedOutput()
		assert.Contains(t, string(out), c.cause)
		assert.Equal(t, c.code, cmd.ProcessState.ExitCode(), c.flag)
	}
}

func TestMissingCRDIsNamed(t *testing.T) {
	testenv.Shared(t) // before a handler asks for it
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without aggregated discovery, the client asks for each group by its path.
		text, err := cluster(t).Kube.Discovery().RESTClient().Get().AbsPath(r.URL.Path).DoRaw(r.Context())
		if err != nil || strings.Contains(r.URL.Path, "appstate.dev") {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(text)
	}))
	defer server.Close()
	o, err := parseFlags(nil, t.Output())
	require.NoError(t, err)
	assert.ErrorContains(t, run(t.Context(), &rest.Config{Host: server.URL}, o), "the AppState CRD is not installed")
}

func TestFlagsLeaveOutNamespacesRefreshAndRollout(t *testing.T) {
	w := newIdleWorld(t)
	elsewhere := newSerialWorld(t)
	elsewhere.create("shop", shop)
	w.start("--refresh=false", "--rollout=false")
	w.create("shop", shop)
	w.ready("shop")
	w.awaitIdle()
	assert.False(t, elsewhere.exists("config"))
	assert.Empty(t, w.wire.sent("/pods"))
	assert.Empty(t, w.wire.sent("/apis/apps/v1/"))
}

// What the server never sends cannot take up memory. test/bench measures the process.
func TestUnrelatedObjectsNeverReachTheController(t *testing.T) {
	w := newIdleWorld(t)
	const size = 200_000
	filler := strings.Repeat("x", size)
	clutter := func(name string) {
		w.createConfigMap(name, `data: {k: `+filler+`}`)
		w.createPod(name, `annotations: {k: `+filler+`}`, mountsAll)
		for _, kind := range workloadKinds {
			w.deploy(kind, name, `annotations: {k: `+filler+`}`, takesAll)
		}
	}
	clutter("before")
	w.start()
	w.create("shop", shop)
	w.ready("shop")
	clutter("after")
	w.set("mode", "green")
	w.ready("shop")
	assert.Less(t, w.wire.received.Load(), int64(size))
}

func TestManualListsEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/controller.md")
	require.NoError(t, err)
	var usage strings.Builder
	_, _ = parseFlags([]string{"-h"}, &usage)
	flags := strings.Split(usage.String(), "\n  -")[1:]
	require.NotEmpty(t, flags)
	for _, flag := range flags {
		assert.Contains(t, string(manual), fmt.Sprintf("| `--%s", strings.Fields(flag)[0]))
	}
}
