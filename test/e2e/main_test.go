//go:build e2e

// Package e2e tests what is shipped on a cluster with a kubelet: the image, the
// manifests, the chart and the examples. hack/e2e.sh provides the cluster and the
// programs, and runs it from the top of the repository.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// shippedImage is the name that the manifests give the image.
const shippedImage = "appstate"

var (
	kubeconfig = flag.String("cluster", "", "the kubeconfig `file` of the cluster to test on")
	image      = flag.String("image", shippedImage, "the `name` under which the cluster finds the image")
	argocd     = flag.String("argocd", "", "the `path` of Argo CD's program")
	redis      = flag.String("redis", "", "the `path` of redis-server, which Argo CD needs")
	podNetwork = flag.Bool("pod-network", false, "whether this process can reach the addresses of pods")
	helm3      = flag.String("helm3", "", "the `path` of Helm 3, which is named helm; Helm 4 is on PATH")

	released      = flag.String("released", "", "the `directory` with the last release's source, if its image is there too")
	releasedImage = flag.String("released-image", "", "the `name` under which the cluster finds that image")

	// interrupted ends at Ctrl-C, which fails the tests and leaves time to clean up.
	interrupted context.Context
)

// uninstall removes AppState with all its state, as far as it is installed. It lists each kind first:
// the API server can take five minutes to delete a CRD whose storage it has not opened yet.
const uninstall = `kubectl get crd -l appstate.dev/guarded -o 'jsonpath={.items[*].metadata.name}' | xargs -r -n 1 kubectl get --all-namespaces
	kubectl get crd,validatingadmissionpolicies,validatingadmissionpolicybindings -l appstate.dev/guarded -o name |
		xargs -r kubectl patch --type merge -p '{"metadata": {"finalizers": null, "annotations": {"appstate.dev/allow-deletion": "true"}}}'
	kubectl delete --ignore-not-found -k config/default`

func TestMain(m *testing.M) {
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if *kubeconfig == "" {
		return errors.New("no cluster was named: run make e2e")
	}
	admin := newShell(*kubeconfig)
	found, err := admin.try(context.Background(), `kubectl get --ignore-not-found -o name -k config/default`)
	if err != nil {
		return err
	}
	if found != "" {
		return fmt.Errorf("the tests end by removing AppState and all its state, so they refuse a cluster that has:\n%s", found)
	}

	var stop context.CancelFunc
	interrupted, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if m.Run() != 0 {
		err = errors.New("tests failed")
	}
	stop()
	_, cleanupErr := admin.try(context.Background(), uninstall+"\nkubectl delete namespaces -l "+namespaceLabel)
	return errors.Join(err, cleanupErr)
}

var installation struct {
	sync.Once
	done bool
}

// install installs config/default as the manual says, for the first test that asks.
// Tests ask after t.Parallel, so the chart's test has had the cluster to itself.
func install(t testing.TB) {
	installation.Do(func() {
		newWorld(t).page("docs/guides/install.md").run("apply -k config/default", "set image deployment", "rollout status")
		installation.done = true
	})
	require.True(t, installation.done, "config/default could not be installed")
}
