package released_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const shop = `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop, labels: {app: shop}},
  spec: {packed: [jobs/], history: {keys: [mode]}, projections: [{name: config, keys: [mode]}]}}`

// The steps are those of docs/guides/install.md#upgrade. Meanwhile a released leader, lock holder and sync keep
// running, and a released writer keeps counting, flushing and merging.
func TestAnUpgradeUnderRunningAppsLosesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("lead, lock and a continuous sync need Linux")
	}
	cluster, err := testenv.StartFrom(released.source)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	kubectl := func(stdin string, args ...string) string {
		out, err := cluster.Kubectl(t.Context(), stdin, args...)
		require.NoError(t, err)
		return out
	}
	startController := func(b build) *testenv.Controller {
		controller, err := cluster.StartController(b.bin)
		require.NoError(t, err)
		t.Cleanup(func() { controller.Stop() })
		return controller
	}
	kubectl("", "apply", "--server-side", "--force-conflicts", "-k", filepath.Join(released.source, "config", "crd"))
	kubectl(shop, "apply", "-f-")
	controller := startController(released)
	old, current, dir := released.plugin(t, cluster), today.plugin(t, cluster), t.TempDir()
	eventually(t, func() bool { return old.command("history", "shop").Run() == nil }, "the history starts")
	old.ok("set", "shop", "mode=blue", "files/motd=hello")
	old.ok("set", "shop", "code=1", "--ttl", "1h")
	eventually(t, func() bool { return strings.Contains(old.ok("history", "shop", "mode"), "blue") }, "the write is recorded")

	// Each of these leaves its token in a file.
	tokens := t.TempDir()
	holder := func(p plugin, file, token string, command ...string) (stop func()) {
		script := fmt.Sprintf(`echo %s >"$0.new"; mv "$0.new" "$0"; exec sleep 600`, token)
		return start(t, p.command(append(command, "--lease-duration", "1m", "--", "sh", "-c", script, filepath.Join(tokens, file))...))
	}
	tokenOf := func(file string) (token int64) {
		eventually(t, func() bool {
			text, _ := os.ReadFile(filepath.Join(tokens, file))
			_, err := fmt.Sscan(string(text), &token)
			return err == nil
		}, file+" starts")
		return token
	}
	const fenceToken = `"$APPSTATE_FENCE" | cut -d/ -f4`
	stopLeader := holder(old, "old leader", fenceToken, "lead", "shop", "--identity", "old")
	stopHolder := holder(old, "old holder", fenceToken, "lock", "shop", "till")
	oldTerm, oldGrant := tokenOf("old leader"), tokenOf("old holder")
	start(t, old.command("sync", "shop", dir, "--prefix", "files"))

	var counted atomic.Int64
	count := func(p plugin) error {
		n := counted.Add(1)
		for _, args := range [][]string{{"incr", "shop", "jobs/count"}, {"set", "shop", fmt.Sprintf("jobs/%d=%s", n, strings.Repeat("x", 4000))}} {
			if out, err := p.command(args...).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
		}
		return nil
	}
	counting, stopCounting := context.WithCancel(t.Context())
	defer stopCounting()
	writer := make(chan error, 1)
	go func() {
		var err error
		for counting.Err() == nil && err == nil {
			err = count(old)
		}
		writer <- err
	}()
	eventually(t, func() bool { return counted.Load() > 5 }, "the released writer counts")

	require.NoError(t, cluster.InstallPolicies(t.Context()))
	controller.Stop()
	startController(today)
	holder(current, "new leader", "$APPSTATE_TOKEN", "lead", "shop", "--identity", "new")
	holder(current, "new holder", "$APPSTATE_TOKEN", "lock", "shop", "till")
	for range 10 {
		require.NoError(t, count(current))
	}
	// Today's replicas share commits, among those of the released writer.
	var replicas errgroup.Group
	proposing, until := &faults.Link{}, counted.Load()+3
	var shared atomic.Int64
	for range 4 {
		st, err := store.Open(t.Context(), proposing.Config(cluster.Config), "default", "shop")
		require.NoError(t, err)
		replicas.Go(func() (err error) {
			defer st.Close()
			for err == nil && len(writer) == 0 && (counted.Load() < until || proposing.Count(faults.Proposals) < 50) {
				_, err = st.Increment(t.Context(), "jobs/count", 1)
				shared.Add(1)
			}
			return err
		})
	}
	require.NoError(t, replicas.Wait())
	current.ok("set", "shop", "mode=green", "files/motd=again")
	stopCounting()
	require.NoError(t, <-writer)

	assert.Equal(t, "old", current.ok("leader", "shop", "-o", "name"))
	assert.NoFileExists(t, filepath.Join(tokens, "new holder"))
	stopLeader()
	stopHolder()
	assert.Greater(t, tokenOf("new leader"), oldTerm)
	assert.Greater(t, tokenOf("new holder"), oldGrant)

	assert.Equal(t, fmt.Sprint(counted.Load()+shared.Load()), current.ok("get", "shop", "jobs/count"))
	assert.Len(t, strings.Fields(current.ok("list", "shop", "jobs/", "-o", "name")), int(counted.Load())+1)
	assert.Equal(t, old.ok("list", "shop", "-o", "json"), current.ok("list", "shop", "-o", "json"), "values, versions and expiries")
	eventually(t, func() bool {
		motd, _ := os.ReadFile(filepath.Join(dir, "motd"))
		config, err := cluster.Kube.CoreV1().ConfigMaps("default").Get(t.Context(), "config", metav1.GetOptions{})
		return err == nil && config.Data["mode"] == "green" && string(motd) == "again" && strings.Contains(current.ok("history", "shop", "mode"), "green")
	}, "the last write is projected, synced and recorded")
	assert.Contains(t, current.ok("history", "shop", "mode"), "blue")

	// Folders do not pack themselves under released programs, unless a write needs the room. Those programs then stop.
	old.ok("set", "flat", "a/old=1", "--create")
	current.ok("set", "flat", "a/new="+strings.Repeat("x", 40000))
	assert.Equal(t, "1", old.ok("get", "flat", "a/old"))
	large := filepath.Join(tokens, "large")
	require.NoError(t, os.WriteFile(large, make([]byte, 2<<20), 0o600))
	current.ok("set", "flat", "--from-file", "a/large="+large)
	refusal, _ := old.command("get", "flat", "a/old").CombinedOutput()
	assert.Contains(t, string(refusal), `uses "folders"`)

	// The segments that the released writer left without labels get them.
	current.ok("set", "shop", "last=1")
	state, err := state.Decode(kubectl("", "get", "appstate", "shop", "-o", "json"))
	require.NoError(t, err)
	labelled := kubectl("", "get", "appstatesegments", "-l", "app=shop", "-o", "name")
	require.NotEmpty(t, state.Keys.Packed.Runs)
	for _, run := range state.Keys.Packed.Runs {
		assert.Contains(t, labelled, run.ID.Suffix(0))
	}
}
