package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/internal/lsm"
)

const (
	timeoutUsage   = "How long to keep trying; 0 means for ever"
	defaultTimeout = 30 * time.Second
	// timePerMiB allows for a slow link, and for the default write budget.
	timePerMiB = 5 * time.Second
)

// action is the body of a command.
type action func(ctx context.Context, args []string) error

// interruptible returns a context that SIGINT and SIGTERM end. A second signal
// ends the process.
func interruptible(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// bounded makes run the body of a command that ends by itself, and adds --timeout.
// Input is read before, in PreRunE, so that a slow pipe does not count.
func (a *app) bounded(cmd *cobra.Command, run action) *cobra.Command {
	a.addTimeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withTimeout(cmd.Context(), func(ctx context.Context) error { return run(ctx, args) })
	}
	return cmd
}

func (a *app) addTimeoutFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&a.timeout, "timeout", defaultTimeout, timeoutUsage)
}

// withTimeout runs work that --timeout and a signal end.
func (a *app) withTimeout(ctx context.Context, run func(context.Context) error) error {
	if a.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	if a.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.timeout)
		defer cancel()
	}
	return run(ctx)
}

// allowTimeFor lengthens the default timeout of a command that moves many bytes. Call it in PreRunE.
func (a *app) allowTimeFor(cmd *cobra.Command, bytes int) {
	if !cmd.Flags().Changed("timeout") {
		a.timeout += time.Duration(bytes>>20) * timePerMiB
	}
}

// allowTimeForPacked is allowTimeFor all the packed keys of an AppState.
func (a *app) allowTimeForPacked(cmd *cobra.Command, name string) error {
	o, err := a.objects(name)
	if err != nil || cmd.Flags().Changed("timeout") {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
	defer cancel()
	state, err := o.Get(ctx, name)
	if err != nil {
		return err
	}
	// The command itself reports what cannot be decoded.
	if packed, err := lsm.Decode(state.Extensions); err == nil {
		a.allowTimeFor(cmd, packed.Bytes())
	}
	return nil
}

// untilInterrupted runs what ends only by a signal, which is then no error.
func untilInterrupted(parent context.Context, run func(ctx context.Context) error) error {
	ctx, stop := interruptible(parent)
	defer stop()
	if err := run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}
