// Package cli is the command line of kubectl-appstate, which docs/reference/cli.md describes.
// A command writes data to standard output and messages to standard error, and
// returns an error that exit.go turns into advice and an exit code.
package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/appstate-dev/appstate/internal/plugin/input"
	"github.com/appstate-dev/appstate/internal/plugin/supervise"
)

const (
	programName = "kubectl-appstate"
	// completerName is the program that kubectl runs to complete a plugin's arguments.
	completerName = "kubectl_complete-appstate"
)

// app is what the commands share.
type app struct {
	genericiooptions.IOStreams
	flags *genericclioptions.ConfigFlags
	// timeout bounds a command that ends by itself.
	timeout time.Duration
	input   input.Reader
	// progressShown is true while the terminal's last line shows progress.
	progressShown atomic.Bool
}

// Main runs a command line, which starts with the program's name, and returns the exit code.
func Main(argv []string) int {
	if optional(argv, 1) == supervise.KeeperArgument {
		return supervise.Keep(argv[2:])
	}
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	args := append([]string{}, argv[1:]...)
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == completerName {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	a, root := newRoot(streams)
	root.SetArgs(protectNegativeStep(args))
	cmd, err := root.ExecuteContextC(context.Background())
	return a.report(cmd, err)
}

func newRoot(streams genericiooptions.IOStreams) (*app, *cobra.Command) {
	a := &app{IOStreams: streams, flags: genericclioptions.NewConfigFlags(true), input: input.Reader{Stdin: streams.In}}
	root := &cobra.Command{
		Use:   programName,
		Short: "Read and write the state that an application's replicas share",
		Long: `Read and write the state that an application's replicas share.

Exit codes: 1 any other error, 2 usage, 3 not found, 4 condition failed,
5 term or lock lost, 6 outcome unknown.`,
		Example: `  kubectl appstate set shop mode=green --create
  kubectl appstate get shop mode`,
		Annotations:                map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl appstate"},
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		CompletionOptions:          cobra.CompletionOptions{DisableDefaultCmd: true},
		Args:                       refuseUnknownCommand,
		PersistentPreRun:           acceptResourceName,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usagef("%w", err) })
	a.flags.CacheDir = nil // no command needs discovery
	a.flags.AddFlags(root.PersistentFlags())
	must(root.RegisterFlagCompletionFunc("namespace", a.completeNamespaces))

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Keys:", []*cobra.Command{a.getCommand(), a.listCommand(), a.setCommand(), a.editCommand(), a.deleteCommand(), a.incrCommand(), a.watchCommand()}},
		{"History:", []*cobra.Command{a.historyCommand(), a.diffCommand(), a.rollbackCommand()}},
		{"Leaders and locks:", []*cobra.Command{a.leadCommand(), a.leaderCommand(), a.lockCommand(), a.locksCommand()}},
		{"Pods:", []*cobra.Command{a.syncCommand(), a.serveCommand(), a.waitCommand(), a.consumersCommand(), a.rbacCommand(), a.copySelfCommand()}},
		{"Moving and upkeep:", []*cobra.Command{a.importCommand(), a.exportCommand(), a.compactCommand(), a.checkCommand(), a.doctorCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand(), &cobra.Command{
		Use: "options", Short: "List the flags that every command takes, such as -n and --context", Args: arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprint(a.Out, root.PersistentFlags().FlagUsages())
			return err
		},
	})
	root.SetUsageTemplate(usageTemplate)
	return a, root
}

// Help lists the commands in the order in which they were added.
func init() { cobra.EnableCommandSorting = false }

// usageTemplate leaves the flags of the connection to the command options, as kubectl does.
const usageTemplate = `Usage:
  {{if .HasParent}}{{.UseLine}}{{else}}{{.CommandPath}} COMMAND{{end}}
{{if .HasExample}}
Examples:
{{.Example}}
{{end}}{{range $group := .Groups}}
{{.Title}}
{{range $.Commands}}{{if eq .GroupID $group.ID}}  {{rpad .Name .NamePadding}} {{.Short}}
{{end}}{{end}}{{end}}{{if .HasParent}}
Flags:
{{.LocalFlags.FlagUsages}}{{else}}
Other:
{{range .Commands}}{{if and (not .GroupID) (not .Hidden)}}  {{rpad .Name .NamePadding}} {{.Short}}
{{end}}{{end}}{{end}}
"kubectl appstate options" lists the flags that every command takes, such as -n.
`

// resourcePrefix matches what kubectl puts before a name, as in the output of get -o name.
var resourcePrefix = regexp.MustCompile(`^(?i)appstates?((\.v1alpha1)?\.appstate\.dev)?/`)

// acceptResourceName takes that out of the first argument, if that is a NAME.
func acceptResourceName(cmd *cobra.Command, args []string) {
	if len(args) > 0 && strings.Contains(cmd.Use, "NAME") {
		args[0] = resourcePrefix.ReplaceAllString(args[0], "")
	}
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(similar, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// unlimited is a number of arguments.
const unlimited = 1 << 30

// arguments accepts from least to most arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments: the form is %s", cmd.Use)
		case len(args) > most:
			return usagef("too many arguments: the form is %s", cmd.Use)
		}
		return nil
	}
}

// optional returns the argument at an index, or the empty string.
func optional(args []string, index int) string {
	if index < len(args) {
		return args[index]
	}
	return ""
}

// notef tells the user something on standard error.
func (a *app) notef(format string, args ...any) {
	a.clearProgress()
	fmt.Fprintln(a.ErrOut, escape(fmt.Sprintf(format, args...)))
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
