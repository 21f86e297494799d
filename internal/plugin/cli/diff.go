package cli

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/history"
	"github.com/appstate-dev/appstate/internal/revision"
)

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff NAME [REV [REV]]",
		Short: "Show what changed between revisions",
		Long: `Print a unified diff of the recorded keys: from one revision to another, or from
one to the live state. With no revision, it shows the last change.`,
		Example: `  kubectl appstate diff shop
  kubectl appstate diff shop 3
  kubectl appstate diff shop 3 4`,
		Args:              arguments(1, 3),
		ValidArgsFunction: a.completeNameAndKeys(0),
	}
	return a.bounded(cmd, func(ctx context.Context, args []string) (err error) {
		var numbers [2]int64
		for i, text := range args[1:] {
			if numbers[i], err = parseRevision(text); err != nil {
				return err
			}
		}
		h, err := a.loadHistory(ctx, args[0])
		if err != nil {
			return err
		}
		var live revision.State
		if numbers[1] == history.Live {
			st, err := a.open(ctx, args[0], h.Scope())
			if err != nil {
				return err
			}
			defer st.Close()
			live = h.Present(&engine.Of(st).Snapshot().Object().Keys)
		}
		comparison, err := h.Compare(numbers[0], numbers[1], live)
		if err != nil {
			return err
		}
		return printDiff(a.Out, printers.AllowsColorOutput(a.Out), comparison)
	})
}

// printDiff escapes all that could steer a terminal, but for tabs.
func printDiff(w io.Writer, coloured bool, c history.Comparison) error {
	const bold, red, green, cyan = "1", "31", "32", "36"
	colours := map[byte]string{'-': red, '+': green, '@': cyan}
	var out strings.Builder
	for _, change := range c.Changes {
		header, hunks := c.Diff(change)
		for i, line := range slices.Concat(header, hunks) {
			colour, parts := colours[line[0]], strings.Split(line, "\t")
			if i < len(header) {
				colour = bold
			}
			for j := range parts {
				parts[j] = escape(parts[j])
			}
			if line = strings.Join(parts, "\t"); coloured && colour != "" {
				line = "\x1b[" + colour + "m" + line + "\x1b[0m"
			}
			out.WriteString(line + "\n")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
