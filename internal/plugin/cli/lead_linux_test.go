package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// stubborn outlives SIGTERM, and so does its child. Another descendant leaves the group.
// Each prints its id once it is set up.
const stubborn = `
sh -c 'trap "echo child got TERM" TERM; echo "pid $$"; while :; do sleep 0.1; done' &
setsid sh -c 'echo "pid $$"; exec sleep 600' &
trap "echo program got TERM" TERM
echo "pid $$"
while :; do sleep 0.1; done`

// family waits until stubborn runs, and returns its processes.
func family(p *process) (pids []string) {
	p.prints("pid ", 3)
	for _, match := range regexp.MustCompile(`pid (\d+)`).FindAllStringSubmatch(p.stdout.String(), -1) {
		pids = append(pids, match[1])
	}
	return pids
}

// succeed leads, and prints those of some processes that exist as its program starts.
func (s shell) succeed(pids []string) *process {
	return s.start(append([]string{"lead", "shop", "--", "sh", "-c", `for pid; do ! test -e /proc/$pid || echo $pid; done`, "sh"}, pids...)...)
}

func gone(pids []string) func() bool {
	return func() bool {
		for _, pid := range pids {
			if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
				return false
			}
		}
		return true
	}
}

func TestCutOffLeadersProcessesGetTermThenKillBeforeTheSuccessorStarts(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	leader := s.through(link, cluster(t).Config).start("lead", "shop", "--lease-duration", "10s", "--", "sh", "-c", stubborn)
	pids := family(leader)
	successor := s.succeed(pids)

	heal := link.Always(faults.Any, faults.LoseRequest)
	assert.Empty(t, successor.exits(0).stdout.String(), "these ran beside the successor")
	leader.prints("program got TERM", 1).prints("child got TERM", 1)

	heal()
	leader.prints("pid ", 6)
}

func TestFrozenLeadsProcessesAreGoneBeforeTheSuccessorStarts(t *testing.T) {
	s := newShell(t)
	leader := s.start("lead", "shop", "--lease-duration", "10s", "--", "sh", "-c", stubborn)
	pids := family(leader)
	leader.signal(syscall.SIGSTOP)
	assert.Empty(t, s.succeed(pids).exits(0).stdout.String(), "these ran beside the successor")
	leader.prints("program got TERM", 1).signal(syscall.SIGCONT).prints("pid ", 6)
}

func TestProcessesDieWithLead(t *testing.T) {
	leader := newShell(t).start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", stubborn)
	pids := family(leader)
	leader.signal(syscall.SIGKILL)
	require.Eventually(t, gone(pids), testenv.Patience, testenv.Poll)
}

func TestProcessesDieWithTheKeeperBeforeASuccessorStarts(t *testing.T) {
	s := newShell(t)
	leader := s.start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", `echo "keeper $PPID"`+stubborn)
	pids := family(leader)
	var keeper int
	_, err := fmt.Sscanf(leader.stdout.String(), "keeper %d", &keeper)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(keeper, syscall.SIGKILL))
	require.Empty(t, s.succeed(pids).exits(0).stdout.String(), "these ran beside the successor")
	assert.Contains(t, leader.exits(1).stderr.String(), "keeper process ended early")
}

// A container's first process inherits such children from probes and kubectl exec.
func TestLeadReapsChildrenThatItDidNotStart(t *testing.T) {
	leader := newShell(t).startProgram("sh", "-c", `
		setsid sh -c 'echo "pid $$"; exec sleep 600' &
		exec kubectl-appstate lead shop --lease-duration 1h -- sh -c 'echo started; exec sleep 600'`)
	_, line, _ := strings.Cut(leader.prints("pid ", 1).prints("started", 1).stdout.String(), "pid ")
	pid, err := strconv.Atoi(strings.Fields(line)[0])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, testenv.Patience, testenv.Poll, "it stayed a zombie")
	leader.signal(syscall.SIGTERM).exits(143)
}

func TestProgramOutlivesAHangupUnderNohup(t *testing.T) {
	leader := newShell(t).startProgram("nohup", "kubectl-appstate", "lead", "shop", "--lease-duration", "1h", "--",
		"sh", "-c", "echo started; exec sleep 600")
	leader.prints("started", 1).signal(syscall.SIGHUP).signal(syscall.SIGTERM).exits(143)
}

