//go:build linux

package cli_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestSyncHoldsTheAppBackUntilItsFilesAreThereAndFlushesOnSIGTERM(t *testing.T) {
	t.Parallel()
	config, dir := "--kubeconfig="+kubeconfig(t, cluster(t).Namespace(t), nil), t.TempDir()
	plugin := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "kubectl-appstate", append(args, config)...)
	}
	require.NoError(t, plugin("set", "shop", "dir/f=1", "--create").Run())
	// While the state cannot be saved, no file is written.
	state := filepath.Join(dir, ".appstate", "state.json")
	require.NoError(t, os.MkdirAll(state+".next/in the way", 0o700))
	require.NoError(t, os.WriteFile(state, []byte(`{"version":1}`), 0o600))

	sidecar := plugin("sync", "shop", dir, "--health-addr", "127.0.0.1:0")
	stderr, err := sidecar.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, sidecar.Start())
	log := bufio.NewScanner(stderr)
	await := func(pattern string) []string {
		for log.Scan() {
			if match := regexp.MustCompile(pattern).FindStringSubmatch(log.Text()); match != nil {
				return match
			}
		}
		require.Fail(t, "the log ended", "wanted %s", pattern)
		return nil
	}
	url := "http://" + await(`addr=(\S+)`)[1] + "/readyz"
	status := func() int {
		response, err := http.Get(url)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	await(`Not synced.*path=dir/f`)
	require.Equal(t, http.StatusServiceUnavailable, status())

	require.NoError(t, os.RemoveAll(state+".next"))
	require.Eventually(t, func() bool { return status() == http.StatusOK }, testenv.Patience, testenv.Poll)
	require.FileExists(t, filepath.Join(dir, "dir", "f"))

	response, err := http.Get(strings.TrimSuffix(url, "readyz") + "metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Regexp(t, `(?s)appstate_store_commits_total.*appstate_sync_refusals_total\{appstate="shop",.*\} [1-9]`, string(metrics))

	require.NoError(t, os.WriteFile(filepath.Join(dir, "last"), []byte("words"), 0o600))
	require.NoError(t, sidecar.Process.Signal(syscall.SIGTERM))
	require.NoError(t, sidecar.Wait())
	value, err := plugin("get", "shop", "last").Output()
	require.NoError(t, err)
	require.Equal(t, "words", string(value))
}
