package cli_test

import (
	"flag"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/appstate-dev/appstate/controller"
	"github.com/appstate-dev/appstate/internal/plugin/cli"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

// TestMain puts this binary on PATH as the plugin and the controller, and runs the tests beside a cluster.
func TestMain(m *testing.M) {
	// These tests mostly wait for leases and the controller, so more can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	plugin := func() { os.Exit(cli.Main(os.Args)) }
	testscript.Main(withCluster{m}, map[string]func(){
		"kubectl-appstate":          plugin,
		"kubectl_complete-appstate": plugin,
		"appstate-controller":       func() { os.Exit(controller.Main(os.Args[1:])) },
	})
}

type withCluster struct{ m *testing.M }

func (w withCluster) Run() int { return testenv.Run(w.m) }
