package cli

import (
	"errors"
	"fmt"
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

// afterCommit keeps a failure to print from being taken for a failure to write.
func afterCommit(err error) error {
	if err != nil {
		return fmt.Errorf("the write was committed, but its result was not printed: %w", err)
	}
	return nil
}
