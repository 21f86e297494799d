package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/importer"
)

func (a *app) compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact NAME",
		Short: "Pack or unpack keys as spec.packed says, and tidy their segments",
		Long: `Do now what writers otherwise do as they go: move keys in or out as spec.packed says,
merge all segments, and delete those that are left over. No key or version changes.
Segments that were in use within the last minute stay, for backups that are under way,
until a later write or compact.

--drop-missing first gives up the segments that are missing or altered, so that the
other keys can be read again. Keys in their ranges are then gone, or have older values.`,
		Example: `  kubectl appstate compact shop
  kubectl appstate compact shop --drop-missing`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName,
		PreRunE:           func(cmd *cobra.Command, args []string) error { return a.allowTimeForPacked(cmd, args[0]) },
	}
	dropMissing := cmd.Flags().Bool("drop-missing", false, "Give up the keys in segments that are missing or altered")
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		var err error
		if *dropMissing {
			err = a.dropMissing(ctx, args[0])
		}
		if err == nil {
			err = a.compact(ctx, args[0])
		}
		if errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrOutcomeUnknown) {
			// The advice for a write of keys would mislead.
			return failf(exitError, "%w\nIt is safe to run the same command again.", err)
		}
		return err
	})
}

func (a *app) dropMissing(ctx context.Context, name string) error {
	if fence, err := a.fence(name); err != nil {
		return err
	} else if fence != nil {
		return failf(exitNotLeader, "--drop-missing cannot be fenced: run it without %s", fenceVariable)
	}
	st, err := a.open(ctx, name, store.OnlyKeys(), store.WithLogger(a.noteLogger()))
	if err != nil {
		return err
	}
	defer st.Close()
	lost, err := engine.Of(st).DropDamaged(ctx)
	for _, keys := range lost {
		a.notef("Gave up a segment: the keys %s may be gone, or have older values.", importer.DescribeRange(keys))
	}
	if err == nil && lost == nil {
		a.notef("No segment is missing or altered.")
	}
	return err
}

func (a *app) compact(ctx context.Context, name string) error {
	st, err := a.open(ctx, name, store.WithLogger(a.noteLogger()))
	if err != nil {
		return err
	}
	defer st.Close()
	if err := st.Compact(ctx); err != nil {
		return err
	}
	o, err := a.objects(name)
	if err != nil {
		return err
	}
	switch strays, err := o.DeleteStrays(ctx, name); {
	case apierrors.IsForbidden(err) && strays == 0:
		a.notef("Did not look for stray segments, which takes the right to list and delete appstatesegments.")
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case strays > 0:
		a.notef("Deleted %s.", count(strays, "stray segment"))
	}
	packed, segments := engine.Of(st).Snapshot().Object().Keys.Packed, 0
	for _, run := range packed.Runs {
		segments += run.Segments()
	}
	a.notef("Compacted appstate %s/%s: it has %s in %s.", st.Namespace(), name, count(packed.Totals.Keys, "packed key"), count(segments, "segment"))
	return nil
}
