package election_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestAStoppedLeaderRenewsUntilItsWorkReturnsAndThenReleases(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := s.process().campaign(lasting("a"))
	term := a.leads()
	b := s.process().standBy(lasting("b"))

	a.busy.Lock()
	a.cancel()
	receive(t, term.ctx.Done())
	term.renewsFor(t, 300*time.Millisecond)
	require.NoError(t, errOf(term.Put(t.Context(), "last", []byte("word"))))
	assert.Empty(t, b.stints)

	renewal := a.link.Hold(renewals)
	receive(t, renewal.Caught)
	a.busy.Unlock()
	require.NoError(t, a.wait())
	next := b.leads()
	assert.NoError(t, errOf(b.Snapshot().Get("last")), "a new leader's snapshot has all that earlier ones wrote")

	code, err := renewal.Deliver()
	require.NoError(t, err)
	assert.Equal(t, http.StatusConflict, code)
	next.renewsFor(t, 0)
}

func TestALateReleaseChangesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := s.process().campaign(brief("same"))
	a.leads()
	a.busy.Lock()
	a.cancel()
	heal := a.cutOff()
	s.working.Add(-1) // this work outstays its lease on purpose
	b := s.process().campaign(lasting("same")).leads()
	record, annotations := s.stored(), s.lease().Annotations

	heal()
	a.busy.Unlock()
	require.NoError(t, a.wait())
	assert.Equal(t, record, s.stored())
	assert.Equal(t, annotations, s.lease().Annotations)
	b.renewsFor(t, 0)
}

func TestRunReturnsTheWorksErrorAndReleases(t *testing.T) {
	t.Parallel()
	s, failure := newShop(t), errors.New("out of stock")
	err := election.Run(t.Context(), s.process().Store, lasting(`<é & "\>`), func(context.Context, *election.Term) error { return failure })
	assert.Equal(t, failure, err)
	assert.Empty(t, s.stored().Leader.Holder)
	assert.NoError(t, election.Try(t.Context(), s.process().Store, lasting("b"), idle))
	assert.EqualValues(t, 2, s.stored().Leader.Term)
}

func TestTryGivesWayToALiveLeaderButNotToADeadOne(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	live := s.process().campaign(lasting("a"))
	live.leads()
	b := s.process()
	assert.ErrorIs(t, election.Try(t.Context(), b.Store, lasting("b"), idle), election.ErrTaken)
	live.stop()

	dead := s.process().campaign(brief("a"))
	dead.leads()
	dead.cutOff()
	eventually(t, func() bool { return s.working.Load() == 0 })
	assert.NoError(t, election.Try(t.Context(), b.Store, lasting("b"), idle))

	s.kubectl("delete", "appstate/shop")
	assert.ErrorIs(t, election.Try(t.Context(), b.Store, lasting("b"), idle), store.ErrNoAppState)
}

func TestClosingTheStoreEndsLeadersAndStandbys(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a := s.process().campaign(lasting("a"))
	term := a.leads()
	b := s.process().standBy(lasting("b"))
	b.Close()
	assert.ErrorIs(t, b.wait(), store.ErrClosed)
	a.Close()
	assert.ErrorIs(t, a.wait(), store.ErrClosed)
	assert.ErrorIs(t, term.Err(), store.ErrNotLeader)
}

func TestARoleForOneAppStateAndItsLeaseIsEnough(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	state := func(verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{"appstate.dev"}, Resources: []string{"appstates"}, ResourceNames: []string{"shop"}, Verbs: verbs}
	}
	lease := func(verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: []string{leaseName}, Verbs: verbs}
	}
	as := func(rules ...rbacv1.PolicyRule) *process {
		return s.processAs(cluster(t).User(t, s.namespace, rules...))
	}
	writer, reader := state("get", "list", "watch", "update", "patch"), state("get", "list", "watch")

	noLease := as(writer).Store
	assert.ErrorContains(t, election.Run(t.Context(), noLease, lasting("a"), idle), `grant that verb on leases.coordination.k8s.io "shop.appstate.dev"`)
	assert.ErrorContains(t, errOf(election.Current(t.Context(), noLease)), "grant that verb on leases")

	as(writer, lease("get", "list", "watch", "create", "update")).campaign(lasting("a")).leads().renewsFor(t, 0)
	leader, err := election.Current(t.Context(), as(reader, lease("list", "watch")).Store)
	require.NoError(t, err)
	assert.Equal(t, "a", leader.Identity)
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	t.Parallel()
	st := storetest.New(t)
	for _, c := range []struct {
		config election.Config
		cause  string
	}{
		{election.Config{Identity: "a\nb"}, "identity"},
		{election.Config{Identity: strings.Repeat("a", 254)}, "identity"},
		{election.Config{LeaseDuration: 15}, "lease duration 15ns"},
		{election.Config{LeaseDuration: -time.Second}, "lease duration -1s"},
		{election.Config{LeaseDuration: 25 * time.Hour}, "lease duration 25h"},
		{election.Config{RenewDeadline: 15 * time.Second}, "renew deadline 15s"},
		{election.Config{RenewDeadline: -time.Second}, "renew deadline -1s"},
		{election.Config{RenewInterval: 6 * time.Second}, "renew interval 6s"},
	} {
		err := election.Run(t.Context(), st, c.config, idle)
		assert.ErrorIs(t, err, store.ErrInvalid)
		assert.ErrorContains(t, err, c.cause)
	}
}

