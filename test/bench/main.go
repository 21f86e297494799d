// Command bench measures AppState beside what people use today, on one real API
// server and in one run. docs/design/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"syscall"

	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// A benchmark measures some rows in a namespace of its own. It returns an error
// if the work came out wrong; a missed mark is only a verdict.
type benchmark func(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error)

// benchmarks holds every benchmark by name. Each file adds its own.
var benchmarks = map[string]benchmark{}

// pluginPath returns the plugin that make build writes.
func pluginPath() (string, error) {
	root, err := testenv.Root()
	return filepath.Join(root, "bin", "kubectl-appstate"), err
}

func main() {
	rows := flag.String("rows", "", "run only the benchmarks whose name matches this `regexp`")
	profile := flag.String("cpuprofile", "", "write the clients' CPU profile to this `file`")
	flag.Parse()
	if err := run(*rows, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(rows, profile string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pattern, err := regexp.Compile(rows)
	if err != nil {
		return err
	}
	all := slices.Sorted(maps.Keys(benchmarks))
	names := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !pattern.MatchString(name) })
	if len(names) == 0 {
		return fmt.Errorf("%q matches none of %v", rows, all)
	}

	cluster, err := testenv.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := cluster.InstallPolicies(ctx); err != nil {
		return err
	}
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	scorecard.Header(os.Stdout)
	for _, name := range names {
		if _, err := cluster.Kubectl(ctx, "", "create", "namespace", name); err != nil {
			return err
		}
		measured, err := benchmarks[name](ctx, cluster, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		dialer.CloseAll()
		for _, row := range measured {
			row.Print(os.Stdout)
		}
	}
	return nil
}
