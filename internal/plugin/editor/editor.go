// Package editor lets a person change a value in a text editor, by way of a temporary file.
package editor

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/appstate-dev/appstate/internal/plugin/input"
)

// noteMark starts each line that tells the person why the editor has opened again.
const noteMark = "# appstate: "

// notes matches those lines, after a byte-order mark that the editor may have added.
var notes = regexp.MustCompile(`^\x{feff}?(` + noteMark + `.*(\n|$))+`)

// File holds the text that is being edited. Only its owner can read it.
type File struct {
	Path string
	// Text is what was last saved, without notes. Changed is whether it differs from the first.
	Text    string
	Changed bool

	original string
	// noted is whether the editor was last opened with a note.
	noted bool
}

// New creates the file. Its extension helps the editor to colour the text.
func New(text, extension string) (*File, error) {
	file, err := os.CreateTemp("", "appstate-edit-*"+extension)
	if err != nil {
		return nil, err
	}
	return &File{Path: file.Name(), Text: text, original: text}, file.Close()
}

// Edit runs KUBE_EDITOR or EDITOR on the text, with a note above it unless that is empty.
func (f *File) Edit(note string, in io.Reader, out, errOut io.Writer) error {
	var content strings.Builder
	for line := range strings.Lines(note) {
		content.WriteString(noteMark + strings.TrimSuffix(line, "\n") + "\n")
	}
	if err := os.WriteFile(f.Path, []byte(content.String()+f.Text), 0o600); err != nil {
		return err
	}
	editor := command(f.Path)
	editor.Stdin, editor.Stdout, editor.Stderr = in, out, errOut
	failed := editor.Run()
	// An editor that fails may have saved something before.
	saved, err := (&input.Reader{}).Read(f.Path, input.MaxValueBytes)
	if err != nil {
		f.Changed, f.noted = true, false
		return err
	}
	if f.Text, f.noted = string(saved), note != ""; f.noted {
		f.Text = notes.ReplaceAllString(f.Text, "")
	}
	// Most editors end the last line, which would spoil a value such as a password or a number.
	if line, rest, _ := strings.Cut(f.Text, "\n"); rest == "" && !strings.Contains(f.original, "\n") {
		f.Text = strings.TrimSuffix(line, "\r")
	}
	f.Changed = f.Text != f.original && f.Text != f.original+"\n"
	if failed != nil {
		return fmt.Errorf("the editor failed: %w: set KUBE_EDITOR or EDITOR to choose another", failed)
	}
	return nil
}

// DropNote leaves just Text in the file, so that it can be used as it is.
func (f *File) DropNote() error {
	if !f.noted {
		return nil
	}
	return os.WriteFile(f.Path, []byte(f.Text), 0o600)
}

// command lets the shell split the editor's own arguments. The path stays one argument.
func command(path string) *exec.Cmd {
	editor := cmp.Or(os.Getenv("KUBE_EDITOR"), os.Getenv("EDITOR"))
	if runtime.GOOS == "windows" {
		return exec.Command("cmd", "/C", cmp.Or(editor, "notepad"), path)
	}
	return exec.Command("sh", "-c", cmp.Or(editor, "vi")+` "$1"`, "sh", path)
}
