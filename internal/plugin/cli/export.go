package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/plugin/backup"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/projection"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export (NAME | --all)",
		Short: "Print a backup of an AppState",
		Long: `Print a backup of an AppState's spec and state at one instant, as JSON for
import --from-export. --all saves each AppState of the namespace in turn. With
--as-configmap, print a ConfigMap with its keys instead.`,
		Example: `  kubectl appstate export shop > shop.json
  kubectl appstate export --all > all.json
  kubectl appstate export shop --as-configmap | kubectl create -f -`,
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeName,
	}
	all := cmd.Flags().Bool("all", false, "Print one backup of all AppStates in the namespace")
	asConfigMap := cmd.Flags().Bool("as-configmap", false, "Print a plain ConfigMap with the keys' present values")
	skipIllegal := cmd.Flags().Bool("skip-illegal-keys", false, "With --as-configmap, leave out keys that a ConfigMap cannot hold")
	output := addOutputFlag(cmd, formatJSON, formatYAML)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !*asConfigMap && (*skipIllegal || output.format == formatYAML):
			return usagef("-o yaml and --skip-illegal-keys need --as-configmap: a backup is whole, and is JSON")
		case *all == (len(args) > 0) || *all && *asConfigMap:
			return usagef("give either a NAME or --all, which does not go with --as-configmap")
		case *all:
			return nil
		}
		return a.allowTimeForPacked(cmd, args[0])
	}
	one := a.bounded(cmd, func(ctx context.Context, args []string) error {
		if !*asConfigMap {
			file, err := a.export(ctx, args[0])
			if err != nil {
				return err
			}
			return file.Write(a.Out)
		}
		snapshot, err := a.read(ctx, args[0], store.Only(""))
		if err != nil {
			return err
		}
		state := backup.Flat(args[0], snapshot.Snapshot)
		if illegal := backup.IllegalKeys(state); illegal != nil {
			if !*skipIllegal {
				return fmt.Errorf("a ConfigMap cannot hold %s: rename, or give --skip-illegal-keys", projection.QuoteKeys(illegal))
			}
			a.notef("warning: left out %s", projection.QuoteKeys(illegal))
		}
		configMap, err := backup.ConfigMap(state, *a.flags.Namespace)
		if err != nil {
			return err
		}
		return a.printManifest(output.format, configMap)
	}).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all {
			return a.exportAll(cmd)
		}
		return one(cmd, args)
	}
	return cmd
}

// exportAll gives each AppState the whole timeout.
func (a *app) exportAll(cmd *cobra.Command) error {
	config, namespace, err := a.connection()
	if err != nil {
		return err
	}
	var names []string
	if err := a.withTimeout(cmd.Context(), func(ctx context.Context) (err error) {
		names, err = objects.Names(ctx, config, namespace)
		return err
	}); err != nil {
		return err
	} else if len(names) == 0 {
		a.notef("warning: there is no AppState in the namespace %s", namespace)
	}
	timeout := a.timeout
	return exportfile.WriteList(a.Out, func() (file *exportfile.File, err error) {
		for ; file == nil && err == nil && len(names) > 0; names = names[1:] {
			a.timeout = timeout
			if err = a.allowTimeForPacked(cmd, names[0]); err == nil {
				err = a.withTimeout(cmd.Context(), func(ctx context.Context) (err error) {
					file, err = a.export(ctx, names[0])
					return err
				})
			}
			if errors.Is(err, store.ErrNoAppState) {
				err = nil // it has been deleted meanwhile
			}
		}
		return file, err
	})
}

func (a *app) export(ctx context.Context, name string) (*exportfile.File, error) {
	o, err := a.objects(name)
	if err != nil {
		return nil, err
	}
	collectEagerly()
	defer a.clearProgress()
	return backup.Export(ctx, o, name, func(done, total int) { a.showProgress("Exporting", done, total) })
}

// collectEagerly is for commands that hold all keys. By default the heap would grow to twice their size.
func collectEagerly() { debug.SetGCPercent(25) }
