//go:build robustness

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"time"
)

// Patience bounds each wait. It is long, so that a busy machine fails no sound run.
const Patience = 3 * time.Minute

// ErrGaveUp means that a wait has lasted for [Patience].
var ErrGaveUp = errors.New("gave up")

// Await polls until ready returns nil.
func Await(ctx context.Context, what string, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, fmt.Errorf("%w after %v", ErrGaveUp, Patience))
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last: %s)", what, context.Cause(ctx), err.Error())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Process is a running program.
type Process struct {
	*os.Process
	exited chan struct{}
	err    error
}

// StartProcess starts cmd, and appends what it logs to a file.
func StartProcess(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		if err := cmd.Wait(); err != nil {
			p.err = fmt.Errorf("%w: see %s", err, logPath)
		}
	}()
	return p, nil
}

// Exited reports whether the process has ended, and how.
func (p *Process) Exited() (bool, error) {
	select {
	case <-p.exited:
		return true, p.err
	default:
		return false, nil
	}
}

// Kill sends SIGKILL and waits. It fails if the process had crashed before.
func (p *Process) Kill() error {
	if exited, err := p.Exited(); exited {
		return err
	}
	err := p.Process.Kill()
	<-p.exited
	if errors.Is(err, os.ErrProcessDone) {
		return p.err
	}
	return err
}

// freeAddresses picks loopback ports below the range that the kernel hands out, so
// that no connection takes one while its server is down.
func freeAddresses(n int) ([]string, error) {
	var addresses []string
	for tries := 0; len(addresses) < n; tries++ {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+rand.N(10000))
		listener, err := net.Listen("tcp", address)
		if err != nil && tries > 1000 {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		if err == nil && listener.Close() == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}
