package cli

import (
	"fmt"
	"os"

	"golang.org/x/term"
)

// clearLine returns a terminal's cursor to the start of the line, and erases that.
const clearLine = "\r\x1b[K"

// showProgress says how far a large transfer has come, in a line that the next message
// replaces. It says nothing unless standard error is a terminal.
func (a *app) showProgress(what string, done, total int) {
	if total >= 1<<20 && a.isWatched() {
		a.progressShown.Store(true)
		fmt.Fprintf(a.ErrOut, "%s%s: %.1f of %.1f MiB", clearLine, what, float64(done)/(1<<20), float64(total)/(1<<20))
	}
}

// isWatched reports whether standard error is a terminal.
func (a *app) isWatched() bool {
	file, ok := a.ErrOut.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) clearProgress() {
	if a.progressShown.Swap(false) {
		fmt.Fprint(a.ErrOut, clearLine)
	}
}
