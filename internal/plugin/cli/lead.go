package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/supervise"
)

// singleton is one run of lead.
type singleton struct {
	config    election.Config
	addresses []assignment
	try       bool
	program   *program

	st *store.Store
}

func (a *app) leadCommand() *cobra.Command {
	s := &singleton{}
	cmd := &cobra.Command{
		Use:   "lead NAME -- CMD...",
		Short: "Run a program only while this replica is the leader",
		Long: `Campaign in an AppState's election, and run CMD while leading. Linux only.

CMD gets APPSTATE_FENCE, under which this program's writes to the AppState fail
once the term is over, and APPSTATE_TOKEN, a number that rises with each term, for
outside systems to refuse earlier leaders by. After a loss, CMD's process group
gets the stop signal, and SIGKILL before a successor can start; lead then campaigns
again. Signals are passed on. When CMD ends, lead releases the term and exits with
CMD's code: 127 if it was not found, and 126 if it cannot be run.

With --try, lead exits with 4 if another leads, and with 5 if it loses its term.`,
		Example: `  kubectl appstate lead shop -- ./worker --queue orders
  kubectl appstate lead shop --identity "$POD_NAME" --address rest="http://$POD_IP:8080" -- ./server`,
		ValidArgsFunction: a.completeName,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usagef("the form is %s", cmd.Use)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&s.config.Identity, "identity", "", "This candidate's name (default: the host name)")
	cmd.Flags().DurationVar(&s.config.LeaseDuration, "lease-duration", 15*time.Second, "How long others wait for a leader that has gone silent")
	addresses := cmd.Flags().StringArray("address", nil, "Publish an address while leading, as `NAME=ADDRESS`")
	cmd.Flags().BoolVar(&s.try, "try", false, "Lead for one term at most, and do not wait for a live leader to finish")
	s.program = addProgram(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := supervise.Supported(); err != nil {
			return fmt.Errorf("lead: %w: run it in a pod", err)
		}
		if s.config.LeaseDuration <= 0 {
			return usagef("--lease-duration must be positive")
		}
		// Addresses are checked now, or a standby would fail only on becoming leader.
		if s.addresses, err = parseAddresses(*addresses); err != nil {
			return err
		}
		if err := s.program.setArgs(args[1:]); err != nil {
			return err
		}
		ctx := logr.NewContext(cmd.Context(), logr.FromSlogHandler(slog.NewTextHandler(a.ErrOut, nil)))
		return a.lead(ctx, args[0], s)
	}
	return cmd
}

func parseAddresses(texts []string) ([]assignment, error) {
	addresses, err := parseAssignments(texts)
	if len(addresses) > format.MaxAddresses {
		return nil, usagef("a leader has at most %d addresses", format.MaxAddresses)
	}
	for _, address := range addresses {
		if format.CheckAddress(address.key, address.value) != nil {
			return nil, usagef(`--address %.70q: a name has up to 63 letters, digits, "-", "_" and ".", and an address up to 1024 bytes of UTF-8`, address.key)
		}
	}
	return addresses, err
}

func (a *app) lead(ctx context.Context, name string, s *singleton) (err error) {
	ctx, stop := s.program.takeSignals(limitPresence(ctx))
	defer stop()
	if s.st, err = a.open(ctx, name, store.OnlyKeys()); err == nil {
		defer s.st.Close()
		campaign := election.Run
		if s.try {
			campaign = election.Try
		}
		err = campaign(ctx, s.st, s.config, s.work)
	}
	if s.try && errors.Is(err, store.ErrNotLeader) {
		return failf(exitNotLeader, "the term was lost while %s ran, so its work may be incomplete: %w", s.program.args[0], err)
	}
	return orSignal(ctx, err)
}

// work runs the command for one term.
func (s *singleton) work(ctx context.Context, term *election.Term) error {
	for _, address := range s.addresses {
		if err := term.Publish(ctx, address.key, address.value); err != nil {
			return err
		}
	}
	lease := s.config.LeaseDuration
	code, err := s.program.run(ctx, holding{fence: term.Fence().String(), token: term.Token(), done: term.Done(), expiry: term.Expiry, lease: lease})
	switch {
	case errors.Is(err, supervise.ErrExpired) && s.try:
		return fmt.Errorf("%w: %w", store.ErrNotLeader, err)
	case errors.Is(err, supervise.ErrExpired):
		term.Resign()
		return context.Canceled
	case err != nil:
		return err
	case code != 0:
		// A refused write may have told the command of a loss before our watch told us.
		// That is no reason to exit.
		checking, cancel := context.WithTimeout(ctx, lease/10)
		defer cancel()
		_, _ = engine.Of(s.st).Confirm(checking)
		if term.Err() != nil && !signalled(ctx) {
			return term.Err()
		}
		return &failure{code: code}
	}
	return nil
}
