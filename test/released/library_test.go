package released_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/appstate-dev/appstate"

// The app has the release's examples and its dependencies' versions, and imports
// every package that the release had.
func TestReleasedProgramsCompileAgainstTodaysLibrary(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "./apis/...", "./client/...", "./client/informers", "./client/clientset/versioned", "./controller")
	list.Dir, list.Env = released.source, append(os.Environ(), "GOWORK=off")
	packages, err := list.Output()
	require.NoError(t, err)
	imports := "package app\n"
	for _, path := range strings.Fields(string(packages)) {
		if !strings.Contains(path+"/", "/internal/") {
			imports += fmt.Sprintf("import _ %q\n", path)
		}
	}
	require.Contains(t, imports, "client/informers")

	app := t.TempDir()
	require.NoError(t, os.CopyFS(app, os.DirFS(filepath.Join(released.source, "examples"))))
	require.NoError(t, os.WriteFile(filepath.Join(app, "imports.go"), []byte(imports), 0o600))
	require.NoError(t, run(app, "go", "mod", "edit", "-module=example.com/app", "-require="+module+"@v0.0.0", "-replace="+module+"="+today.source))
	require.NoError(t, run(app, "env", "GOWORK=off", "go", "build", "-mod=mod", "./..."))
}
