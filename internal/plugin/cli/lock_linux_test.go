package cli_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func (s shell) awaitLocks(text string) {
	require.Eventually(s.t, func() bool {
		return strings.Contains(s.start("locks", "shop").exits(0).stdout.String(), text)
	}, testenv.Patience, 10*testenv.Poll)
}

// survivors takes the lock, and prints those of some processes that exist as its program starts.
func (s shell) survivors(pids []string, flags ...string) *process {
	args := append(append([]string{"lock", "shop", "a"}, flags...), "--", "sh", "-c", `for pid; do ! test -e /proc/$pid || echo $pid; done`, "sh")
	return s.start(append(args, pids...)...)
}

func TestATryTakesTheLockOfAHolderThatWasKilled(t *testing.T) {
	s := newShell(t)
	holder := s.start("lock", "shop", "a", "--lease-duration", "5s", "--", "sh", "-c", stubborn)
	pids := family(holder)
	holder.signal(syscall.SIGKILL).exits(-1)
	require.Eventually(t, gone(pids), testenv.Patience, testenv.Poll)
	s.survivors(nil, "--try").exits(0)
}

func TestAFrozenOrBrokenHoldersProcessesAreGoneBeforeTheNextStarts(t *testing.T) {
	for name, disturb := range map[string]func(shell, *process){
		"frozen": func(_ shell, holder *process) { holder.signal(syscall.SIGSTOP) },
		"broken": func(s shell, _ *process) { s.start("locks", "shop", "--break", "a").exits(0) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			holder := s.start("lock", "shop", "a", "--lease-duration", "8s", "--", "sh", "-c", stubborn)
			next := s.survivors(family(holder))
			disturb(s, holder)
			assert.Empty(t, next.exits(0).stdout.String(), "these ran beside the next holder")
			_ = holder.Process.Signal(syscall.SIGCONT) // one that was not frozen may have ended
			holder.exits(5).prints("program got TERM", 1)
		})
	}
}

func TestSignalsEndAWaiterAndReachAHoldersProgram(t *testing.T) {
	s := newShell(t)
	holder := s.start("lock", "shop", "a", "--lease-duration", "1m", "--", "sh", "-c",
		`trap 'kubectl-appstate incr shop n; exit 3' TERM; echo started; while :; do sleep 0.1; done`).prints("started", 1)
	waiter := s.start("lock", "shop", "a", "--", "echo", "ran")
	s.awaitLocks("waiting")
	assert.Empty(t, waiter.signal(syscall.SIGTERM).exits(143).stdout.String())
	holder.signal(syscall.SIGTERM).exits(3).prints("1\n", 1)
	assert.Empty(t, s.start("locks", "shop").exits(0).stdout.String())
}

func TestAKilledHolderIsMarkedAndNoSuccessorTakesItsEndForThatOfItsProgram(t *testing.T) {
	s := newShell(t)
	s.shop.Close() // or it would end the dead session
	holder := s.start("lock", "shop", "job", "--lease-duration", "3s", "--", "sh", "-c", "echo started; exec sleep 600")
	require.Eventually(t, func() bool { return holder.stdout.String() != "" }, testenv.Patience, testenv.Poll)
	assert.Empty(t, s.decoded("shop").Sessions.Open[0].Presence)
	holder.signal(syscall.SIGKILL)
	require.Eventually(t, func() bool {
		return strings.Contains(s.start("locks", "shop").exits(0).stdout.String(), "holding (dead)")
	}, testenv.Patience, 10*testenv.Poll)
	assert.True(t, gjson.Get(s.start("locks", "shop", "-o", "json").exits(0).stdout.String(), "0.dead").Bool())
	doctor := s.start("doctor", "shop")
	require.Eventually(t, func() bool { return strings.Contains(doctor.stdout.String(), "1 of its 1 sessions are dead") }, testenv.Patience, testenv.Poll)
}
