package election_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

const sleeperVariable = "ELECTION_TEST_SLEEPER"

// writer is a term or a fenced handle.
type writer interface {
	store.Client
	Delete(context.Context, string, ...store.DeleteOption) error
	DeletePrefix(context.Context, string) (int, error)
	Increment(context.Context, string, int64) (int64, error)
}

// unrefused tries each kind of write, and names those that did not fail as not-leader.
func unrefused(ctx context.Context, h writer) (names []string) {
	for name, err := range map[string]error{
		"Put":          errOf(h.Put(ctx, "owner", []byte("stale"))),
		"Delete":       h.Delete(ctx, "owner"),
		"DeletePrefix": errOf(h.DeletePrefix(ctx, "")),
		"Increment":    errOf(h.Increment(ctx, "n", 1)),
		"Update":       h.Update(ctx, func(tx *store.Tx) error { return tx.Put("new", nil) }),
	} {
		if !errors.Is(err, store.ErrNotLeader) {
			names = append(names, fmt.Sprint(name, ": ", err))
		}
	}
	return names
}

// sleeper is a process that leads, prints its fence, and writes once a line arrives.
func sleeper(namespace string) {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		panic(err)
	}
	st, err := store.Open(ctx, config, namespace, "shop")
	if err != nil {
		panic(err)
	}
	err = election.Try(ctx, st, brief("a"), func(_ context.Context, term *election.Term) error {
		fmt.Println(term.Fence())
		_, _ = fmt.Scanln()
		fmt.Println(unrefused(ctx, term), unrefused(ctx, st.Fenced(term.Fence())))
		return nil
	})
	fmt.Println(errors.Is(err, store.ErrNotLeader))
}

func TestAThawedLeaderChangesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := exec.CommandContext(t.Context(), os.Args[0])
	a.Env, a.Stderr = append(os.Environ(), sleeperVariable+"="+s.namespace, "KUBECONFIG="+cluster(t).Kubeconfig), os.Stderr
	stdin, err := a.StdinPipe()
	require.NoError(t, err)
	stdout, err := a.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, a.Start())
	lines := bufio.NewScanner(stdout)
	line := func() string {
		require.True(t, lines.Scan())
		return lines.Text()
	}
	fence, err := store.ParseFence(line())
	require.NoError(t, err)
	require.NoError(t, a.Process.Signal(syscall.SIGSTOP))

	b := s.process().campaign(lasting("b")).leads()
	assert.Equal(t, fence.Term+1, b.Number())
	require.NoError(t, errOf(b.Put(t.Context(), "owner", []byte("b"))))
	before := s.stored()

	require.NoError(t, errors.Join(stdin.Close(), a.Process.Signal(syscall.SIGCONT)))
	assert.Equal(t, "[] []", line())
	assert.Equal(t, "true", line(), "Try must report the loss")
	require.NoError(t, a.Wait())
	assert.Equal(t, before, s.stored())
	assert.NoError(t, b.Err())
}

func TestAFenceHoldsInAProcessThatHasNotSeenTheLoss(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := s.process().campaign(lasting("a"))
	fence, err := store.ParseFence(a.leads().Fence().String())
	require.NoError(t, err)
	child := s.process()
	require.NoError(t, errOf(child.Fenced(fence).Put(t.Context(), "owner", []byte("a"))))
	child.link.StallWatches()

	a.stop()
	s.process().campaign(lasting("b")).leads()
	require.NoError(t, child.Snapshot().CheckFence(fence))
	assert.Empty(t, unrefused(t.Context(), child.Fenced(fence)))
	assert.Equal(t, map[string]string{"owner": "a"}, s.stored().Data)
}

