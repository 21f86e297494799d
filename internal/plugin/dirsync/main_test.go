//go:build linux

package dirsync

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	ossignal "os/signal"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

const sidecarArgument = "run-sidecar"

func TestMain(m *testing.M) {
	if len(os.Args) == 6 && os.Args[1] == sidecarArgument {
		if err := runSidecar(os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	testenv.Main(m)
}

func runSidecar(kubeconfig, namespace, dir, user string) error {
	ctx, stop := ossignal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	id, err := strconv.Atoi(user)
	if err != nil {
		return err
	}
	if id != os.Getuid() {
		if err := syscall.Setgid(id); err != nil {
			return err
		}
		if err := syscall.Setuid(id); err != nil {
			return err
		}
	}
	return Run(ctx, Options{Namespace: namespace, Name: name, Dir: dir, Open: opener(config, namespace),
		Log: slog.New(slog.NewTextHandler(os.Stderr, nil))})
}

// process syncs the pod's directory in a process of its own, with the default timing.
func (p *pod) process(uid int) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(p.t, err)
	cmd := exec.Command(self, sidecarArgument, cluster(p.t).Kubeconfig, p.namespace, p.dir, strconv.Itoa(uid))
	cmd.Stderr, cmd.Env = p.log, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	require.NoError(p.t, cmd.Start())
	p.t.Cleanup(func() { kill(cmd) })
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
