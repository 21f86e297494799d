//go:build linux

package dirsync

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPatternsMatchNamesAtAnyDepthOrPathsFromTheTop(t *testing.T) {
	paths := []string{"a.lock", "x/a.lock", "cache/f", "x/cache/f", "x/y/f"}
	for pattern, want := range map[string][]string{
		"*.lock": {"a.lock", "x/a.lock"}, "/*.lock": {"a.lock"}, "cache": {"cache/f", "x/cache/f"}, "cache/": {"cache/f", "x/cache/f"},
		"./cache": {"cache/f"}, "x/*": {"x/a.lock", "x/cache/f", "x/y/f"}, "*/y/f": {"x/y/f"}, "lock": nil,
		"**": paths, "**/f": {"cache/f", "x/cache/f", "x/y/f"}, "/x**f": {"x/cache/f", "x/y/f"}, "y**": {"x/y/f"},
	} {
		var got []string
		for _, path := range paths {
			if (Filter{Include: []string{pattern}}).selects(path) {
				got = append(got, path)
			}
		}
		assert.Equal(t, want, got, pattern)
	}
	for _, pattern := range []string{"", "/", "./", "[a", `a\`} {
		assert.Error(t, Filter{Exclude: []string{pattern}}.checkPatterns(), pattern)
	}
}

func TestPathsThatAreLeftOutChangeOnNeitherSide(t *testing.T) {
	keys := contents{"a.yaml": "0", "cache/a.yaml": "0", "notes": "0"}
	w := newWorld(t, keys)
	p := w.pod()
	require.NoError(t, p.once())

	p.options.Include, p.options.Exclude = []string{"*.yaml"}, []string{"cache"}
	p.start().remove("notes")
	p.write("cache/new/b.yaml", "local")
	p.write("app.db", "local")
	p.write("sub/b.yaml", "1")
	w.set(contents{"other": "remote", "a.yaml": "1"}, "cache/a.yaml")
	p.awaitFiles(contents{"a.yaml": "1", "sub/b.yaml": "1", "cache/a.yaml": "0", "cache/new/b.yaml": "local", "app.db": "local"})
	require.NoError(t, p.stop())
	assert.Equal(t, contents{"a.yaml": "1", "sub/b.yaml": "1", "notes": "0", "other": "remote"}, w.keys(t, ""))

	// Taking them in again merges, and deletes nothing.
	p.options.Filter = Filter{}
	require.NoError(t, p.once())
	assert.Len(t, p.files(), 7)
	assert.Equal(t, p.files(), w.keys(t, ""))
}

func TestSecretsDatabasesAndPidFilesAreHeldBackUnlessTheyAreNamed(t *testing.T) {
	const privateKey = "-----BEGIN " + "PRIVATE KEY-----\nAAAA\n"
	w := newWorld(t, contents{"conf": "base"})
	p := w.pod()
	require.NoError(t, p.once())
	held := contents{"app.pid": "7", "sub/app.db": "SQLite format 3\x00", "sub/app.db-wal": "", "tls.key": privateKey, "account.json": privateKey}
	for path, content := range held {
		p.write(path, content)
	}
	p.write("Gemfile.lock", "GEM")
	for _, include := range [][]string{nil, {"*"}, {"**", "sub", "sub/*"}, {"*", "*.json"}} {
		p.options.Include = include
		require.NoError(t, p.once())
		assert.Equal(t, contents{"conf": "base", "Gemfile.lock": "GEM"}, w.keys(t, ""), include)
	}
	for path := range held {
		assert.Regexp(t, `Skipped path=`+path+` err="held back, since .*--include`, p.log.String())
	}

	p.write("conf", privateKey)
	require.Error(t, p.once(), "the key of a file that was published goes stale")

	// Nor does one get out as the loser of a conflict.
	w.set(contents{"conf": "remote"})
	p.options.Include = []string{"*", "*.pid", "/tls.key"}
	require.NoError(t, p.once())
	assert.Equal(t, contents{"conf": "remote", "Gemfile.lock": "GEM", "app.pid": "7", "tls.key": privateKey}, w.keys(t, ""))
	assert.Contains(t, p.log.String(), "kept on disk only")
	assert.Empty(t, w.keys(t, conflictPrefix))
}

