// Package released_test holds this tree to the two promises: programs written for the
// last release keep working, and so does what they stored. It builds that release from
// git, and upgrades from it.
package released_test

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// commitFile names the last release, for hack/e2e.sh too.
//
//go:embed commit.txt
var commitFile string

var releasedCommit = strings.TrimSpace(commitFile)

// build is a source tree, and the directory of the programs that were built from it.
type build struct{ source, bin string }

var released, today build

func TestMain(m *testing.M) {
	err := buildBoth()
	if errors.Is(err, errNoHistory) {
		fmt.Println("SKIP:", err)
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

var errNoHistory = errors.New("the released commit " + releasedCommit + " is not here, as in a source archive or a shallow clone, so nothing is checked against it")

// buildBoth works in a directory that stays, so that Go's build cache serves the next run.
func buildBoth() (err error) {
	if today.source, err = testenv.Root(); err != nil {
		return err
	}
	if run(today.source, "git", "cat-file", "-e", releasedCommit+"^{commit}") != nil {
		return errNoHistory
	}
	work := filepath.Join(today.source, ".run", "released")
	released = build{source: filepath.Join(work, "source"), bin: filepath.Join(work, "bin")}
	today.bin = filepath.Join(work, "bin-today")
	return errors.Join(
		os.RemoveAll(released.source),
		testenv.ExtractCommit(context.Background(), today.source, releasedCommit, released.source),
		run(released.source, "go", "build", "-buildvcs=false", "-o", released.bin+"/", "./cmd/..."),
		run(today.source, "go", "build", "-buildvcs=false", "-o", today.bin+"/", "./cmd/..."),
	)
}

func run(dir string, command ...string) error {
	_, err := testenv.Output(context.Background(), dir, command...)
	return err
}

// plugin is one build's kubectl-appstate.
type plugin struct {
	t    *testing.T
	args []string
}

func (b build) plugin(t *testing.T, c *testenv.Cluster) plugin {
	return plugin{t: t, args: []string{filepath.Join(b.bin, "kubectl-appstate"), "--kubeconfig", c.Kubeconfig}}
}

func (p plugin) command(args ...string) *exec.Cmd {
	return exec.CommandContext(p.t.Context(), p.args[0], slices.Concat(p.args[1:], args)...)
}

// ok returns the output of a command that must succeed.
func (p plugin) ok(args ...string) string {
	p.t.Helper()
	cmd := p.command(args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(p.t, err, "%v: %s", args, stderr.String())
	return strings.TrimSpace(string(out))
}

// start runs a program in the background, until stop is called or the test ends.
func start(t *testing.T, cmd *exec.Cmd) (stop func()) {
	cmd.Stderr = t.Output()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = testenv.Patience
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	return stop
}

func eventually(t *testing.T, condition func() bool, what string) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, testenv.Poll, what)
}
