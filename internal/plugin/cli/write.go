package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
)

// assignment is an argument of the form KEY=VALUE.
type assignment struct{ key, value string }

// parseAssignments splits each text at its first "=", and refuses a repeated key.
func parseAssignments(texts []string) ([]assignment, error) {
	var assignments []assignment
	seen := map[string]bool{}
	for _, text := range texts {
		key, value, ok := strings.Cut(text, "=")
		switch {
		case !ok:
			return nil, usagef("%.80q has no \"=\"", text)
		case key == "":
			return nil, usagef("an argument has nothing before its \"=\"")
		case seen[key]:
			return nil, usagef("%.80q is given twice", key)
		}
		seen[key] = true
		assignments = append(assignments, assignment{key, value})
	}
	return assignments, nil
}

// versionFlag is --if-version. An empty value, as from an unset shell variable, must
// not make the write unconditional.
type versionFlag struct{ version store.Version }

func addVersionFlag(cmd *cobra.Command) *versionFlag {
	v := &versionFlag{}
	cmd.Flags().Var(v, "if-version", "Write only if the key has this version, which get -o json prints")
	return v
}

func (v *versionFlag) String() string { return string(v.version) }
func (v *versionFlag) Type() string   { return "version" }

func (v *versionFlag) Set(text string) error {
	if text == "" {
		return errors.New("the version is empty")
	}
	v.version = store.Version(text)
	return nil
}

func (v *versionFlag) check(keys int) error {
	if v.version != "" && keys != 1 {
		return usagef("--if-version takes one key, since each key has its own version")
	}
	return nil
}

// ttlFlag is --ttl. It is zero unless it was given.
type ttlFlag struct{ time.Duration }

func addTTLFlag(cmd *cobra.Command, usage string) *ttlFlag {
	ttl := &ttlFlag{}
	cmd.Flags().Var(ttl, "ttl", usage)
	return ttl
}

func (f *ttlFlag) Type() string { return "duration" }

func (f *ttlFlag) Set(text string) (err error) {
	if f.Duration, err = time.ParseDuration(text); err == nil && f.Duration <= 0 {
		return errors.New("it must be positive")
	}
	return err
}

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME KEY...",
		Short: "Delete keys, all or none",
		Long:  "Delete what was written to keys, all or none. A key that has a default goes back to it.",
		Example: `  kubectl appstate delete shop mode
  kubectl appstate delete shop jobs/7/cursor jobs/7/owner --ignore-not-found`,
		Args:              arguments(2, unlimited),
		ValidArgsFunction: a.completeNameAndKeys(unlimited),
	}
	ifVersion := addVersionFlag(cmd)
	ignoreMissing := cmd.Flags().Bool("ignore-not-found", false, "Skip keys that do not exist")
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		keys := slices.Compact(slices.Sorted(slices.Values(args[1:])))
		if err := ifVersion.check(len(keys)); err != nil {
			return err
		}
		var conditions []store.DeleteOption
		if ifVersion.version != "" {
			conditions = append(conditions, store.IfVersion(ifVersion.version))
		}
		var remaining []string
		err := a.update(ctx, args[0], false, keys, func(tx *store.Tx) error {
			remaining = nil
			for _, key := range keys {
				if err := tx.Delete(key, conditions...); err != nil && (!*ignoreMissing || !errors.Is(err, store.ErrNotFound)) {
					return err
				}
				if _, err := tx.Get(key); err == nil {
					remaining = append(remaining, key)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, key := range remaining {
			a.notef("%q now has its value from spec.defaults.", key)
		}
		return nil
	})
}

// afterCommit keeps a failure to print from being taken for a failure to write.
func afterCommit(err error) error {
	if err != nil {
		return fmt.Errorf("the write was committed, but its result was not printed: %w", err)
	}
	return nil
}
