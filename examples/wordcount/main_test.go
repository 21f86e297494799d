package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// replicaVariable makes the test binary the program itself.
const replicaVariable = "WORDCOUNT_TEST_REPLICA"

var cluster = testenv.Shared

func TestMain(m *testing.M) {
	if os.Getenv(replicaVariable) != "" {
		main()
		return
	}
	testenv.Main(m)
}

// deployment is three replicas, their input, and what they should make of it.
type deployment struct {
	t        *testing.T
	dir      string
	st       *store.Store
	replicas map[string]*exec.Cmd
	input    *os.File
	want     tally
}

func deploy(t *testing.T) *deployment {
	d := &deployment{t: t, dir: t.TempDir(), replicas: map[string]*exec.Cmd{}, want: tally{Counts: map[string]int64{}}}
	var err error
	d.input, err = os.Create(filepath.Join(d.dir, "input.txt"))
	require.NoError(t, err)
	t.Cleanup(func() { d.input.Close() })
	d.st, err = store.Open(t.Context(), cluster(t).Config, cluster(t).Namespace(t), "wordcount", store.CreateIfMissing())
	require.NoError(t, err)
	t.Cleanup(d.st.Close)
	for _, identity := range []string{"a", "b", "c"} {
		d.start(identity)
	}
	return d
}

func (d *deployment) start(identity string) {
	cmd := exec.CommandContext(d.t.Context(), os.Args[0], "-identity", identity, "-namespace", d.st.Namespace(), "-lease-duration", "3s",
		"-input", d.input.Name(), "-bucket", "file://"+d.dir+"/blobs?create_dir=true&no_tmp_dir=true&metadata=skip")
	cmd.Env = append(os.Environ(), replicaVariable+"=1", "KUBECONFIG="+cluster(d.t).Kubeconfig)
	cmd.Stderr = d.t.Output()
	require.NoError(d.t, cmd.Start())
	d.replicas[identity] = cmd
	d.t.Cleanup(func() { _ = cmd.Wait() })
}

func (d *deployment) signal(identity string, signal syscall.Signal) {
	require.NoError(d.t, d.replicas[identity].Process.Signal(signal))
}

// feed appends enough for many checkpoints.
func (d *deployment) feed(random *rand.Rand) {
	var lines bytes.Buffer
	for lines.Len() < 12*batchBytes {
		for range 1 + random.IntN(12) {
			word := fmt.Sprint("wörd", random.IntN(1+random.IntN(500)))
			d.want.Counts[word]++
			lines.WriteString(word + " ")
		}
		lines.WriteByte('\n')
	}
	n, err := d.input.Write(lines.Bytes())
	require.NoError(d.t, err)
	d.want.Offset += int64(n)
}

// await asks whoever leads, at its published address, until it is in a term after
// this one and has counted as far as offset.
func (d *deployment) await(after, offset int64) (holder string, term int64, got tally) {
	client := http.Client{Timeout: 2 * time.Second}
	require.EventuallyWithT(d.t, func(t *assert.CollectT) {
		leader := d.st.Snapshot().Leader()
		require.Greater(t, leader.Term, after)
		response, err := client.Get(leader.Addresses["rest"])
		require.NoError(t, err)
		defer response.Body.Close()
		holder, term, got = leader.Holder, leader.Term, tally{}
		require.NoError(t, json.NewDecoder(response.Body).Decode(&got))
		require.GreaterOrEqual(t, got.Offset, offset)
	}, testenv.Patience, testenv.Poll)
	return holder, term, got
}

// forget overwrites input that has been counted, as a stream drops its past. A
// leader that started again from nothing could otherwise pass.
func (d *deployment) forget(offset int64) {
	_, err := d.input.WriteAt(bytes.Repeat([]byte("\n"), int(offset)), 0)
	require.NoError(d.t, err)
}

func (d *deployment) blobs() (n int) {
	_ = filepath.WalkDir(filepath.Join(d.dir, "blobs"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			n++
		}
		return nil
	})
	return n
}

func TestCountsAreExactThoughLeadersAreKilledAndFrozen(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random, d := rand.New(rand.NewPCG(seed, 0)), deploy(t)
	freezes := []bool{true, true, true, false, false, false}
	random.Shuffle(len(freezes), func(i, j int) { freezes[i], freezes[j] = freezes[j], freezes[i] })

	for _, freeze := range freezes {
		from := d.want.Offset
		d.feed(random)
		// The fault comes at a random point of the backlog.
		holder, term, got := d.await(0, from+random.Int64N((d.want.Offset-from)*3/4))
		if freeze {
			d.signal(holder, syscall.SIGSTOP)
		} else {
			d.signal(holder, syscall.SIGKILL)
			d.start(holder)
		}
		d.forget(got.Offset)
		d.await(term, got.Offset)
		if freeze {
			// It wakes in the middle of whatever it was doing, beside its successor.
			d.signal(holder, syscall.SIGCONT)
		}
	}
	holder, term, got := d.await(0, d.want.Offset)
	assert.Equal(t, d.want, got)

	// A new replica reads the result back, and collects what the faults left. The
	// others stop first, since one that has just thawed could still leave a blob.
	for identity, replica := range d.replicas {
		if identity != holder {
			d.signal(identity, syscall.SIGKILL)
			_ = replica.Wait()
		}
	}
	d.signal(holder, syscall.SIGTERM)
	require.NoError(t, d.replicas[holder].Wait())
	d.start("d")
	_, _, got = d.await(term, 0)
	assert.Equal(t, d.want, got)
	assert.Equal(t, 3, d.blobs())
}

func TestTheREADMEsCommandsCountItsInput(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	_, script, _ := strings.Cut(string(readme), "```sh\n")
	script, _, found := strings.Cut(script, "```")
	require.True(t, found)

	// The shell has a process group of its own, by which its replicas are stopped.
	shell := exec.CommandContext(t.Context(), "bash", "-ec", script+"echo started\nwait")
	shell.Dir, shell.Stderr = "../..", t.Output()
	shell.Env = append(os.Environ(), "TMPDIR="+t.TempDir(), "KUBECONFIG="+cluster(t).Kubeconfig,
		"KUBECACHEDIR="+t.TempDir(), "PATH="+cluster(t).Assets+":"+os.Getenv("PATH"))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	stdout, err := shell.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	t.Cleanup(func() { _ = shell.Wait() })
	_, err = fmt.Fscanf(stdout, "appstate.appstate.dev/wordcount created\nstarted\n")
	require.NoError(t, err)

	st, err := store.Open(t.Context(), cluster(t).Config, "default", "wordcount")
	require.NoError(t, err)
	defer st.Close()
	_, _, got := (&deployment{t: t, st: st}).await(0, 1)
	assert.Equal(t, tally{Offset: 19, Counts: map[string]int64{"to": 2, "be": 2, "or": 1, "not": 1}}, got)
}

func TestOnlyWholeLinesAreCounted(t *testing.T) {
	state := tally{Counts: map[string]int64{}}
	require.NoError(t, state.advance(t.Context(), strings.NewReader("to be \xff\r\nor \xfe to\nbe")))
	assert.Equal(t, tally{Offset: 17, Counts: map[string]int64{"to": 2, "be": 1, "or": 1, "\uFFFD": 2}}, state)
	require.ErrorContains(t, state.advance(t.Context(), strings.NewReader(strings.Repeat("x", 2*batchBytes))), "the line at byte 17 is longer")
}
