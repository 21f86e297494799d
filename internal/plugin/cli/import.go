package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/importer"
)

// importRun has the flags of one run of import, and prints its progress.
type importRun struct {
	*app
	importer.Import

	configMapName, exportPath, consulPath string
	files, envFiles, dotenvs              []string
	asDefaults                            bool
	output                                *outputFlag
	// inNamespace is the namespace that the flags select, once the cluster is needed.
	inNamespace string
}

func (a *app) importCommand() *cobra.Command {
	im := &importRun{app: a}
	im.Input, im.Report = &a.input, im
	im.Open = func(ctx context.Context, create bool, opts ...store.Option) (*engine.Handle, error) {
		_, handle, err := a.openForWriting(ctx, im.Name, create, append(opts, store.WithLogger(a.noteLogger()))...)
		if err != nil {
			return nil, err
		}
		return engine.Of(handle), nil
	}
	cmd := &cobra.Command{
		Use:   "import [NAME]",
		Short: "Fill an AppState from a ConfigMap, files, Consul or a backup",
		Long: `Write the keys of a ConfigMap, files, env files and Consul to an AppState, all or none, and
create it if there is none. A key that was written with another value stops the
import unless --overwrite is given. --prune also deletes the keys that the sources
lack. More than 16 MiB takes several transactions, of which the first prunes.
--from-export restores a backup, and without a NAME all that export --all has saved.`,
		Example: `  kubectl appstate import shop --from-configmap shop-config --adopt --dry-run
  kubectl appstate import shop --from-env-file prod.env --from-file conf/
  kubectl appstate import shop --from-configmap shop-config --as-defaults > shop.yaml
  consul kv export | kubectl appstate import shop --from-consul -
  kubectl appstate import shop --from-export shop.json`,
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeName,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			collectEagerly()
			im.Name = optional(args, 0)
			if err := im.checkFlags(len(args) > 0); err != nil || len(args) == 0 {
				return err
			}
			err := im.readFiles()
			a.allowTimeFor(cmd, im.Bytes())
			return err
		},
	}
	flags := cmd.Flags()
	flags.Var(onceFlag{&im.configMapName}, "from-configmap", "Take the keys of the ConfigMap with this `NAME`")
	flags.StringArrayVar(&im.files, "from-file", nil, "Take a file, or each file in a directory, under its own name or as `[KEY=]PATH`")
	flags.StringArrayVar(&im.envFiles, "from-env-file", nil, "Take the KEY=VALUE lines of the file at this `PATH`, as kubectl does; - is standard input")
	flags.StringArrayVar(&im.dotenvs, "from-dotenv", nil, "Take the variables of the file at this `PATH`, as Docker Compose does; - is standard input")
	flags.Var(onceFlag{&im.consulPath}, "from-consul", "Take the output of consul kv export at this `PATH`, with its flags; - is standard input")
	flags.Var(onceFlag{&im.exportPath}, "from-export", "Restore the output of export at this `PATH`; - is standard input")
	flags.BoolVar(&im.Overwrite, "overwrite", false, "Replace keys that have another value")
	flags.BoolVar(&im.Prune, "prune", false, "Delete the written keys that the sources lack, apart from those under .appstate/")
	flags.BoolVar(&im.DryRun, "dry-run", false, "Show what would be written, and have the API server check it")
	flags.BoolVar(&im.Adopt, "adopt", false, "Also make the ConfigMap a retained projection of its keys")
	flags.BoolVar(&im.asDefaults, "as-defaults", false, "Write nothing, and print a manifest with the keys as spec.defaults")
	im.output = addOutputFlag(cmd, formatYAML, formatJSON)
	a.addTimeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return im.restoreAll(cmd)
		}
		return a.withTimeout(cmd.Context(), im.run)
	}
	return cmd
}

// onceFlag is a string that must not be given twice, since one source would be dropped.
type onceFlag struct{ value *string }

func (f onceFlag) String() string { return *f.value }
func (f onceFlag) Type() string   { return "string" }

func (f onceFlag) Set(text string) error {
	if *f.value != "" || text == "" {
		return errors.New("give it once, and not empty")
	}
	*f.value = text
	return nil
}

