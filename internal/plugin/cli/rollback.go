package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/history"
	"github.com/appstate-dev/appstate/internal/state"
)

func (a *app) rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME [--to REV] [KEY...]",
		Short: "Undo the last change, or go back to a revision",
		Long: `Give the recorded keys, or only those named, the values that they had in a
revision. That is one new transaction, and it is printed as a diff. It fails with exit
code 4 if someone writes those keys meanwhile.

Without --to it undoes their last change, and refuses if the newest revision is not the
live state.`,
		Example: `  kubectl appstate rollback shop
  kubectl appstate rollback shop --to 3 --dry-run
  kubectl appstate rollback shop --to 3 mode`,
		Args:              arguments(1, unlimited),
		ValidArgsFunction: a.completeNameAndKeys(unlimited),
	}
	toText := cmd.Flags().String("to", "", "The `REV` to go back to")
	dryRun := cmd.Flags().Bool("dry-run", false, "Show what would change, and write nothing")
	return a.bounded(cmd, func(ctx context.Context, args []string) (err error) {
		var to int64
		if cmd.Flags().Changed("to") {
			if to, err = parseRevision(*toText); err != nil {
				return err
			}
		}
		h, err := a.loadHistory(ctx, args[0])
		if err != nil {
			return err
		}
		st, handle, err := a.openForWriting(ctx, args[0], false, h.Scope(), store.WithLogger(a.noteLogger()))
		if err != nil {
			return err
		}
		defer st.Close()
		plan, err := h.Plan(&engine.Of(st).Snapshot().Object().Keys, to, args[1:])
		if err != nil {
			return err
		}
		return a.rollBack(ctx, engine.Of(handle), plan, *dryRun)
	})
}

// errDryRun ends a transaction that has run only to be checked.
var errDryRun = errors.New("dry run")

func (a *app) rollBack(ctx context.Context, handle *engine.Handle, plan *history.Rollback, dryRun bool) error {
	err := handle.Apply(ctx, engine.Ordinary, func(d *state.Draft) error {
		if err := plan.Apply(d); err != nil || !dryRun {
			return err
		}
		return errDryRun
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return err
	}
	err = printDiff(a.Out, printers.AllowsColorOutput(a.Out), plan.Comparison)
	for _, warning := range plan.Warnings {
		a.notef("warning: %s", warning)
	}
	switch keys := count(len(plan.Changes), "key"); {
	case len(plan.Changes) == 0:
		a.notef("There is nothing to roll back to revision %d.", plan.To)
	case dryRun:
		a.notef("Dry run: would roll %s back to revision %d.", keys, plan.To)
	default:
		a.notef("Rolled %s back to revision %d.", keys, plan.To)
		return afterCommit(err)
	}
	return err
}
