// Package controller is the program appstate-controller: the projector, history, refresh
// and rollout. Its interface is its flags, which docs/reference/controller.md lists.
package controller

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// gcPercent is half of Go's default, under which the process would take twice the size of its caches.
const gcPercent = 50

// Main runs the program with these arguments until SIGTERM or SIGINT, and returns
// its exit code.
func Main(args []string) int {
	o, err := parseFlags(args, os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return 2
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-o.verbosity)}))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	if err := connectAndRun(ctrl.SetupSignalHandler(), o); err != nil {
		fmt.Fprintln(os.Stderr, "appstate-controller:", err)
		return 1
	}
	return 0
}

func connectAndRun(ctx context.Context, o options) error {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("found no cluster: set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	if o.ownNamespace, _, err = loader.Namespace(); err != nil {
		return fmt.Errorf("find the controller's namespace: %w", err)
	}
	return run(ctx, config, o)
}