func TestSignalsArePassedOnAndTheTermLastsUntilTheProgramEnds(t *testing.T) {
	s := newShell(t)
	// If these tests run under nohup, lead must not inherit that.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	leader := s.start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", `
		trap 'echo got HUP' HUP
		trap 'kubectl-appstate set shop last=words && exit 9' TERM
		echo started; while :; do sleep 0.1; done`)
	leader.prints("started", 1).signal(syscall.SIGHUP).prints("got HUP", 1).signal(syscall.SIGTERM).exits(9)
	assert.Equal(t, "words", s.start("get", "shop", "last").exits(0).stdout.String())
	// With a lease of an hour, only a release lets this run.
	s.succeed(nil).exits(0)
}

func TestStandbyIgnoresHangupAndEndsOnTermWithoutRunning(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	s.start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", "echo started; exec sleep 600").prints("started", 1)
	standby := s.through(link, cluster(t).Config).start("lead", "shop", "--", "echo", "ran")
	require.Eventually(t, func() bool { return link.Count(faults.Calls(http.MethodGet, "leases")) > 0 }, testenv.Patience, testenv.Poll)
	assert.Empty(t, standby.signal(syscall.SIGHUP).signal(syscall.SIGTERM).exits(143).stdout.String())
}

func TestStandbyEndsOnTheStopSignalAndTheLeaderReleasesAfterIt(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	lead := []string{"lead", "shop", "--lease-duration", "1h", "--stop-signal", "SIGWINCH", "--", "sh", "-c",
		`trap 'echo got WINCH; exit 0' WINCH; echo started; while :; do sleep 0.1; done`}
	leader := s.start(lead...).prints("started", 1)
	standby := s.through(link, cluster(t).Config).start(lead...)
	require.Eventually(t, func() bool { return link.Count(faults.Calls(http.MethodGet, "leases")) > 0 }, testenv.Patience, testenv.Poll)
	assert.Empty(t, standby.signal(syscall.SIGWINCH).exits(128+int(syscall.SIGWINCH)).stdout.String())
	leader.signal(syscall.SIGWINCH).exits(0).prints("got WINCH", 1)
	s.succeed(nil).exits(0)
}

func TestDeposedProgramGetsItsStopSignalAndWhatItLeavesGetsTerm(t *testing.T) {
	s := newShell(t)
	leader := s.start("lead", "shop", "--lease-duration", "1h", "--stop-signal", "winch", "--", "sh", "-c", `
		trap 'echo got WINCH; exit 0' WINCH
		sh -c 'trap "echo child got TERM; exit" TERM; echo started; while :; do sleep 0.1; done' &
		while :; do sleep 0.1; done`).prints("started", 1)
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"leader":{"holder":null}}`)
	leader.prints("got WINCH", 1).prints("child got TERM", 1).prints("started", 2)
}

func TestEverySignalThatCanBeCaughtReachesTheProgram(t *testing.T) {
	signals := []syscall.Signal{syscall.SIGALRM, syscall.SIGPWR, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGVTALRM,
		syscall.SIGIO, syscall.SIGXCPU, syscall.SIGTRAP, syscall.SIGILL, syscall.SIGSYS, syscall.SIGSEGV, syscall.SIGCONT, 35, 37, 64}
	script := ""
	for _, s := range signals {
		script += fmt.Sprintf("trap 'echo got %d.' %[1]d\n", int(s))
	}
	leader := newShell(t).start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", script+"echo started; while :; do sleep 0.05; done")
	leader.prints("started", 1)
	for _, s := range signals {
		leader.signal(s).prints(fmt.Sprintf("got %d.", int(s)), 1)
	}
	leader.signal(syscall.SIGTERM).exits(143)
}

func TestAbortEndsTheProgramAndReleasesTheTerm(t *testing.T) {
	s := newShell(t)
	leader := s.start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", "ulimit -c 0; echo started; exec sleep 600")
	assert.NotContains(t, leader.prints("started", 1).signal(syscall.SIGABRT).exits(134).stderr.String(), "goroutine")
	s.succeed(nil).exits(0)
}

func TestWhatTheProgramLeavesBehindIsGoneBeforeLeadExits(t *testing.T) {
	s := newShell(t)
	leader := s.start("lead", "shop", "--lease-duration", "12s", "--", "sh", "-c",
		`sh -c "$1" & until test -e finish; do sleep 0.1; done`, "sh", stubborn)
	pids := family(leader)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "finish"), nil, 0o600))
	assert.Empty(t, s.succeed(pids).exits(0).stdout.String(), "these ran beside the successor")
	leader.exits(0).prints("child got TERM", 1)
}

func TestDeposedLeadStopsItsProgramAndCampaignsAgain(t *testing.T) {
	s := newShell(t)
	leader := s.start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c", `echo "fence $APPSTATE_FENCE"; exec sleep 600`).prints("/1/", 1)
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"leader":{"holder":null}}`)
	leader.prints("/2/", 1).signal(syscall.SIGINT).exits(130)
}

func TestProgramThatFailsOnItsFenceBeforeLeadNoticesIsRunAgain(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	link.Always(func(r *http.Request) bool { return faults.Watches(r) && strings.Contains(r.URL.Path, "appstates") }, faults.Hang)
	leader := s.through(link, cluster(t).Config).start("lead", "shop", "--lease-duration", "1h", "--", "sh", "-c",
		`echo "fence $APPSTATE_FENCE"; until test -e write; do sleep 0.1; done; kubectl-appstate incr shop runs`).prints("/1/", 1)
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"leader":{"holder":null}}`)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "write"), nil, 0o600))
	assert.Regexp(t, `/2/\w+\n1\n$`, leader.exits(0).stdout.String())
}
