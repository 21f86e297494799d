package cli

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/backup"
	"github.com/appstate-dev/appstate/internal/projection"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export NAME",
		Short: "Print a backup of an AppState",
		Long: `Print a backup of an AppState's spec and state at one instant, as JSON for
import --from-export. With --as-configmap, print a ConfigMap with its keys instead.`,
		Example: `  kubectl appstate export shop > shop.json
  kubectl appstate export shop --as-configmap | kubectl create -f -`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName,
	}
	asConfigMap := cmd.Flags().Bool("as-configmap", false, "Print a plain ConfigMap with the keys' present values")
	skipIllegal := cmd.Flags().Bool("skip-illegal-keys", false, "With --as-configmap, leave out keys that a ConfigMap cannot hold")
	output := addOutputFlag(cmd, formatJSON, formatYAML)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if !*asConfigMap && (*skipIllegal || output.format == formatYAML) {
			return usagef("-o yaml and --skip-illegal-keys need --as-configmap: a backup is whole, and is JSON")
		}
		return a.allowTimeForPacked(cmd, args[0])
	}
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		if !*asConfigMap {
			return a.export(ctx, args[0])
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
	})
}

func (a *app) export(ctx context.Context, name string) error {
	o, err := a.objects(name)
	if err != nil {
		return err
	}
	collectEagerly()
	file, err := backup.Export(ctx, o, name, func(done, total int) { a.showProgress("Exporting", done, total) })
	if err != nil {
		return err
	}
	a.clearProgress()
	return file.Write(a.Out)
}

// collectEagerly is for commands that hold all keys. By default the heap would grow to twice their size.
func collectEagerly() { debug.SetGCPercent(25) }