func TestAResignedLeaderLetsAStandbyIn(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		a := s.process().campaign(election.Config{Identity: "a"})
		first := a.leads()
		b := s.process().standBy(election.Config{Identity: "b"})

		first.Resign()
		second := b.leads()
		assert.ErrorIs(t, first.Err(), store.ErrNotLeader)
		time.Sleep(time.Minute)
		second.Resign()
		assert.EqualValues(t, 3, a.leads().Number())
	})
}

func TestHealthFailsWhileTheWorkOutlivesItsTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st, health, stuck := storetest.New(t), &election.Health{}, make(chan struct{})
		result := make(chan error)
		go func() {
			result <- election.Try(t.Context(), st, election.Config{Health: health}, func(context.Context, *election.Term) error {
				<-stuck
				return nil
			})
		}()
		time.Sleep(time.Minute)
		require.NoError(t, health.Check(nil))
		storetest.Depose(t, st)
		time.Sleep(4 * time.Second)
		require.NoError(t, health.Check(nil))
		time.Sleep(2 * time.Second)
		require.ErrorContains(t, health.Check(nil), "term 1 was told to stop 6s ago")

		close(stuck)
		assert.ErrorIs(t, <-result, store.ErrNotLeader)
		assert.NoError(t, health.Check(nil))
	})
}

func TestHealthFailsWhileWorkThatWasToldToStopKeepsTheTerm(t *testing.T) {
	for name, tell := range map[string]func(*election.Term, context.CancelFunc){
		"by Resign":        func(term *election.Term, _ context.CancelFunc) { term.Resign() },
		"by Run's context": func(_ *election.Term, cancel context.CancelFunc) { cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				st, health := storetest.New(t), &election.Health{}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				err := election.Try(ctx, st, election.Config{Health: health}, func(_ context.Context, term *election.Term) error {
					tell(term, cancel)
					time.Sleep(6 * time.Second)
					assert.ErrorContains(t, health.Check(nil), "6s ago")
					storetest.Depose(t, st)
					time.Sleep(time.Second)
					assert.ErrorContains(t, health.Check(nil), "7s ago", "a loss must not restart the clock")
					return nil
				})
				assert.ErrorIs(t, err, store.ErrNotLeader)
			})
		})
	}
}

func TestResigningAfterTheWorkReturnedHidesNoError(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		p, failure := s.process(), errors.New("out of stock")
		err := election.Run(t.Context(), p.Store, election.Config{}, func(_ context.Context, term *election.Term) error {
			if term.Number() > 1 {
				return nil
			}
			p.link.Once(claims, faults.LoseReply(term.Resign))
			return failure
		})
		assert.Equal(t, failure, err)
	})
}

func TestRunCampaignsAgainWhenTheWorkLearnsOfTheLossFirst(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		p, child := s.process(), s.process()
		p.link.StallWatches()
		err := election.Run(t.Context(), p.Store, election.Config{}, func(ctx context.Context, term *election.Term) error {
			if term.Number() == 1 {
				storetest.Depose(t, child.Store)
			}
			return errOf(child.Fenced(term.Fence()).Put(ctx, "k", nil))
		})
		assert.NoError(t, err)
	})
}

func TestAPanicLeavesTheLeaseToExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st, start := storetest.New(t), time.Now()
		assert.Panics(t, func() {
			_ = election.Run(t.Context(), st, election.Config{}, func(context.Context, *election.Term) error { panic("bug") })
		})
		require.NoError(t, election.Run(t.Context(), st, election.Config{}, idle))
		assert.Equal(t, 15*time.Second, time.Since(start))
	})
}

// The files under testdata/format-1 are what users have stored. They never change.
func TestAStoredLeaseIsUnderstood(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.kubectl("create", "-f", "testdata/format-1/released.json")
	assert.NoError(t, election.Try(t.Context(), s.process().Store, lasting("b"), idle), "its lease is an hour, but it was released")

	s = newShop(t)
	s.kubectl("create", "-f", "testdata/format-1/held.json")
	start := time.Now()
	s.process().campaign(lasting("b")).leads()
	assert.GreaterOrEqual(t, time.Since(start), 4*time.Second)
}
