package docs_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m) }

// step is one command of a console block, and the output shown for it.
type step struct{ command, output string }

var supervises = regexp.MustCompile(`appstate (lead|lock) `)

var hereDocument = regexp.MustCompile(`<<-?'?(\w+)'?`)

func steps(page string) (all []step) {
	for _, block := range blocks(page, "console") {
		var continued bool
		var delimiter string
		for line := range strings.Lines(block) {
			switch {
			case delimiter != "":
				all[len(all)-1].command += line
				if line == delimiter+"\n" {
					delimiter = ""
				}
				continue
			case continued:
				all[len(all)-1].command += line
			case strings.HasPrefix(line, "$ "):
				all = append(all, step{command: line[2:]})
			default:
				all[len(all)-1].output += line
				continue
			}
			continued = strings.HasSuffix(line, "\\\n") || strings.HasSuffix(line, "|\n")
			if match := hereDocument.FindStringSubmatch(line); match != nil {
				delimiter = match[1]
			}
		}
	}
	return all
}

// shown matches a step's output: "..." stands for anything, and spacing is free.
func (s step) shown() *regexp.Regexp {
	pattern := regexp.QuoteMeta(strings.Join(strings.Fields(s.output), " "))
	return regexp.MustCompile("^" + regexp.MustCompile(` ?\\\.\\\.\\\. ?`).ReplaceAllLiteralString(pattern, ".*") + "$")
}

// Each page's console blocks run in one shell, in a namespace of their own and in a
// directory that has the checkout's config and examples. A command that is meant to
// fail prints its exit code.
func TestCommandsPrintWhatThePagesShow(t *testing.T) {
	bin := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", root, "-o", bin, "./cmd/...").CombinedOutput()
	require.NoError(t, err, string(out))
	require.NoError(t, cluster(t).InstallPolicies(t.Context()))
	controller, err := cluster(t).StartController(bin)
	require.NoError(t, err)
	t.Cleanup(func() { controller.Stop() })

	for path, page := range files(t, ".md") {
		if all := steps(page); all != nil {
			t.Run(path, func(t *testing.T) {
				if runtime.GOOS != "linux" && slices.ContainsFunc(all, func(s step) bool { return supervises.MatchString(s.command) }) {
					t.Skip("lead and lock need Linux")
				}
				t.Parallel()
				runPage(t, bin, all)
			})
		}
	}
}

func runPage(t *testing.T, bin string, all []step) {
	dir, namespace := t.TempDir(), cluster(t).Namespace(t)
	for _, name := range []string{"config", "examples"} {
		require.NoError(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(root, name))))
	}
	kubeconfig, err := clientcmd.LoadFromFile(cluster(t).Kubeconfig)
	require.NoError(t, err)
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = namespace
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, filepath.Join(dir, ".kubeconfig")))

	script := "set -o pipefail; trap 'kill $(jobs -p) 2>/dev/null' EXIT\n"
	for _, s := range all {
		script += s.command + `printf '\0%d\0' $?` + "\n"
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", script)
	shell.Dir, shell.WaitDelay = dir, testenv.Patience
	// SIGKILL would skip the trap, and leave a page's background jobs running.
	shell.Cancel = func() error { return shell.Process.Signal(syscall.SIGTERM) }
	shell.Env = append(os.Environ(), "HOME="+dir, "KUBECONFIG="+filepath.Join(dir, ".kubeconfig"),
		fmt.Sprintf("PATH=%s:%s:%s", bin, cluster(t).Assets, os.Getenv("PATH")))
	out, err := shell.CombinedOutput()
	require.NoError(t, err, string(out))

	results := strings.Split(strings.ReplaceAll(string(out), namespace, "default"), "\x00")
	require.Len(t, results, 2*len(all)+1, string(out))
	for i, s := range all {
		output, code := strings.Join(strings.Fields(results[2*i]), " "), results[2*i+1]
		assert.Regexp(t, s.shown(), output, s.command)
		assert.Equal(t, "0", code, "exit code of %s%s", s.command, results[2*i])
	}
}

func TestTheServerAcceptsWholeManifests(t *testing.T) {
	for path, page := range files(t, ".md") {
		for _, block := range blocks(page, "yaml") {
			// Other projects' resources are not installed here.
			if strings.HasPrefix(block, "apiVersion:") && !regexp.MustCompile(`apiVersion: .*(argoproj|fluxcd|kustomize|coreos)`).MatchString(block) {
				_, err := cluster(t).Kubectl(t.Context(), block, "create", "--dry-run=server", "-f-")
				assert.NoError(t, err, path)
			}
		}
	}
}
