// Command commands prints docs/reference/commands.md.
package main

import (
	"fmt"

	"github.com/appstate-dev/appstate/internal/plugin/cli"
)

func main() { fmt.Print(cli.Reference()) }
