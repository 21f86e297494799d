package election_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestALeaderWhoseRequestsHangStopsBeforeItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := s.process().campaign(brief("a"))
	old := a.leads()
	b := s.process().standBy(lasting("b"))
	a.link.StallWatches()
	a.link.Always(faults.Any, faults.Hang)

	b.leads()
	assert.ErrorIs(t, context.Cause(old.ctx), store.ErrNotLeader)
	assert.True(t, time.Now().After(old.Expiry()))
}

func TestACandidatePausedAfterItsVerdictLosesToOneThatOvertookIt(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]faults.Match{"before taking the Lease": renewals, "before claiming the term": claims} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			a := s.process().campaign(brief("a"))
			a.leads()
			a.cutOff()

			paused := s.process()
			held := paused.link.Hold(step)
			resume := paused.link.Always(func(*http.Request) bool {
				select {
				case <-held.Caught:
					return true
				default:
					return false
				}
			}, faults.LoseRequest)
			b := paused.campaign(brief("b"))
			receive(t, held.Caught)
			c := s.process().campaign(lasting("c")).leads()

			code, err := held.Deliver()
			require.NoError(t, err)
			assert.Contains(t, []int{http.StatusConflict, http.StatusUnprocessableEntity}, code)
			resume()
			paused.awaitWatches(2)
			c.renewsFor(t, time.Second)
			assert.Empty(t, b.stints)
			assert.Equal(t, "c", s.stored().Leader.Holder)
		})
	}
}

func TestCandidatesWithLikeNamesElectOneLeader(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	processes := []*process{s.process(), s.process(), s.process(), s.process()}
	var candidates []*candidate
	for i, identity := range []string{"app-1", "app-1", "app-10", "app-1"} {
		candidates = append(candidates, processes[i].campaign(lasting(identity)))
	}
	for term := range int64(len(candidates)) {
		var leader *candidate
		eventually(t, func() bool {
			for _, c := range candidates {
				if len(c.stints) > 0 {
					leader = c
				}
			}
			return leader != nil
		})
		current := leader.leads()
		assert.Equal(t, term+1, current.Number())
		current.renewsFor(t, 300*time.Millisecond)
		leader.stop()
	}
}

// On a real server, a wrong try at the Lease can be hidden by losing to a renewal.
func TestNeitherALikeNameNorASilentWatchGetsAStandbyIn(t *testing.T) {
	for _, identity := range []string{"app-1", "app-10", "app-"} {
		simulate(t, func(t *testing.T, s *shop) {
			a := s.process().campaign(election.Config{Identity: "app-1"}).leads()
			b := s.process().standBy(election.Config{Identity: identity})
			a.renewsFor(t, 30*time.Second)
			assert.Zero(t, b.link.Count(renewals), identity)

			b.link.StallWatches()
			a.renewsFor(t, 30*time.Second)
			assert.Equal(t, 1, b.link.Count(renewals), identity)
		})
	}
}

func TestNoWorkStartsUnderAClaimThatLost(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		rival, err := kube.New(s.config, kube.AppStates, s.namespace, s.name)
		require.NoError(t, err)
		p := s.process()
		p.link.Once(claims, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			_, err := rival.Patch(r.Context(), types.MergePatchType, []byte(`{"leader":{"term":1,"holder":"rival","nonce":"n","leaseDurationMillis":20000}}`))
			assert.NoError(t, err)
			return send()
		})
		start := time.Now()
		assert.EqualValues(t, 2, p.campaign(election.Config{}).leads().Number())
		assert.GreaterOrEqual(t, time.Since(start), 20*time.Second, "a holder whom the Lease does not name is waited out")
	})
}

// slowClock shows its client's times two hours behind.
type slowClock struct{ http.RoundTripper }

var leaseTime = regexp.MustCompile(`"renewTime":"[^"]*"`)

func (c slowClock) RoundTrip(r *http.Request) (*http.Response, error) {
	if renewals(r) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		r = r.Clone(r.Context())
		body = leaseTime.ReplaceAll(body, []byte(time.Now().UTC().Add(-2*time.Hour).Format(`"renewTime":"2006-01-02T15:04:05.000000Z"`)))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return c.RoundTripper.RoundTrip(r)
}

