package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME KEY...",
		Short: "Delete keys, all or none",
		Long:  "Delete what was written to keys, all or none. A key that has a default goes back to it.",
		Example: `  kubectl appstate delete shop mode
  kubectl appstate delete shop jobs/7/cursor jobs/7/owner --ignore-not-found`,
		Args:              arguments(2, unlimited),
		ValidArgsFunction: a.completeNameAndKeys(unlimited),
	}
	ifVersion := addVersionFlag(cmd)
	ignoreMissing := cmd.Flags().Bool("ignore-not-found", false, "Skip keys that do not exist")
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		keys := slices.Compact(slices.Sorted(slices.Values(args[1:])))
		if err := ifVersion.check(len(keys)); err != nil {
			return err
		}
		var conditions []store.DeleteOption
		if ifVersion.version != "" {
			conditions = append(conditions, store.IfVersion(ifVersion.version))
		}
		var remaining []string
		err := a.update(ctx, args[0], false, keys, func(tx *store.Tx) error {
			remaining = nil
			for _, key := range keys {
				if err := tx.Delete(key, conditions...); err != nil && (!*ignoreMissing || !errors.Is(err, store.ErrNotFound)) {
					return err
				}
				if _, err := tx.Get(key); err == nil {
					remaining = append(remaining, key)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, key := range remaining {
			a.notef("%q now has its value from spec.defaults.", key)
		}
		return nil
	})
}
