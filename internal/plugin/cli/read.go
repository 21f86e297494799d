package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
)

// entry is a key in JSON and YAML. It has Value if that is UTF-8, or else BinaryValue.
type entry struct {
	Key         string        `json:"key"`
	Value       *string       `json:"value,omitempty"`
	BinaryValue []byte        `json:"binaryValue,omitempty"`
	Version     store.Version `json:"version,omitempty"`
	Default     bool          `json:"default,omitempty"`
	Expires     time.Time     `json:"expires,omitzero"`
}

func entryOf(e store.Entry) entry {
	out := entry{Key: e.Key, Version: e.Version, Default: e.Default, Expires: e.Expires.UTC()}
	if utf8.Valid(e.Value) {
		out.Value = new(string(e.Value))
	} else {
		out.BinaryValue = e.Value
	}
	return out
}

func entriesOf(entries []store.Entry) []entry {
	out := make([]entry, len(entries))
	for i, e := range entries {
		out[i] = entryOf(e)
	}
	return out
}

// preview shortens a value for a table.
func preview(value []byte) string {
	const width = 60
	switch {
	case !utf8.Valid(value):
		return "<binary>"
	case len(value) == 0:
		return "<empty>"
	case utf8.RuneCount(value) > width:
		return fmt.Sprintf("%.*s...", width, value)
	}
	return string(value)
}

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME KEY",
		Short: "Print a key's value",
		Long:  "Print the exact bytes of a key's value: what an app wrote, or else its default.",
		Example: `  kubectl appstate get shop mode
  kubectl appstate get shop mode -o json   # with the version, for set --if-version`,
		Args:              arguments(2, 2),
		ValidArgsFunction: a.completeNameAndKeys(1),
	}
	output := addOutputFlag(cmd, formatJSON, formatYAML)
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		snapshot, err := a.read(ctx, args[0], store.OnlyKeys(args[1]))
		if err != nil {
			return err
		}
		found, err := snapshot.Get(args[1])
		if err != nil {
			return fmt.Errorf("read appstate %s: %w", a.qualify(args[0]), err)
		}
		if output.format != "" {
			return printDocument(a.Out, output.format, entryOf(found))
		}
		_, err = a.Out.Write(found.Value)
		return err
	})
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list NAME [PREFIX]",
		Short: "List keys",
		Long: `List the keys that start with PREFIX. SOURCE is "default" for a value from
spec.defaults, "override" for one written over a default, and "data" otherwise.
Keys under .appstate/ are listed only if PREFIX starts with that.`,
		Example: `  kubectl appstate list shop
  kubectl appstate list shop jobs/ -o name`,
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeNameAndKeys(1),
	}
	output := addOutputFlag(cmd, formatName, formatJSON, formatYAML)
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		snapshot, err := a.read(ctx, args[0], store.Only(optional(args, 1)))
		if err != nil {
			return err
		}
		entries := snapshot.List(optional(args, 1))
		switch {
		case output.format == formatName:
			return printKeys(a.Out, entries)
		case output.format != "":
			return printDocument(a.Out, output.format, entriesOf(entries))
		case len(entries) == 0:
			a.notef("No keys found in appstate %s.", a.qualify(args[0]))
			return nil
		}
		return printEntries(a.Out, entries, snapshot.defaults)
	})
}

func printKeys(w io.Writer, entries []store.Entry) error {
	for _, e := range entries {
		if _, err := fmt.Fprintln(w, escapeControls(e.Key)); err != nil {
			return err
		}
	}
	return nil
}

func printEntries(w io.Writer, entries []store.Entry, defaults map[string]string) error {
	rows := [][]string{{"KEY", "SOURCE", "BYTES", "EXPIRES", "VALUE"}}
	for _, e := range entries {
		source := "data"
		if _, hasDefault := defaults[e.Key]; e.Default {
			source = "default"
		} else if hasDefault {
			source = "override"
		}
		expires := "-"
		if !e.Expires.IsZero() {
			expires = e.Expires.UTC().Format(time.RFC3339)
		}
		rows = append(rows, []string{e.Key, source, strconv.Itoa(len(e.Value)), expires, preview(e.Value)})
	}
	if !slices.ContainsFunc(entries, func(e store.Entry) bool { return !e.Expires.IsZero() }) {
		column := slices.Index(rows[0], "EXPIRES")
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return printTable(w, rows)
}
