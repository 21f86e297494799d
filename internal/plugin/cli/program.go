package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/supervise"
	"github.com/appstate-dev/appstate/internal/presence"
)

// program is the CMD of a command that runs one only while it holds something, such as a
// term. That command behaves as a container's first process should.
type program struct {
	args       []string
	stopSignal signalFlag
	// timeout bounds the wait for the first start, unless it is 0. begin reports whether that has come in time.
	timeout time.Duration
	begin   func() bool
	// signals are on their way to the program.
	signals chan os.Signal
}

// holding is what a program may run under.
type holding struct {
	// fence and token are the values of APPSTATE_FENCE and APPSTATE_TOKEN.
	fence string
	token int64
	// done is closed when it is lost. That must be at two thirds of the lease at the latest.
	done <-chan struct{}
	// expiry returns when another may take it, unless it is renewed.
	expiry func() time.Time
	lease  time.Duration
}

// addProgram adds the flags of a command that runs a program.
func addProgram(cmd *cobra.Command) *program {
	p := &program{signals: make(chan os.Signal, 64), stopSignal: signalFlag{"SIGTERM", syscall.SIGTERM}}
	cmd.Flags().Var(&p.stopSignal, "stop-signal", "The signal that asks CMD to end, such as its image's STOPSIGNAL")
	cmd.Flags().DurationVar(&p.timeout, "timeout", 0, "Exit with 4 if CMD has not started within this time; 0 means for ever")
	return p
}

// signalFlag is a signal, and how it was spelt.
type signalFlag struct {
	name   string
	signal syscall.Signal
}

func (f *signalFlag) String() string { return f.name }
func (f *signalFlag) Type() string   { return "signal" }

func (f *signalFlag) Set(text string) (err error) {
	f.name = text
	f.signal, err = supervise.ParseSignal(text)
	return err
}

// setArgs checks the program now, or a standby would fail only when its turn came.
func (p *program) setArgs(args []string) error {
	if p.args = args; p.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	return supervise.Check(args[0])
}

// takeSignals catches signals for the program from now on, and reaps orphans. The timeout, or a signal
// that terminates, also ends the returned context, with the exit code of a standby as its cause.
func (p *program) takeSignals(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, quit := context.WithCancelCause(ctx)
	if p.begin = func() bool { return true }; p.timeout > 0 {
		p.begin = sync.OnceValue(time.AfterFunc(p.timeout, func() {
			quit(failf(exitConditionFailed, "%s was not run, since its turn did not come within %v", p.args[0], p.timeout))
		}).Stop)
	}
	caught := make(chan os.Signal, cap(p.signals))
	supervise.Notify(caught)
	supervise.ReapOrphans()
	go func() {
		for signal := range caught {
			if supervise.Terminates(signal, p.stopSignal.signal) {
				quit(&failure{code: supervise.SignalCode(signal)})
			}
			select {
			case p.signals <- signal:
			default: // no program is running
			}
		}
	}()
	return ctx, func() { quit(nil) }
}

// signalled reports whether a signal or the timeout has ended a context that comes from takeSignals.
func signalled(ctx context.Context) bool { return errors.As(context.Cause(ctx), new(*failure)) }

// orSignal replaces the error of a wait that a signal has ended by that signal's exit code,
// which is not 0 since no program has succeeded. It makes an invalid setting a usage error.
func orSignal(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, context.Canceled) && signalled(ctx):
		return context.Cause(ctx)
	case errors.Is(err, store.ErrInvalid):
		return usagef("%w", err)
	}
	return err
}

// run runs the program once, unless ctx has ended, and returns its exit code. After a
// signal the program ends in its own time, for as long as h lasts. The error matches
// [supervise.ErrExpired] if the program was stopped because this process was frozen.
func (p *program) run(ctx context.Context, h holding) (int, error) {
	// Earlier signals are dropped. One that terminates has ended ctx first.
	for len(p.signals) > 0 {
		<-p.signals
	}
	if !p.begin() {
		<-ctx.Done()
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	held, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go func() {
		select {
		case <-h.done:
			stop()
		case <-held.Done():
		}
	}()
	code, err := supervise.Run(held, supervise.Program{
		Args:     p.args,
		Env:      append(os.Environ(), fenceVariable+"="+h.fence, fmt.Sprint("APPSTATE_TOKEN=", h.token)),
		Deadline: func() time.Time { return h.expiry().Add(-h.lease / 10) },
		// h is done before this, so the notice matters only if this process is frozen.
		Notice:     h.lease / 6,
		StopSignal: p.stopSignal.signal,
		Signals:    p.signals,
	})
	if err != nil && !errors.As(err, new(*supervise.StartError)) {
		err = fmt.Errorf("run %s: %w", p.args[0], err)
	}
	return code, err
}

// limitPresence keeps a successor from taking this process's end for that of its program, unless
// this is a container's first process. Only then does the kernel end all others with it.
func limitPresence(ctx context.Context) context.Context {
	if os.Getpid() == 1 {
		return ctx
	}
	return presence.Unproven(ctx)
}
