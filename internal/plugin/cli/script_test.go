package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// TestScripts runs testdata/script. Each script has a namespace of its own, $NS, as
// the default of $KUBECONFIG, with kubectl and kubectl-appstate on PATH, and:
//
//	exits CODE PROGRAM ARG...     run a program, and require its exit code
//	eventually REGEXP PROGRAM...  run a program until it succeeds with such output
//	capture VARIABLE REGEXP       set a variable to the first group that matches stdout
//	unescape FILE TEXT            write a file, with Go's escapes in TEXT
func TestScripts(t *testing.T) {
	testenv.Shared(t) // before a script asks for it
	t.Parallel()
	discovery := t.TempDir()
	fixtures, err := filepath.Abs(filepath.Join("..", "..", "exportfile", "testdata"))
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			namespace := cluster(t).Namespace(t)
			env.Setenv("NS", namespace)
			env.Setenv("KUBECONFIG", kubeconfig(t, namespace, nil))
			env.Setenv("FIXTURES", fixtures)
			env.Setenv("KUBECACHEDIR", discovery)
			env.Setenv("PATH", env.Getenv("PATH")+string(os.PathListSeparator)+cluster(t).Assets)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":      scriptCommand(2, exits),
			"eventually": scriptCommand(2, eventually),
			"capture":    scriptCommand(2, capture),
			"unescape":   scriptCommand(2, unescape),
		},
	})
}

// kubeconfig writes an administrator's, with a default namespace, and returns its path.
func kubeconfig(t *testing.T, namespace string, change func(*clientcmdapi.Cluster)) string {
	config, err := clientcmd.LoadFromFile(cluster(t).Kubeconfig)
	require.NoError(t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	if change != nil {
		change(config.Clusters[current.Cluster])
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}

func scriptCommand(least int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("this command takes at least %d arguments, and no !", least)
		}
		run(ts, args)
	}
}

func exits(ts *testscript.TestScript, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, not %s", code, args[0])
	}
}

func eventually(ts *testscript.TestScript, args []string) {
	want, deadline := regexp.MustCompile("(?m)"+args[0]), time.Now().Add(testenv.Patience)
	for ts.Exec(args[1], args[2:]...) != nil || !want.MatchString(ts.ReadFile("stdout")) {
		if time.Now().After(deadline) {
			ts.Fatalf("the output never matched %s", args[0])
		}
		time.Sleep(10 * testenv.Poll)
	}
}

func capture(ts *testscript.TestScript, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if len(match) < 2 {
		ts.Fatalf("no match for %s in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func unescape(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
