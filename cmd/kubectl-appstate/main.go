// Command kubectl-appstate reads and writes AppStates, as a kubectl plugin and as a
// program of its own in pods. docs/reference/cli.md describes it.
package main

import (
	"os"

	"github.com/appstate-dev/appstate/internal/plugin/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
