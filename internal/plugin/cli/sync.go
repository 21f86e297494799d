package cli

import (
	"context"
	"log/slog"
	"sync/atomic"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync"
	"github.com/appstate-dev/appstate/internal/plugin/supervise"
)

func (a *app) syncCommand() *cobra.Command {
	var (
		options    dirsync.Options
		healthAddr string
		signal     = signalFlag{"SIGHUP", syscall.SIGHUP}
	)
	cmd := a.bounded(&cobra.Command{
		Use:   "sync NAME DIR",
		Short: "Keep a directory and an AppState's keys equal, both ways",
		Long: `Keep a directory and an AppState's keys equal, both ways.

Each key is a file, and "/" makes subdirectories. A file that is saved, created or
deleted changes its key a moment later. If both sides changed, the AppState wins, and
the local content is kept under .appstate/conflicts/. On SIGTERM, sync first publishes
what is left.`,
		Example: `  # As a sidecar, with a startup probe on /readyz
  kubectl-appstate sync shop /config --health-addr :8081

  # Leave a database out, check each change, and have nginx reload
  kubectl-appstate sync shop /config --exclude '*.db*' --validate ./check --notify-process nginx

  # Fetch the keys under conf/; run it again to publish your edits
  kubectl appstate sync shop ./conf --prefix conf/ --once`,
		Args: arguments(2, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return a.completeName(cmd, args, typed)
		},
	}, func(ctx context.Context, args []string) error {
		options.Name, options.Dir, options.NotifySignal = args[0], args[1], signal.signal
		return a.sync(ctx, options, healthAddr)
	})
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case options.Once && healthAddr != "":
			return usagef("--health-addr does not go with --once")
		case options.NotifyProcess == "" && cmd.Flags().Changed("notify-signal"):
			return usagef("--notify-signal needs --notify-process")
		case options.NotifyProcess != "" && supervise.Supported() != nil:
			return usagef("--notify-process: %w", supervise.Supported())
		case !options.Once && cmd.Flags().Changed("timeout"):
			return usagef("--timeout needs --once")
		case !options.Once:
			a.timeout = 0
		}
		return nil
	}
	flags := cmd.Flags()
	flags.Lookup("timeout").Usage = "With --once, how long to keep trying; 0 means for ever"
	flags.StringVar(&options.Prefix, "prefix", "", `Sync only the keys under this prefix, which is left out of file names; a final "/" is implied`)
	flags.StringArrayVar(&options.Include, "include", nil, "Sync only the paths that match such a `PATTERN`, as in *.yaml or conf/*")
	flags.StringArrayVar(&options.Exclude, "exclude", nil, "Leave alone the paths that match such a `PATTERN`, on both sides")
	flags.Var(onceFlag{&options.Validate}, "validate", "Publish a file only if the shell command `CMD` succeeds, with the file's path as its last argument")
	flags.BoolVar(&options.ReadOnly, "read-only", false, "Never write to the AppState, and undo local changes to its files")
	flags.BoolVar(&options.Once, "once", false, "Exit as soon as both sides are equal")
	flags.StringVar(&healthAddr, "health-addr", "", "Serve /readyz, which succeeds after the first sync, and /metrics at this address, such as :8081")
	flags.StringVar(&options.NotifyURL, "notify-url", "", "POST to this URL after files have followed a change in the AppState")
	flags.Var(onceFlag{&options.NotifyProcess}, "notify-process", "Signal the process with this `NAME` after files have followed a change in the AppState")
	flags.Var(&signal, "notify-signal", "The signal that --notify-process sends")
	return cmd
}

func (a *app) sync(ctx context.Context, options dirsync.Options, healthAddr string) error {
	if err := checkName(options.Name); err != nil {
		return err
	}
	if err := options.Check(); err != nil {
		return usagef("%w", err)
	}
	// What no retry can mend is found before the directory is touched.
	o, err := a.objects(options.Name)
	if err != nil {
		return err
	}
	metrics := prometheus.NewRegistry()
	options.Namespace, options.Events, options.Metrics = o.Namespace, o.Core.Events(o.Namespace), metrics
	if _, err := a.fence(options.Name); err != nil {
		return err
	}
	options.Log = slog.New(slog.NewTextHandler(a.ErrOut, nil))
	options.Open = func(ctx context.Context) (*store.Store, store.Client, error) {
		return a.openForWriting(ctx, options.Name, false, options.Scope(),
			store.WithLogger(logr.FromSlogHandler(options.Log.Handler())), store.WithMetrics(metrics))
	}

	var ready atomic.Bool
	if !options.Once {
		options.Ready = func() {
			ready.Store(true)
			options.Log.Info("Ready", "dir", options.Dir)
		}
	}
	stopProbes, err := serveProbes(healthAddr, healthHandler(&ready, "waiting for the first sync", nil, metrics), options.Log)
	if err != nil {
		return err
	}
	defer stopProbes()
	return dirsync.Run(ctx, options)
}
