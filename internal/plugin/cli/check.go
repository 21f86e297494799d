package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/internal/plugin/input"
	"github.com/appstate-dev/appstate/internal/plugin/manifest"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check -f FILE...",
		Short: "Check the AppStates in manifests, with no cluster",
		Long: `Check the AppStates in manifests, with no cluster: their schemas, their defaults against their
types, and whether their projections would render. Other kinds are passed over.`,
		Example: `  kubectl appstate check -f deploy/*.yaml
  kustomize build deploy | kubectl appstate check -f -`,
	}
	files := cmd.Flags().StringArrayP("filename", "f", nil, "A manifest, or a directory of them; - is standard input")
	cmd.RunE = func(cmd *cobra.Command, more []string) error {
		if len(*files) == 0 {
			return usagef("nothing to check: give -f FILE")
		}
		paths, err := a.manifestsIn(append(*files, more...))
		if err != nil {
			return err
		}
		appStates, problems := 0, 0
		for _, path := range paths {
			found, faulty := a.check(cmd.Context(), path)
			appStates, problems = appStates+found, problems+faulty
		}
		a.notef("Checked %s, and found %s.", count(appStates, "AppState"), count(problems, "problem"))
		if problems > 0 {
			return &failure{code: exitError}
		}
		return nil
	}
	return cmd
}

// manifestsIn replaces each directory by the files in it that kubectl would read.
func (a *app) manifestsIn(paths []string) (manifests []string, _ error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() || path == input.Stdin {
			manifests = append(manifests, path)
			continue
		}
		files, _, err := a.input.List(path)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, slices.DeleteFunc(files, func(file string) bool {
			return !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(file))
		})...)
	}
	return manifests, nil
}

// check prints what it finds in one file.
func (a *app) check(ctx context.Context, path string) (appStates, problems int) {
	printf := func(format string, args ...any) {
		fmt.Fprintln(a.Out, escape(input.Describe(path)+": "+fmt.Sprintf(format, args...)))
	}
	var reports []manifest.Report
	content, err := a.input.Read(path, manifest.MaxBytes)
	if err == nil && path == input.Stdin && len(content) == 0 {
		err = errors.New("it is empty: the command that should have filled it may have failed")
	} else if err == nil {
		reports, err = manifest.Check(ctx, content)
	}
	for _, report := range reports {
		for _, problem := range report.Problems {
			printf("appstate %s: %s", report.Name, problem)
		}
		for _, warning := range report.Warnings {
			printf("appstate %s: warning: %s", report.Name, warning)
		}
		problems += len(report.Problems)
	}
	if err != nil {
		printf("%v", err)
		problems++
	}
	return len(reports), problems
}