func TestAnEarlierTermOfTheSameProcessStaysFenced(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.process()
	a := p.campaign(lasting("a"))
	first := a.leads()
	delayed := p.link.Hold(commits)
	ctx, giveUp := context.WithCancel(t.Context())
	go func() {
		<-delayed.Caught
		giveUp()
	}()
	require.ErrorIs(t, errOf(first.Put(ctx, "owner", []byte("delayed"))), store.ErrOutcomeUnknown)
	a.stop()
	b := s.process().campaign(lasting("b"))
	b.leads()
	b.stop()
	third := p.campaign(lasting("a")).leads()
	require.Equal(t, first.Number()+2, third.Number())

	code, err := delayed.Deliver()
	require.NoError(t, err)
	assert.Equal(t, http.StatusConflict, code)
	assert.ErrorIs(t, errOf(first.Put(t.Context(), "owner", nil)), store.ErrNotLeader)
	assert.ErrorIs(t, first.Publish(t.Context(), "rest", "stale"), store.ErrNotLeader)
	assert.Empty(t, unrefused(t.Context(), p.Fenced(first.Fence())))
	assert.Empty(t, s.stored().Data)
	assert.NoError(t, errOf(third.Put(t.Context(), "owner", nil)))
}

// delayClaim fails the process's next claim. The result delivers it after all.
func (p *process) delayClaim() (deliver func()) {
	delayed := make(chan func() (*http.Response, error), 1)
	p.link.Once(claims, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		delayed <- send
		return nil, faults.ErrCut
	})
	return func() {
		response, err := receive(p.shop.t, delayed)() //nolint:bodyclose // it is closed below
		require.NoError(p.shop.t, err)
		require.NoError(p.shop.t, response.Body.Close())
	}
}

func TestALateCopyOfAClaimKeepsTheAddresses(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.process()
	for range 2 { // the first term is claimed in a way of its own
		deliver := p.delayClaim()
		a := p.campaign(lasting("a"))
		term := a.leads()
		require.NoError(t, term.Publish(t.Context(), "rest", "http://a"))
		deliver()
		assert.Equal(t, map[string]string{"rest": "http://a"}, s.stored().Leader.Addresses, "term %d", term.Number())
		a.stop()
	}
}

func TestALateCopyOfAClaimLeavesARecreatedAppStateAlone(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.process()
	deliver := p.delayClaim()
	require.NoError(t, election.Try(t.Context(), p.Store, lasting("a"), idle))
	s.kubectl("delete", "appstate/shop")
	s.create()
	before := s.stored()
	deliver()
	assert.Equal(t, before, s.stored())
}

func TestATermPastItsDeadlineWritesNothingThoughNoOneSucceededIt(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		p := s.process()
		err := election.Try(t.Context(), p.Store, election.Config{}, func(ctx context.Context, term *election.Term) error {
			p.link.Always(renewals, faults.LoseRequest)
			receive(t, ctx.Done())
			assert.ErrorIs(t, errOf(term.Put(t.Context(), "k", nil)), store.ErrNotLeader)
			return nil
		})
		assert.ErrorIs(t, err, store.ErrNotLeader)
	})
}

func TestAFullStoreStillChangesLeader(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	p := s.process()
	var limit *store.TooLargeError
	require.ErrorAs(t, errOf(p.Put(ctx, "filler", make([]byte, 1<<18))), &limit)
	require.NoError(t, errOf(p.Put(ctx, "filler", make([]byte, 1<<18-(limit.Bytes-limit.MaxBytes)/len(`\u0000`)-1))))

	a := p.campaign(lasting(strings.Repeat("a", 253)))
	term := a.leads()
	require.NoError(t, term.Publish(ctx, "rest", strings.Repeat("<", 1024)))
	term.renewsFor(t, 0)
	a.stop()
	term = s.process().campaign(lasting("b")).leads()
	owned := map[string]string{}
	for _, entry := range s.stored().ManagedFields {
		owned[entry.Manager] += entry.FieldsV1.String()
	}
	assert.Contains(t, owned[v1alpha1.FieldManager], "f:filler")
	assert.NoError(t, term.Delete(ctx, "filler"))
}
