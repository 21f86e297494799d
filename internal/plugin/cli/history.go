package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/plugin/history"
	"github.com/appstate-dev/appstate/internal/revision"
)

// loadHistory also says what keeps the history from being complete.
func (a *app) loadHistory(ctx context.Context, name string) (*history.History, error) {
	o, err := a.objects(name)
	if err != nil {
		return nil, err
	}
	h, err := history.Load(ctx, o, name)
	if err != nil {
		return nil, err
	}
	if revision.SelectionOf(&h.AppState.Spec).IsEmpty() {
		a.notef("warning: no key is selected any more, so later changes were not recorded: set spec.history.keys")
	} else if c := meta.FindStatusCondition(h.AppState.Status.Conditions, v1alpha1.ConditionHistoryComplete); c != nil {
		a.notef("warning: %s", c.Message)
	}
	return h, nil
}

// historyRow is a revision in JSON and YAML.
type historyRow struct {
	Revision int64     `json:"revision"`
	Time     time.Time `json:"time"`
	Writers  []string  `json:"writers"`
	Keys     []string  `json:"keys"`
}

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history NAME [KEY]",
		Short: "Show when recorded keys changed, and who wrote them",
		Long: `Show the revisions that the controller has kept, oldest first. With KEY, show only the
oldest and those that changed it, with its value in each. The writers are named as they
name themselves, so this is no audit log.

The keys in spec.history.keys are recorded, or else those that projections take whole.`,
		Example: `  kubectl appstate history shop
  kubectl appstate history shop mode`,
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeNameAndKeys(1),
	}
	output := addOutputFlag(cmd, formatJSON, formatYAML)
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		h, err := a.loadHistory(ctx, args[0])
		if err != nil {
			return err
		}
		revisions, table := h.Revisions, [][]string{{"REVISION", "TIME", "WRITERS", "KEYS"}}
		if len(args) == 2 {
			if revisions, err = h.Of(args[1]); err != nil {
				return err
			}
			table[0][3] = "VALUE"
		}
		var rows []historyRow
		for _, r := range revisions {
			last := brief(r.Changed)
			if len(args) == 2 {
				state, _ := h.State(r.Number)
				last = previewIn(state, args[1])
			}
			rows = append(rows, historyRow{r.Number, r.Time, append([]string{}, r.Writers...), append([]string{}, r.Changed...)})
			table = append(table, []string{strconv.FormatInt(r.Number, 10), r.Time.Format(time.RFC3339), brief(r.Writers), last})
		}
		if output.format != "" {
			return printDocument(a.Out, output.format, rows)
		}
		return printTable(a.Out, table)
	})
}

// brief shortens a list for a table.
func brief(names []string) string {
	const few = 5
	switch {
	case len(names) == 0:
		return "-"
	case len(names) > few:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

func previewIn(state revision.State, key string) string {
	switch value, found := state.Values[key]; {
	case !found:
		return "<absent>"
	case !value.Kept():
		return "<not kept>"
	case value.Default:
		return preview([]byte(value.Data)) + " (default)"
	default:
		return preview([]byte(value.Data))
	}
}

func parseRevision(text string) (int64, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number < 1 {
		return 0, usagef("%.80q is not the number of a revision, as `kubectl appstate history` shows it", text)
	}
	return number, nil
}
