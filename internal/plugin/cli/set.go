package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/importer"
	"github.com/appstate-dev/appstate/internal/state"
)

func (a *app) setCommand() *cobra.Command {
	var (
		files                    []string
		key                      string
		ifAbsent, create, dryRun bool
		values                   []assignment
		options                  []store.PutOption
	)
	cmd := &cobra.Command{
		Use:   "set NAME KEY=VALUE...",
		Short: "Write keys, all or none",
		Example: `  kubectl appstate set shop mode=green workers=4
  kubectl appstate set shop --from-file app.yaml=./app.yaml --create
  kubectl appstate set shop owner=shop-0 --if-absent
  kubectl appstate set shop maintenance=on --ttl 30m
  kubectl appstate set shop --key 'owners/cn=ops' shop-0`,
		Args:              arguments(1, unlimited),
		ValidArgsFunction: a.completeAssignments,
	}
	cmd.Flags().StringArrayVar(&files, "from-file", nil, "Take a key's value from a file, as `KEY=PATH`; the path - is standard input")
	cmd.Flags().Var(onceFlag{&key}, "key", "Write this one `KEY`, which may contain \"=\"; then give only VALUE, or --from-file PATH")
	cmd.Flags().BoolVar(&ifAbsent, "if-absent", false, "Write only if none of the keys has been written; a default does not count")
	cmd.Flags().BoolVar(&create, "create", false, "Create the AppState if there is none")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Check the write and show what it would replace, but write nothing")
	ttl := addTTLFlag(cmd, "Let the keys expire after this time, such as 90s")
	ifVersion, output := addVersionFlag(cmd), addOutputFlag(cmd, formatJSON, formatYAML)

	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if ttl.Duration > 0 {
			options = append(options, store.TTL(ttl.Duration))
		}
		switch keys := len(args) - 1 + len(files); {
		case key != "" && keys != 1:
			return usagef("--key takes one VALUE, or one --from-file PATH")
		case keys == 0:
			return usagef("nothing to set: give KEY=VALUE or --from-file KEY=PATH")
		case dryRun && output.format != "":
			return usagef("--dry-run gives no versions, and takes no -o")
		case ifAbsent && ifVersion.version != "":
			return usagef("--if-absent and --if-version exclude each other")
		case ifAbsent:
			options = append(options, store.IfAbsent())
		case ifVersion.version != "":
			if err := ifVersion.check(keys); err != nil {
				return err
			}
			options = append(options, store.IfVersion(ifVersion.version))
		}
		if texts := slices.Concat(files, args[1:]); key != "" {
			values = []assignment{{key, texts[0]}}
		} else if values, err = parseAssignments(texts); err != nil {
			return err
		}
		return a.readValues(values[:len(files)])
	}
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		written, keys := make([]store.Entry, len(values)), make([]string, len(values))
		for i, v := range values {
			keys[i] = v.key
		}
		// Values stay out of logs.
		shows, rows := dryRun || a.isWatched() && output.format == "", make([][]string, len(values))
		write := func(tx *store.Tx) (err error) {
			for i, v := range values {
				if shows {
					rows[i] = []string{v.key, previewOf(tx.Get(v.key)), preview([]byte(v.value))}
				}
				if err = tx.Put(v.key, []byte(v.value), options...); err != nil {
					return err
				}
				if written[i], err = tx.Get(v.key); err != nil {
					return err
				}
			}
			return nil
		}
		// No version can match in a new AppState, so none is left behind.
		if create = create && ifVersion.version == ""; dryRun {
			return a.rehearse(ctx, args[0], create, keys, write, rows)
		} else if err := a.update(ctx, args[0], create, keys, write); err != nil {
			return err
		} else if output.format != "" {
			return afterCommit(printDocument(a.Out, output.format, entriesOf(written)))
		}
		for _, row := range rows {
			if shows {
				a.notef("%s: %s -> %s", row[0], row[1], row[2])
			}
		}
		return nil
	})
}

func previewOf(entry store.Entry, err error) string {
	if err != nil {
		return "<absent>"
	} else if entry.Default {
		return preview(entry.Value) + " (default)"
	}
	return preview(entry.Value)
}

// rehearse runs a write on the present state without committing it, and prints the rows that it has filled.
func (a *app) rehearse(ctx context.Context, name string, create bool, keys []string, write func(*store.Tx) error, rows [][]string) error {
	current, err := a.read(ctx, name, store.OnlyKeys(keys...))
	var object *state.Object
	if err == nil {
		object = (*engine.Snapshot)(current.Snapshot).Object()
	} else if create && errors.Is(err, store.ErrNoAppState) {
		object, err = importer.NewAppState(), nil
	}
	if err != nil {
		return err
	}
	fence, err := a.fence(name)
	if err == nil {
		err = object.Check((*format.Fence)(fence))
	}
	if err != nil {
		return err
	}
	if err := object.AsPacked().DryRun(func(tx *state.Tx) error { return write((*store.Tx)(tx)) }); err != nil {
		return fmt.Errorf("update appstate %s: %w", a.qualify(name), err)
	}
	if err := printTable(a.Out, append([][]string{{"KEY", "OLD", "NEW"}}, rows...)); err != nil {
		return err
	}
	a.notef("Dry run: would set %s in appstate %s.", count(len(keys), "key"), a.qualify(name))
	return nil
}

// readValues replaces each path by its file's content.
func (a *app) readValues(paths []assignment) (err error) {
	for i, file := range paths {
		if paths[i].value, err = a.input.ReadValue(file.value); err != nil {
			return err
		}
	}
	return nil
}