func (im *importRun) checkFlags(named bool) error {
	local := len(im.files)+len(im.envFiles)+len(im.dotenvs) > 0 || im.consulPath != ""
	switch {
	case !local && im.configMapName == "" && im.exportPath == "":
		return usagef("give --from-configmap, --from-file, --from-env-file, --from-dotenv, --from-consul or --from-export")
	case im.exportPath != "" && (local || im.configMapName != "" || im.asDefaults):
		return usagef("--from-export goes with no other source, and not with --as-defaults")
	case im.Adopt && (local || im.configMapName == ""):
		return usagef("--adopt needs --from-configmap, and no other source")
	case im.asDefaults && (im.Overwrite || im.Prune):
		return usagef("--as-defaults writes nothing, so it takes neither --overwrite nor --prune")
	case im.output.format != "" && !im.asDefaults:
		return usagef("-o needs --as-defaults")
	case !named && im.exportPath == "":
		return usagef("give the NAME of the AppState: only --from-export can do without")
	case !named:
		return nil
	}
	return checkName(im.Name)
}

// readFiles reads the sources that need no cluster.
func (im *importRun) readFiles() error {
	for _, source := range im.files {
		if err := im.ReadFiles(source); err != nil {
			return err
		}
	}
	for _, path := range im.envFiles {
		if err := im.ReadEnvFile(path); err != nil {
			return err
		}
	}
	for _, path := range im.dotenvs {
		if err := im.ReadDotenv(path); err != nil {
			return err
		}
	}
	if im.consulPath != "" {
		return im.ReadConsul(im.consulPath)
	}
	if im.exportPath == "" {
		return nil
	}
	return im.readExport()
}

func (im *importRun) run(ctx context.Context) error {
	if im.asDefaults && im.configMapName == "" {
		return im.printDefaults()
	}
	o, err := im.objects(im.Name)
	if err != nil {
		return err
	}
	im.inNamespace = o.Namespace
	if im.configMapName != "" {
		if err := im.ReadConfigMap(ctx, o, im.configMapName); err != nil {
			return err
		}
	}
	if im.asDefaults {
		return im.printDefaults()
	}
	if fence, err := im.fence(im.Name); err != nil {
		return err
	} else if fence != nil && (im.Adopt || im.exportPath != "") {
		return failf(exitNotLeader, "--adopt and --from-export write more than keys, which cannot be fenced: run them without %s", fenceVariable)
	}
	return im.Run(ctx, o)
}

func (im *importRun) printDefaults() error {
	manifest, err := im.Manifest(*im.flags.Namespace)
	if err != nil {
		return err
	}
	if im.Adopt {
		im.notef("Apply this, and then hand the ConfigMap over with: kubectl label -n %s configmap %s %s=%s",
			im.inNamespace, im.configMapName, v1alpha1.LabelOwner, im.Name)
	}
	return im.printManifest(im.output.format, manifest)
}

func (im *importRun) Warnf(format string, args ...any) { im.notef("warning: "+format, args...) }

func (im *importRun) Progress(done, total int) { im.showProgress("Importing", done, total) }

func (im *importRun) Imported(steps []importer.Step) {
	im.notef("Imported %s.", im.summarize(steps, "deleted"))
}

func (im *importRun) Restored(keys int) {
	im.notef("Restored appstate %s/%s with %s.", im.inNamespace, im.Name, count(keys, "key"))
}

func (im *importRun) Adopted() {
	im.notef("ConfigMap %s is now a retained projection, and edits to it will be undone. "+
		"Remove it from your manifests, and add the projection to the AppState's.", im.configMapName)
}

func (im *importRun) Planned(steps []importer.Step) error {
	rows := [][]string{{"KEY", "ACTION", "BYTES"}}
	for _, s := range steps {
		rows = append(rows, []string{s.Key, string(s.Action), fmt.Sprint(s.Bytes)})
	}
	if err := printTable(im.Out, rows); err != nil {
		return err
	}
	im.notef("Dry run: would import %s.", im.summarize(steps, "delete"))
	if im.Adopt {
		im.notef("Dry run: would make ConfigMap %s a retained projection.", im.configMapName)
	}
	return nil
}

func (im *importRun) summarize(steps []importer.Step, deleteVerb string) string {
	counts := map[importer.Action]int{}
	for _, s := range steps {
		counts[s.Action]++
	}
	kept, deleted := counts[importer.Keep], counts[importer.Delete]
	summary := count(len(steps)-kept-deleted, "key")
	if kept > 0 {
		summary += fmt.Sprintf(" (%d already there)", kept)
	}
	summary += fmt.Sprintf(" into appstate %s/%s", im.inNamespace, im.Name)
	if deleted > 0 {
		summary += fmt.Sprintf(", and %s %s", deleteVerb, count(deleted, "key"))
	}
	return summary
}
