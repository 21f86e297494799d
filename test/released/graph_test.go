package released_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportingTheLibraryLeavesAnAppsVersionsAlone(t *testing.T) {
	app := t.TempDir()
	goMod := "module example.com/app\ngo 1.26.0\n" +
		"require (\nk8s.io/client-go v0.35.0\nsigs.k8s.io/controller-runtime v0.23.0\n" + module + " v0.0.0\n)\n" +
		"replace " + module + " => " + today.source + "\n"
	source := "package app\n"
	for _, path := range []string{"ha", "informers", "clientset/versioned/fake"} {
		source += "import _ \"" + module + "/client/" + path + "\"\n"
	}
	require.NoError(t, os.WriteFile(filepath.Join(app, "go.mod"), []byte(goMod), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(app, "app.go"), []byte(source), 0o600))
	require.NoError(t, run(app, "env", "GOWORK=off", "go", "mod", "tidy"))
	require.NoError(t, run(app, "env", "GOWORK=off", "go", "build"))

	list := exec.CommandContext(t.Context(), "go", "list", "-m", "-e", "all")
	list.Dir, list.Env = app, append(os.Environ(), "GOWORK=off")
	out, err := list.Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), "\nk8s.io/client-go v0.35.0\n")
	assert.Contains(t, string(out), "\nsigs.k8s.io/controller-runtime v0.23.0\n")
	assert.NotRegexp(t, `aws-sdk|azure-sdk|cloud\.google\.com/go/storage|gofakes3|porcupine|gopher-lua|go\.etcd\.io|cli-utils|rapid`, string(out))
}
