package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"regexp"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/editor"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

func (a *app) editCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "edit NAME KEY",
		Short: "Change a value in your editor",
		Long: `Open a value in KUBE_EDITOR or EDITOR, and write it back unless someone else has written
the key meanwhile. If its type refuses the new value, the editor opens again with the reason.
What cannot be written is kept in a file.`,
		Example:           "  kubectl appstate edit shop settings.json",
		Args:              arguments(2, 2),
		ValidArgsFunction: a.completeNameAndKeys(1),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.edit(cmd.Context(), args[0], args[1]) },
	}
	a.addTimeoutFlag(cmd)
	return cmd
}

func (a *app) edit(ctx context.Context, name, key string) error {
	put, extension, err := a.startEdit(ctx, name, key)
	if err != nil {
		return err
	}
	file, err := editor.New(string(put.Value), extension)
	if err != nil {
		return err
	}
	// Ctrl-C is the editor's to handle. This program must live to say where the text is.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGQUIT)
	defer signal.Stop(interrupts)

	if err = a.editUntilWritten(ctx, name, put, file); err != nil && file.Changed {
		return fmt.Errorf("%w\nWhat you typed is in %s", errors.Join(err, file.DropNote()), file.Path)
	}
	return errors.Join(err, os.Remove(file.Path))
}

// startEdit returns a put of the key's present value that fails once anyone has written the
// key, and the extension for the value's file.
func (a *app) startEdit(ctx context.Context, name, key string) (put *state.Put, extension string, _ error) {
	if err := format.CheckKey(key); err != nil {
		return nil, "", usagef("%w", err)
	}
	put = &state.Put{Key: key, Condition: state.Condition{Absent: true}, Lifetime: state.Lifetime{Keep: true}}
	err := a.withTimeout(ctx, func(ctx context.Context) error {
		present, err := a.read(ctx, name, store.OnlyKeys(key))
		if err != nil {
			return err
		}
		types := (*engine.Snapshot)(present.Snapshot).Object().Types()
		if entry, err := present.Get(key); err == nil {
			put.Value, put.Condition = entry.Value, state.Condition{Versions: []string{string(entry.Version)}}
		}
		switch {
		case types.ReadOnly().Has(key):
			return fmt.Errorf("%q: %w: change its default instead", key, valuetype.ErrReadOnly)
		case !utf8.Valid(put.Value):
			return fmt.Errorf("the value of %q is not UTF-8 text: use get and set --from-file", key)
		}
		extension = extensionOf(key, types)
		return nil
	})
	return put, extension, err
}

var plainExtension = regexp.MustCompile(`^\.[a-zA-Z0-9]{1,16}$`)

func extensionOf(key string, types valuetype.Types) string {
	for _, t := range types {
		if (t.Type == v1alpha1.ValueTypeJSON || t.Type == v1alpha1.ValueTypeYAML) && valuetype.Matches(t.Key, key) {
			return "." + strings.ToLower(string(t.Type))
		}
	}
	return plainExtension.FindString(path.Ext(key))
}

func (a *app) editUntilWritten(ctx context.Context, name string, put *state.Put, file *editor.File) error {
	var refusal error
	for note := ""; ; note = escape(refusal.Error()) + "\nCorrect that, or leave the file as it is to give up. These lines are not saved." {
		refused := file.Text
		switch err := file.Edit(note, a.In, a.Out, a.ErrOut); {
		case err != nil:
			return err
		case refusal != nil && (file.Text == refused || file.Text == ""):
			file.Text, file.Changed = refused, true
			return refusal
		case !file.Changed:
			a.notef("Nothing was written, since the value is unchanged.")
			return nil
		case file.Text == "":
			file.Changed = false
			return errors.New("nothing was written, since the file is empty: to empty or remove the key, use set or delete")
		}
		put.Value = []byte(file.Text)
		err := a.withTimeout(ctx, func(ctx context.Context) error {
			st, handle, err := a.openForWriting(ctx, name, false, store.OnlyKeys(put.Key), store.WithLogger(a.noteLogger()))
			if err != nil {
				return err
			}
			defer st.Close()
			_, err = engine.Of(handle).Write(ctx, put)
			return err
		})
		if errors.Is(err, store.ErrVersionMismatch) || errors.Is(err, store.ErrExists) {
			return failf(exitConditionFailed, "nothing was written, since %q has changed while you edited it", put.Key)
		}
		typeRefusal, ok := errors.AsType[valuetype.Refusal](err)
		if !ok {
			return err
		}
		refusal = fmt.Errorf("%q: %w", put.Key, typeRefusal)
	}
}
