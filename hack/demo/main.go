//go:build unix

// Command demo shows an election, a fenced write, a projection, a lock and a rollback on a
// throw-away API server, and fails unless they work. make demo builds the programs that it runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func main() {
	stay := flag.Bool("stay", false, "only start the API server and the controller, and run until interrupted")
	flag.Parse()
	if err := run(*stay); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(stay bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	root, err := testenv.Root()
	if err != nil {
		return err
	}
	heading("Starting etcd and kube-apiserver on loopback")
	cluster, err := testenv.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := cluster.InstallPolicies(ctx); err != nil {
		return err
	}
	controller, err := cluster.StartController(filepath.Join(root, "bin"), "--leader-elect")
	if err != nil {
		return err
	}
	defer func() {
		if log := controller.Stop(); err != nil {
			fmt.Fprintf(os.Stderr, "The controller's log:\n%s", log)
		}
	}()

	if stay {
		heading("AppState is installed and its controller runs. In another terminal:")
		fmt.Printf("export KUBECONFIG=%s PATH=%s:%s:\"$PATH\"\n", quote(cluster.Kubeconfig), quote(filepath.Join(root, "bin")), quote(cluster.Assets))
		fmt.Println("\nThen follow docs/guides/tutorial.md. Ctrl-C here stops the cluster and deletes its data.")
		<-ctx.Done()
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	s := &show{cluster: cluster, lines: make(chan line), replicas: map[string]*exec.Cmd{}}
	defer s.stop()
	if err := s.play(ctx, root); err != nil {
		return err
	}
	s.stop()
	if err := (operator{cluster: cluster, plugin: filepath.Join(root, "bin", "kubectl-appstate")}).play(ctx, root); err != nil {
		return err
	}
	heading("All as it should be. Cleaning up")
	return nil
}
