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

// event is a change in JSON and YAML. That of a deleted key has no value and no version.
type event struct {
	Type store.EventType `json:"type"`
	entry
}

func (a *app) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch NAME [PREFIX]",
		Short: "Print keys, and then their changes",
		Long: `Print the keys that start with PREFIX as Created, and then each change, until
interrupted. Changes in quick succession may be merged. -o json gives one object
a line, with the whole value.`,
		Example: `  kubectl appstate watch shop
  kubectl appstate watch shop jobs/ -o json`,
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeNameAndKeys(1),
	}
	output := addOutputFlag(cmd, formatName, formatJSON, formatYAML)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return untilInterrupted(cmd.Context(), func(ctx context.Context) error {
			st, err := a.open(ctx, args[0], store.Only(optional(args, 1)))
			if err != nil {
				return err
			}
			defer st.Close()
			for changes, err := range st.Watch(ctx, optional(args, 1)) {
				if err != nil {
					return err
				}
				if changes.Replaced {
					a.notef("The AppState itself was deleted or created again.")
				}
				for _, e := range changes.Events {
					if err := a.printEvent(output.format, e); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return cmd
}

func (a *app) printEvent(f outputFormat, e store.Event) error {
	out, row := event{e.Type, entry{Key: e.Key}}, []string{string(e.Type), e.Key}
	if e.Type != store.Deleted {
		out.entry, row = entryOf(e.New), append(row, preview(e.New.Value))
	}
	switch f {
	case "":
		return printTable(a.Out, [][]string{row})
	case formatName:
		return printKeys(a.Out, []store.Entry{{Key: e.Key}})
	}
	return printItem(a.Out, f, out)
}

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
