package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/plugin/supervise"
)

// criticalSection is one run of lock.
type criticalSection struct {
	config  session.Config
	name    string
	slots   int
	try     bool
	program *program

	st *store.Store
}

func (a *app) lockCommand() *cobra.Command {
	c := &criticalSection{}
	cmd := &cobra.Command{
		Use:   "lock NAME LOCK -- CMD...",
		Short: "Run a program once, while holding a lock",
		Long: `Wait for a named lock of an AppState, run CMD once, and release the lock. Linux only.

CMD gets APPSTATE_FENCE, under which this program's writes to the AppState fail
once the lock is lost, and APPSTATE_TOKEN, a number that rises with each holder, for
outside systems to refuse earlier ones by. After a loss, CMD's process group gets
the stop signal, and SIGKILL before the next holder can start; the exit code is then
5. Signals are passed on. Otherwise lock exits with CMD's code: 127 if it was not
found, and 126 if it cannot be run.`,
		Example: `  kubectl appstate lock shop migrate -- ./migrate up
  kubectl appstate lock shop backup --try -- ./backup   # exit code 4 if one is running
  kubectl appstate lock shop downloads --slots 3 -- ./download`,
		ValidArgsFunction: a.completeName,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 2 || len(args) < 3 {
				return usagef("the form is %s", cmd.Use)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&c.config.Identity, "identity", "", "This holder's name (default: the host name)")
	cmd.Flags().DurationVar(&c.config.LeaseDuration, "lease-duration", 15*time.Second, "How long others wait for a holder that has gone silent")
	cmd.Flags().IntVar(&c.slots, "slots", 1, "How many may hold the lock at once; all must give the same number")
	cmd.Flags().BoolVar(&c.try, "try", false, "Exit with 4 if the lock's holder is alive, and do not wait for it to finish")
	c.program = addProgram(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := supervise.Supported(); err != nil {
			return fmt.Errorf("lock: %w: run it in a pod", err)
		}
		c.name = args[1]
		switch err := format.CheckName(c.name); {
		case err != nil:
			return usagef("lock %.80q: %w", c.name, err)
		case c.config.LeaseDuration <= 0:
			return usagef("--lease-duration must be positive")
		case c.slots < 1 || c.slots > locks.MaxSlots:
			return usagef("--slots must be from 1 to %d", locks.MaxSlots)
		}
		if err := c.program.setArgs(args[2:]); err != nil {
			return err
		}
		ctx := logr.NewContext(cmd.Context(), logr.FromSlogHandler(slog.NewTextHandler(a.ErrOut, nil)))
		return a.lock(ctx, args[0], c)
	}
	return cmd
}

func (a *app) lock(ctx context.Context, name string, c *criticalSection) (err error) {
	ctx, stop := c.program.takeSignals(limitPresence(ctx))
	defer stop()
	if c.st, err = a.open(ctx, name); err != nil {
		return orSignal(ctx, err)
	}
	defer c.st.Close()

	// A session that is lost while it waits is replaced. Once the program has run, that is all.
	running, finish := context.WithCancel(ctx)
	defer finish()
	var result error
	ran := false
	err = session.Run(running, c.st, c.config, func(waiting context.Context, s *session.Session) error {
		take := s.Lock
		if c.try {
			take = s.TryLock
		}
		lock, err := take(waiting, c.name, session.Slots(c.slots))
		if err == nil {
			ran, result = true, c.run(ctx, s, lock)
			finish()
		}
		return err
	})
	if ran {
		err = result
	}
	return orSignal(ctx, err)
}

// run runs the program under the lock. Closing the session releases that.
func (c *criticalSection) run(ctx context.Context, s *session.Session, lock *session.Lock) error {
	// The session outlives a broken lock, so the program's deadline must stop moving.
	var expiry atomic.Pointer[time.Time]
	expiry.Store(new(s.Expiry()))
	lease := c.config.LeaseDuration
	code, err := c.program.run(ctx, holding{fence: lock.Fence().String(), token: lock.Token(), done: lock.Context().Done(), lease: lease, expiry: func() time.Time {
		if lock.Err() == nil {
			expiry.Store(new(s.Expiry()))
		}
		return *expiry.Load()
	}})
	if err != nil && !errors.Is(err, supervise.ErrExpired) {
		return err
	}
	if code != 0 && lock.Err() == nil {
		// A refused write may have told the program of a loss before our watch told us.
		checking, cancel := context.WithTimeout(ctx, lease/10)
		defer cancel()
		_, _ = engine.Of(c.st).Confirm(checking)
	}
	if lost := lock.Err(); lost != nil || err != nil {
		return failf(exitNotLeader, "the lock %.260q was lost while %s ran, so its work may be incomplete: %w", c.name, c.program.args[0], errors.Join(lost, err))
	} else if code != 0 {
		return &failure{code: code}
	}
	return nil
}
