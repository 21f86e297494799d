package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
)

// leaderRecord is a leader in JSON and YAML, under the names that the AppState uses.
type leaderRecord struct {
	Holder    string            `json:"holder,omitempty"`
	Term      int64             `json:"term,omitempty"`
	Addresses map[string]string `json:"addresses,omitempty"`
}

func (a *app) leaderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "leader NAME",
		Short: "Print the live leader",
		Long: `Print the identity, term and addresses of the leader. One that has crashed is shown until
its lease has run out.
The exit code is 3 if no one leads. -o name gives the identity alone.`,
		Example: `  kubectl appstate leader shop
  kubectl appstate leader shop --watch -o json`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName,
	}
	output := addOutputFlag(cmd, formatName, formatJSON, formatYAML)
	follow := cmd.Flags().BoolP("watch", "w", false, "Print each change of leader or addresses too, until interrupted")
	show := func(ctx context.Context, args []string) error {
		st, err := a.open(ctx, args[0], store.OnlyKeys())
		if err != nil {
			return err
		}
		defer st.Close()
		if !*follow {
			leader, err := election.Current(ctx, st)
			if err != nil {
				return err
			}
			return a.printLeader(output.format, leader)
		}
		for leader, err := range election.Observe(ctx, st) {
			if err != nil {
				return err
			}
			if err := a.printLeader(output.format, leader); err != nil {
				return err
			}
		}
		return nil
	}
	once := a.bounded(cmd, show).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*follow {
			return once(cmd, args)
		}
		if cmd.Flags().Changed("timeout") {
			return usagef("--watch runs until interrupted, and takes no --timeout")
		}
		return untilInterrupted(cmd.Context(), func(ctx context.Context) error { return show(ctx, args) })
	}
	return cmd
}

func (a *app) printLeader(f outputFormat, leader election.Leader) error {
	line := []string{leader.Identity}
	switch {
	case f == formatJSON || f == formatYAML:
		return printItem(a.Out, f, leaderRecord{Holder: leader.Identity, Term: leader.Term, Addresses: leader.Addresses})
	case f == formatName:
	case leader.Identity == "":
		line = []string{"<none>"}
	default:
		line = append(line, fmt.Sprintf("term %d", leader.Term))
		for _, name := range slices.Sorted(maps.Keys(leader.Addresses)) {
			line = append(line, name+"="+leader.Addresses[name])
		}
	}
	_, err := fmt.Fprintln(a.Out, escape(strings.Join(line, "   ")))
	return err
}
