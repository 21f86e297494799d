package cli

import (
	"context"

	"github.com/spf13/cobra"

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
