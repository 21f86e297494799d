package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/appstate-dev/appstate/client/store"
)

func (a *app) incrCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "incr NAME KEY [BY]",
		Short: "Add to a counter, and print the new number",
		Long: `Add BY, or 1, to the decimal integer in a key, and print the sum. An absent key counts
as 0. A key that expires keeps its expiry.`,
		Example: `  kubectl appstate incr shop orders
  kubectl appstate incr shop stock -5
  kubectl appstate incr shop calls/alice --ttl 1m   # calls in this minute`,
		Args:              arguments(2, 3),
		ValidArgsFunction: a.completeNameAndKeys(1),
	}
	ttl := addTTLFlag(cmd, "Let the key expire after this time, such as 90s, unless it has an expiry already")
	return a.bounded(cmd, func(ctx context.Context, args []string) (err error) {
		var by, sum int64 = 1, 0
		if len(args) == 3 {
			if by, err = strconv.ParseInt(args[2], 10, 64); err != nil {
				return usagef("BY is %.80q, and must be a decimal 64-bit integer", args[2])
			}
		}
		err = a.update(ctx, args[0], false, args[1:2], func(tx *store.Tx) (err error) {
			if ttl.Duration > 0 {
				sum, err = tx.IncrementWithTTL(args[1], by, ttl.Duration)
			} else {
				sum, err = tx.Increment(args[1], by)
			}
			return err
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(a.Out, sum)
		return afterCommit(err)
	})
}

var negativeNumber = regexp.MustCompile(`^-[0-9]+$`)

// protectNegativeStep moves the BY of `incr NAME KEY -5` behind "--", where it is not
// taken for a flag.
func protectNegativeStep(args []string) []string {
	i := slices.IndexFunc(args, negativeNumber.MatchString)
	if i < 0 || slices.Contains(args, "--") {
		return args
	}
	_, root := newRoot(genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard})
	cmd, rest, err := root.Find(args[:i])
	if err != nil || cmd.Name() != "incr" || cmd.ParseFlags(rest) != nil || cmd.Flags().NArg() != 2 {
		return args
	}
	return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
}
