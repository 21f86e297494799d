// Command appstate-controller projects AppStates into ConfigMaps, and refreshes and
// rolls the pods that use them. docs/reference/controller.md describes it.
package main

import (
	"os"

	"github.com/appstate-dev/appstate/controller"
)

func main() { os.Exit(controller.Main(os.Args[1:])) }