func TestAShorterLeaseOrAnotherClockDisplacesNoHealthyLeader(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	skewed := rest.CopyConfig(cluster(t).Config)
	skewed.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowClock{next} })
	config := lasting("a")
	config.RenewInterval = time.Second
	a := s.processAs(skewed).campaign(config).leads()
	require.Greater(t, time.Since(s.lease().Spec.RenewTime.Time), config.LeaseDuration)

	b := s.process().standBy(election.Config{Identity: "b", LeaseDuration: 100 * time.Millisecond})
	a.renewsFor(t, 2*time.Second)
	assert.Zero(t, b.link.Count(renewals))
	leader, err := election.Current(t.Context(), b.Store)
	require.NoError(t, err)
	assert.Equal(t, "a", leader.Identity)
}

func TestAStandbyWhoseWatchIsStalledDisplacesNoHealthyLeader(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	config := brief("a")
	config.LeaseDuration, config.RenewDeadline = 10*time.Second, 9*time.Second
	a := s.process().campaign(config).leads()
	b := s.process().standBy(lasting("b"))
	b.link.StallWatches()
	eventually(t, func() bool { return b.link.Count(renewals) > 0 })
	a.renewsFor(t, 500*time.Millisecond)
	assert.Empty(t, b.stints)
}

func TestMeddlingUnderABlindLeaderStartsNoSecondOne(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(*shop){
		"the holder is cleared": func(s *shop) {
			s.kubectl("patch", "appstate/shop", "--type=merge", "-p", `{"leader":{"holder":null}}`)
		},
		"both holders are cleared": func(s *shop) {
			s.kubectl("patch", "appstate/shop", "--type=merge", "-p", `{"leader":{"holder":""}}`)
			s.kubectl("patch", "lease", leaseName, "--type=merge", "-p", `{"spec":{"holderIdentity":""}}`)
		},
		"the AppState is recreated": func(s *shop) {
			s.kubectl("delete", "appstate/shop")
			s.create()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			a := s.process().campaign(lasting("a"))
			old := a.leads()
			b := s.process().standBy(lasting("b"))
			a.link.StallWatches()
			meddle(s)
			old.renewsFor(t, time.Second)
			assert.Empty(t, b.stints)

			a.busy.Lock()
			assert.ErrorIs(t, errOf(old.Put(t.Context(), "k", nil)), store.ErrNotLeader)
			receive(t, old.ctx.Done())
			a.cancel()
			a.busy.Unlock()
			assert.NoError(t, errOf(b.leads().Put(t.Context(), "k", nil)))
		})
	}
}

func TestALeaderWhoseLeaseIsDeletedIsWaitedOut(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(*shop){
		"alone": func(*shop) {},
		"and its holder cleared": func(s *shop) {
			s.kubectl("patch", "appstate/shop", "--type=merge", "-p", `{"leader":{"holder":null}}`)
		},
		"and its AppState recreated": func(s *shop) {
			s.kubectl("delete", "appstate/shop")
			s.create()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			config := brief("a")
			config.LeaseDuration, config.RenewDeadline = 8*time.Second, 6*time.Second
			a := s.process().campaign(config)
			old := a.leads()
			b := s.process().standBy(lasting("b"))
			a.cutOff()
			meddle(s)
			s.kubectl("delete", "lease", leaseName)
			b.leads()
			assert.True(t, time.Now().After(old.Expiry()))
		})
	}
}

func TestANewcomerWaitsOutALeaderWhoseLeaseIsDeleted(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := s.process().campaign(lasting("a"))
	old := a.leads()
	a.busy.Lock()
	defer a.busy.Unlock()
	s.kubectl("patch", "appstate/shop", "--type=merge", "-p", `{"leader":{"holder":null}}`)
	receive(t, old.ctx.Done())
	s.kubectl("delete", "lease", leaseName)

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	assert.ErrorIs(t, election.Try(ctx, s.process().Store, election.Config{LeaseDuration: 500 * time.Millisecond}, idle), context.DeadlineExceeded)
}

func TestALeaderNoticesThatItsLeaseIsGone(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	old := s.process().campaign(lasting("a")).leads()
	s.kubectl("delete", "lease", leaseName)
	receive(t, old.ctx.Done())
	assert.ErrorContains(t, context.Cause(old.ctx), "its Lease was deleted")
}
