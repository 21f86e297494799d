//go:build e2e

package e2e

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const module = "github.com/appstate-dev/appstate"

func TestWorkflowIsValidAndCallsTargetsThatExist(t *testing.T) {
	t.Parallel()
	w := offline(t)
	w.run(`actionlint .github/workflows/*.yaml`)
	var workflow struct {
		Jobs map[string]struct {
			Strategy struct{ Matrix struct{ Target []string } }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, ".github/workflows/ci.yaml")), &workflow))
	targets := workflow.Jobs["make"].Strategy.Matrix.Target
	assert.Subset(t, targets, strings.Fields(w.run(`grep '^for target in ' .ci/run | sed 's/^for target in //; s/; do$//'`)))
	assert.Subset(t, strings.Fields(w.run(`sed -n 's/^.PHONY: //p' Makefile`)), targets)
}

func TestReleaseFilesAgreeWithEachOther(t *testing.T) {
	t.Parallel()
	const release, url = "example.com/appstate:v1.2.3", "https://example.com/v1.2.3/"
	w, dist := offline(t), t.TempDir()
	w.shell = w.with("DIST="+dist, "VERSION=v1.2.3", "IMAGE="+release, "RELEASE_URL="+url)
	w.run(`hack/dist.sh --quick "$DIST"`)
	for _, bad := range []string{"VERSION=1.2", "IMAGE=a|b", "RELEASE_URL=https://example.com/a b"} {
		name, _, _ := strings.Cut(bad, "=")
		_, err := w.with(bad).try(interrupted, `hack/dist.sh --quick "$DIST"`)
		assert.ErrorContains(t, err, name+" is ")
	}

	for _, manifest := range []string{read(t, dist+"/install.yaml"), w.run(`helm template appstate "$DIST/appstate-1.2.3.tgz"`)} {
		assert.Equal(t, release, controllerOf(t, manifest).Spec.Template.Spec.Containers[0].Image)
		assert.Contains(t, objects(t, manifest), "CustomResourceDefinition/appstates.appstate.dev")
	}

	var krew struct {
		Spec struct {
			Version   string
			Platforms []struct {
				URI, SHA256, Bin string
				Selector         struct{ MatchLabels map[string]string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, dist+"/appstate.yaml")), &krew))
	assert.Equal(t, "v1.2.3", krew.Spec.Version)
	require.Len(t, krew.Spec.Platforms, 1)
	platform := krew.Spec.Platforms[0]
	assert.Equal(t, map[string]string{"os": runtime.GOOS, "arch": runtime.GOARCH}, platform.Selector.MatchLabels)
	archive := strings.TrimPrefix(platform.URI, url)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, filepath.Join(dist, archive))))), platform.SHA256)
	assert.Contains(t, read(t, dist+"/checksums.txt"), platform.SHA256+"  "+archive)
	w.shell = w.with("ARCHIVE="+archive, "BIN="+platform.Bin)
	assert.Contains(t, w.run(`cd "$DIST"; tar -xzf "$ARCHIVE"; test -s LICENSE; "./$BIN" version`), "v1.2.3")
}

func TestModuleCanBeInstalledAndImportedAsPublished(t *testing.T) {
	t.Parallel()
	w, proxy := offline(t), t.TempDir()
	version := fmt.Sprintf("v0.0.0-e2e.%d", time.Now().UnixNano())
	publish(t, proxy, version)
	// A module cache of the test's own would miss the build cache, so it borrows the machine's.
	cache := w.run(`go env GOMODCACHE`)
	t.Cleanup(func() {
		downloads := filepath.Join(cache, "cache", "download", module, "@v")
		copies, err := filepath.Glob(filepath.Join(downloads, version+".*"))
		assert.NoError(t, err)
		for _, path := range append(copies, filepath.Join(downloads, "list"), filepath.Join(cache, module+"@"+version)) {
			assert.NoError(t, os.RemoveAll(path))
		}
	})
	// The app has the newest versions that the checkout is tested with.
	newest := w.run(`go list -deps -f '{{with .Module}}{{if not .Main}}-require={{.Path}}@{{.Version}}{{end}}{{end}}' ./client/informers | sort -u`)
	w.dir = t.TempDir()
	w.shell = w.with("NEWEST="+newest, "MODULE="+module, "VERSION="+version, "GOBIN="+w.dir, "GOWORK=off", "GOFLAGS=-modcacherw",
		"GOPROXY=file://"+proxy+",file://"+cache+"/cache/download", "GONOPROXY=none", "GOSUMDB=off")

	w.run(`go install -ldflags=-s "$MODULE/cmd/appstate-controller@$VERSION" "$MODULE/cmd/kubectl-appstate@$VERSION"`)
	assert.Contains(t, w.run(`./kubectl-appstate version`), version)
	assert.Contains(t, w.run(`./appstate-controller -h 2>&1`), "leader-elect")

	imports := w.run(`go mod init example.com/app; go get "$MODULE@$VERSION"
		imports() { echo 'package app'; for name; do echo "import _ \"$MODULE/client/$name\""; done; }
		imports store election session ha >app.go; go build -mod=mod .
		imports clientset/versioned informers >generated.go; go mod edit $NEWEST
		go build -mod=mod .; go list -deps .`)
	assert.Contains(t, imports, module+"/client/store")
	assert.NotContains(t, imports, "controller-runtime")
	assert.NotContains(t, imports, "cobra")
}

// publish writes the checkout into a directory as a module proxy would serve it.
func publish(t *testing.T, proxy, version string) {
	dir := filepath.Join(proxy, module, "@v")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for name, text := range map[string]string{"list": version, version + ".info": `{"Version": "` + version + `"}`, version + ".mod": read(t, "go.mod")} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	file, err := os.Create(filepath.Join(dir, version+".zip"))
	require.NoError(t, err)
	defer file.Close()
	archive := zip.NewWriter(file)
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if entry.IsDir() {
			_, err := os.Stat(filepath.Join(path, "go.mod"))
			if otherModule := err == nil; otherModule || path[0] == '.' || path == "bin" || path == "dist" {
				return fs.SkipDir
			}
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		member, err := archive.Create(module + "@" + version + "/" + path)
		if err == nil {
			_, err = member.Write([]byte(read(t, path)))
		}
		return err
	}))
	require.NoError(t, archive.Close())
}
