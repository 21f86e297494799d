package election_test

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/presence"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// fallSilent has a process win a term and be cut off. Its work returns unless it is frozen.
func (s *shop) fallSilent(ctx context.Context, config election.Config, frozen bool) (expiry time.Time) {
	p, won, done := s.process(), make(chan time.Time), make(chan error)
	go func() {
		done <- election.Try(ctx, p.Store, config, func(_ context.Context, term *election.Term) error {
			p.cutOff()
			p.Close()
			if won <- term.Expiry(); frozen {
				<-s.t.Context().Done()
			}
			return nil
		})
		close(done)
	}()
	s.t.Cleanup(func() { <-done })
	if expiry = <-won; !frozen {
		<-done
	}
	return expiry
}

func TestOnlyALeaderThatHasLeftThisPodIsSucceededAtOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has abstract sockets")
	}
	for name, c := range map[string]struct {
		identity                            string
		frozen, unproven, succeeded, atOnce bool
	}{
		"it has gone":             {identity: "pod", atOnce: true},
		"it is frozen":            {identity: "pod", frozen: true},
		"it had another identity": {identity: "other"},
		"its work may outlive it": {identity: "pod", unproven: true},
		"one who keeps its mark in the Lease has succeeded it": {identity: "pod", succeeded: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *shop) {
				ctx := t.Context()
				if c.unproven {
					ctx = presence.Unproven(ctx)
				}
				expiry := s.fallSilent(ctx, election.Config{Identity: c.identity, LeaseDuration: 50 * time.Second}, c.frozen)
				if c.succeeded {
					leases, err := kube.New(s.config, kube.Leases, s.namespace, format.LeaseName(s.name))
					require.NoError(t, err)
					_, err = leases.Patch(ctx, types.MergePatchType, []byte(`{"metadata":{"annotations":{"appstate.dev/fence":"a/b/c/2/NEXT"}}}`))
					require.NoError(t, err)
					_, err = leases.Of(kube.AppStates).Named(s.name).Patch(ctx, types.MergePatchType, []byte(`{"leader":{"term":2,"nonce":"NEXT"}}`))
					require.NoError(t, err)
				}
				s.process().campaign(election.Config{Identity: "pod"}).leads()
				assert.Equal(t, c.atOnce, time.Now().Before(expiry))
			})
		})
	}
}

func TestANewcomerWaitsOutNoLeaderWhoIsAMinutePastTheLease(t *testing.T) {
	for name, c := range map[string]struct{ silence, dateAhead, wait time.Duration }{
		"a minute past":            {silence: 77 * time.Second},
		"less than that":           {silence: 70 * time.Second, wait: 15 * time.Second},
		"a proxy's clock is ahead": {dateAhead: time.Hour, wait: 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *shop) {
				s.fallSilent(t.Context(), election.Config{}, true)
				time.Sleep(c.silence)
				p := s.process()
				p.link.Always(faults.Calls(http.MethodGet, "leases"), faults.DateAhead(c.dateAhead))
				start := time.Now()
				p.campaign(election.Config{}).leads()
				assert.WithinRange(t, time.Now(), start.Add(c.wait), start.Add(c.wait+time.Second))
			})
		})
	}
}

func TestTheRealServerStampsWhatNewcomersGoBy(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.fallSilent(t.Context(), brief("a"), true)
	require.Eventually(t, func() bool {
		return (&format.Lease{Lease: *s.lease()}).Written().LongPast(5*time.Second, time.Now())
	}, 2*testenv.Patience, time.Second)

	var said atomic.Bool
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) {
		said.CompareAndSwap(false, strings.Contains(line, "stopped renewing long ago"))
	}, funcr.Options{}))
	require.NoError(t, election.Try(ctx, s.process().Store, brief("b"), func(context.Context, *election.Term) error { return nil }))
	assert.True(t, said.Load())
}
