package controller

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const (
	controllerAccount = "system:serviceaccount:appstate-system:appstate-controller"
	// asProgram, in the environment, makes the test binary be appstate-controller.
	asProgram = "APPSTATE_TEST_AS_CONTROLLER"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(Main(os.Args[1:]))
	}
	// These tests mostly wait for the controller's timers, so more can run than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	flag.Parse()
	logger := logr.Discard()
	if testing.Verbose() {
		logger = logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	}
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	testenv.Main(m)
}

var installed struct {
	once sync.Once
	err  error
}

// install applies config/default as shipped.
func install(t *testing.T) {
	t.Helper()
	c := cluster(t)
	installed.once.Do(func() {
		// A warning would be Pod Security objecting to the controller's pod.
		_, installed.err = c.Kubectl(context.Background(), "", "apply", "--warnings-as-errors", "--server-side", "--force-conflicts", "-k", "../config/default")
	})
	require.NoError(t, installed.err, "install config/default")
}