func TestOnlyValidFilesArePublishedAndASlowCheckHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, contents{"f": "good", "deleted": "bad"})
	history, p, odd := w.history(), w.pod(), `-a b'"$(touch x)`
	p.options.Validate = `check() { case "$1" in *slow) sleep 600;; esac; cmp - "$1" && grep -q good "$1" || { echo "no good"; exit 3; }; }; check`
	p.options.timing.validate = time.Hour
	p.options.timing.flush = 300 * time.Millisecond
	p.start().write("slow", "good")
	p.write("f", "bad")
	p.awaitLog(`"Not synced" path=f err="--validate refused it: exit status 3: no good"`)
	p.write(odd, "good")
	p.remove("deleted")
	p.awaitKeys(contents{"f": "good", odd: "good"})
	assert.Equal(t, "bad", p.files()["f"])

	p.write("f", "good again")
	p.awaitLog("Resolved path=f")
	assert.ErrorContains(t, p.stop(), `"slow" is not synced`)
	assert.NotContains(t, history(), "Updated f=bad")

	p.options.timing.validate = 100 * time.Millisecond
	assert.ErrorContains(t, p.once(), "did not end within 100ms")
}

func TestTheAppsMainProcessGetsASignalAfterARemoteChange(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p, output := w.pod(), &transcript{}
	// No other process on this machine has this name, which Linux cuts short.
	// The signal is not SIGHUP, which a shell cannot trap if the tests run under nohup.
	p.options.NotifyProcess, p.options.NotifySignal = "app-"+rand.Text(), syscall.SIGUSR1
	shell, err := exec.LookPath("sh")
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), p.options.NotifyProcess)
	require.NoError(t, os.Symlink(shell, program))

	p.start()
	w.set(contents{"f": "1"})
	p.awaitLog("No process to notify")
	app := exec.CommandContext(t.Context(), program, "-c", `trap 'echo "reloaded $(cat f)"' USR1
		(trap 'echo worker' USR1; echo started; while :; do sleep 0.05; done) &
		while :; do sleep 0.05; done`)
	app.Dir, app.Stdout = p.dir, output
	cancelWholeGroup(app)
	require.NoError(t, app.Start())
	t.Cleanup(func() { _ = app.Wait() })
	prints := func(want string) {
		p.eventually(func(t *assert.CollectT) { assert.Equal(t, want, output.String()) })
	}
	prints("started\n")
	w.set(contents{"f": "2"})
	prints("started\nreloaded 2\n")
	w.set(contents{"f": "3"})
	prints("started\nreloaded 2\nreloaded 3\n")
}

func TestConflictsAndRefusalsShowAsMetricsAndEvents(t *testing.T) {
	w := newWorld(t, contents{"f": "remote"})
	p, registry := w.pod(), prometheus.NewRegistry()
	p.options.Metrics, p.options.Events = registry, cluster(t).Kube.CoreV1().Events(w.namespace)
	p.options.Validate = `! grep private`
	p.write("f", "local")
	p.write("g", "private")
	require.ErrorContains(t, p.once(), `"g" is not synced`)

	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		values[family.GetName()] = family.Metric[0].GetCounter().GetValue() + family.Metric[0].GetGauge().GetValue()
	}
	assert.Equal(t, map[string]float64{"appstate_sync_conflicts_total": 1, "appstate_sync_refusals_total": 1, "appstate_sync_unsynced_files": 1}, values)

	events, err := p.options.Events.List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(w.store.Snapshot().UID())})
	require.NoError(t, err)
	messages := contents{}
	for _, event := range events.Items {
		messages[event.Reason] += event.Message
	}
	assert.Contains(t, messages["SyncConflict"], `"f" lost to the AppState's, and is kept as ".appstate/conflicts/`)
	assert.True(t, strings.HasSuffix(messages["SyncRefused"], `"g" is not synced: --validate refused it: exit status 1`), messages)
}

func TestAPrivateFileStaysPrivateWhenItIsReplaced(t *testing.T) {
	w := newWorld(t, contents{"f": "0"})
	p := w.pod()
	require.NoError(t, os.Chmod(p.dir, 0o777))
	require.NoError(t, p.once())
	require.NoError(t, os.Chmod(p.path("f"), 0o600))
	w.set(contents{"f": "1"})
	require.NoError(t, p.once())
	info, err := os.Stat(p.path("f"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}
