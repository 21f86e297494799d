package session_test

import (
	"context"
	"iter"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestClosingFreesLocksMembershipsKeysAndTheHeartbeat(t *testing.T) {
	s := newShop(t)
	p, ctx := s.start(lasting), t.Context()
	lock := p.lock("a")
	require.NoError(t, p.Join(ctx, "workers", nil))
	require.NoError(t, errOf(s.Put(ctx, "online", []byte("yes"), store.Ephemeral(p.ID()))))
	require.NoError(t, errOf(lock.Put(ctx, "kept", nil)))
	require.Equal(t, 1, s.countHeartbeats())

	before := p.link.Count(commits)
	p.Close()
	assert.Equal(t, before+1, p.link.Count(commits))
	assert.Empty(t, s.state().String())
	assert.Zero(t, s.countHeartbeats())
	assert.ErrorIs(t, errOf(s.Get(ctx, "online")), store.ErrNotFound)
	assert.NoError(t, errOf(s.Get(ctx, "kept")))
	ends(lock.Context(), t)
	assert.NoError(t, lock.Unlock(ctx))
	assert.ErrorIs(t, errOf(p.Lock(ctx, "a")), session.ErrEnded)
	assert.ErrorIs(t, p.Join(ctx, "workers", nil), session.ErrEnded)
	assert.ErrorIs(t, errOf(s.Put(ctx, "online", nil, store.Ephemeral(p.ID()))), session.ErrEnded)
}

func TestAHolderWhoseWatchIsStalledStillStops(t *testing.T) {
	for name, disturb := range map[string]func(*shop, *process){
		"its heartbeat is deleted": func(s *shop, p *process) { s.kubectl("delete", "appstateheartbeat", "shop."+p.ID()) },
		"its lock is broken":       func(s *shop, _ *process) { storetest.BreakLock(s.t, s.Store, "a") },
		"the AppState is made again": func(s *shop, _ *process) {
			s.kubectl("delete", "appstate", "shop")
			_, err := cluster(t).AppStates.AppStates(s.Namespace()).Create(s.t.Context(), &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
			require.NoError(s.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			p := s.start(lasting)
			lock := p.lock("a")
			p.link.StallWatches()
			disturb(s, p)
			ends(lock.Context(), t)
			assert.ErrorIs(t, errOf(lock.Increment(t.Context(), "n", 1)), store.ErrNotLeader)
		})
	}
}

func TestAHolderThatCanRenewButNotReadStopsAtItsDeadline(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		p := s.start(session.Config{})
		lock, start := p.lock("a"), time.Now()
		p.link.Always(faults.Calls("", "appstates"), faults.LoseRequest)
		ends(lock.Context(), t)
		assert.LessOrEqual(t, time.Since(start), deadline)
	})
}

func TestADeletedHeartbeatIsTimedInFull(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		holder := s.start(session.Config{})
		holder.lock("a")
		granted := s.start(session.Config{}).wait("a")
		time.Sleep(3 * interval / 2)
		start := time.Now()
		require.NoError(t, s.heartbeats().Named(format.HeartbeatName(s.Name(), holder.ID())).Delete(t.Context(), metav1.Preconditions{}))
		receive(t, granted)
		assert.Equal(t, duration, time.Since(start))
	})
}

func TestALiveHolderOutlastsAWaiterWhoseWatchesAreSilent(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		holder, waiter := s.start(session.Config{}), s.start(session.Config{})
		lock, granted := holder.lock("a"), waiter.wait("a")
		for range 100 {
			time.Sleep(time.Second)
			waiter.link.StallWatches()
		}
		assert.Positive(t, waiter.link.Count(faults.Calls(http.MethodDelete, "appstateheartbeats")))
		assert.NoError(t, lock.Err())
		assert.Empty(t, granted)

		holder.cutOff()
		receive(t, granted)
	})
}

func TestHoldersStopInAnOutageAndAllRecover(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		var (
			working, rounds atomic.Int32
			running         sync.WaitGroup
			heals           []func()
			processes       []*process
		)
		ctx, stop := context.WithCancel(t.Context())
		for range 3 {
			p := s.connect()
			processes = append(processes, p)
			running.Go(func() {
				assert.ErrorIs(t, session.Run(ctx, p.st, session.Config{}, func(ctx context.Context, opened *session.Session) error {
					lock, err := opened.Lock(ctx, "a")
					if err != nil {
						return err
					}
					rounds.Add(1)
					assert.EqualValues(t, 1, working.Add(1))
					defer working.Add(-1)
					select {
					case <-lock.Context().Done():
					case <-ctx.Done():
					}
					return ctx.Err()
				}), context.Canceled)
			})
		}
		patient := s.start(session.Config{LeaseDuration: 5 * time.Minute})
		s.awaitQueue("a", 3)
		for _, p := range append(processes, patient) {
			heals = append(heals, p.cutOff())
		}
		time.Sleep(deadline + time.Millisecond)
		assert.Zero(t, working.Load())
		time.Sleep(time.Minute)
		for _, heal := range heals {
			heal()
		}

		time.Sleep(duration + 2*interval)
		assert.EqualValues(t, 1, working.Load())
		assert.EqualValues(t, 2, rounds.Load())
		assert.Len(t, s.state().Lock("a").Queue(), 3)
		assert.Len(t, s.state().Open, 4)
		assert.NoError(t, patient.Err())
		stop()
		running.Wait()
	})
}

func TestOneSurvivorEndsFortyDeadSessionsTogether(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		var dead []*process
		for range 40 {
			dead = append(dead, s.start(session.Config{}))
		}
		survivor := s.start(session.Config{})
		time.Sleep(time.Second)
		for _, p := range dead {
			p.st.Close()
		}
		time.Sleep(duration*3/2 + time.Second)
		assert.Len(t, s.state().Open, 1)
		assert.Equal(t, 1, s.countHeartbeats())
		time.Sleep(duration)
		assert.Equal(t, 1, survivor.link.OpenWatches(), "there is no heartbeat left to watch")
	})
}

func TestIdleSessionsCommitNothingAndEachWatchesOneOther(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		var all []*process
		for range 5 {
			all = append(all, s.start(session.Config{}))
		}
		time.Sleep(time.Minute)
		watched := map[string]bool{}
		for _, p := range all {
			assert.Equal(t, 1, p.link.Count(commits))
			var selector string
			p.link.Count(func(r *http.Request) bool {
				if faults.Watches(r) && strings.Contains(r.URL.Path, "heartbeats") {
					selector = r.URL.Query().Get("labelSelector")
				}
				return false
			})
			assert.Regexp(t, `in \([-0-9a-f]{36}\)$`, selector)
			watched[selector] = true
		}
		assert.Len(t, watched, 5)
	})
}

func TestAHeartbeatWithoutASessionIsSweptUpOnceItIsOld(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		require.NoError(t, errOf(s.heartbeats().Create(t.Context(), format.NewHeartbeat(s.Name(), s.Snapshot().UID(), string(uuid.NewUUID())))))
		p := s.start(session.Config{LeaseDuration: time.Hour})
		time.Sleep(time.Minute)
		assert.Equal(t, 2, s.countHeartbeats())
		time.Sleep(20 * time.Minute)
		assert.Equal(t, 1, s.countHeartbeats())
		assert.NoError(t, p.Err())
	})
}

func TestMembersFollowsJoinsValuesLeavesAndCrashes(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		ctx, cancel := context.WithCancel(t.Context())
		next, stop := iter.Pull2(session.Members(ctx, s.Store, "workers"))
		defer stop()
		expect := func(want ...string) {
			t.Helper()
			members, err, _ := next()
			require.NoError(t, err)
			var got []string
			for _, m := range members {
				got = append(got, m.Identity+"="+string(m.Value))
			}
			assert.Equal(t, want, got)
		}
		expect()
		a, b := s.start(session.Config{Identity: "a"}), s.start(session.Config{Identity: "b"})
		require.NoError(t, a.Join(ctx, "others", nil))
		require.NoError(t, b.Join(ctx, "workers", []byte("1")))
		expect("b=1")
		require.NoError(t, a.Join(ctx, "workers", []byte("\xff")))
		expect("b=1", "a=\xff")
		require.NoError(t, b.Join(ctx, "workers", []byte("2")))
		expect("b=2", "a=\xff")
		b.cutOff()
		expect("a=\xff")
		require.NoError(t, a.Leave(ctx, "workers"))
		expect()
		cancel()
		_, err, _ := next()
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestReleasingAndEndingWorkInAFullAppStateWithNoBudgetLeft(t *testing.T) {
	s := newShop(t)
	holder, waiter := s.start(lasting), s.start(lasting)
	lock, granted := holder.lock("a"), waiter.wait("a")
	s.awaitQueue("a", 2)
	// The first write fills the AppState, and takes the budget into a debt of days.
	s.kubectl("patch", "appstate", "shop", "--type", "merge", "-p", `{"spec": {"writeBudget": "1"}}`)
	tooLarge := &store.TooLargeError{}
	require.ErrorAs(t, errOf(s.Put(t.Context(), "big", []byte(strings.Repeat("x", v1alpha1.MaxObjectBytes)))), &tooLarge)
	require.NoError(t, errOf(s.Put(t.Context(), "big", []byte(strings.Repeat("x", 2*v1alpha1.MaxObjectBytes-tooLarge.Bytes-100)))))

	require.NoError(t, lock.Unlock(t.Context()))
	receive(t, granted)
	holder.Close()
	waiter.Close()
	assert.Empty(t, s.state().Open)
}

func TestAnotherAppCannotTouchTheseHeartbeatsOrProposals(t *testing.T) {
	s := newShop(t)
	p := s.start(lasting)
	config := cluster(t).User(t, s.Namespace(),
		rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstateheartbeats", "appstateproposals"}, Verbs: []string{"*"}},
		rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, ResourceNames: []string{"other"}, Verbs: []string{"*"}})
	api, err := kube.New(config, kube.Heartbeats, s.Namespace(), format.HeartbeatName("shop", p.ID()))
	require.NoError(t, err)
	proposal, proposals := &format.Proposal{UID: "uid"}, api.Of(kube.Proposals).Named("shop.ours")
	stored, err := s.heartbeats().Of(kube.Proposals).Create(t.Context(), proposal.Seal("shop", "shop.ours", ""))
	require.NoError(t, err)
	for _, err := range []error{
		proposals.Delete(t.Context(), metav1.Preconditions{}),
		errOf(proposals.Put(t.Context(), proposal.Seal("shop", "shop.ours", format.MetadataOf(stored.Body).ResourceVersion))),
		errOf(proposals.Create(t.Context(), proposal.Seal("shop", "shop.forged", ""))),
		api.Delete(t.Context(), metav1.Preconditions{}),
		errOf(api.Patch(t.Context(), "application/merge-patch+json", format.RenewalPatch(true))),
		errOf(api.Create(t.Context(), format.NewHeartbeat("shop", "uid", string(uuid.NewUUID())))),
	} {
		assert.ErrorContains(t, err, "only those who may update the AppState shop")
	}
	assert.NoError(t, errOf(api.Create(t.Context(), format.NewHeartbeat("other", "uid", string(uuid.NewUUID())))))
}

func TestOpenSaysWhichRightIsMissing(t *testing.T) {
	s := newShop(t)
	s.config = cluster(t).User(t, s.Namespace(), rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, Verbs: []string{"*"}})
	err := session.Run(t.Context(), s.connect().st, lasting, nil)
	assert.ErrorContains(t, err, `cannot create resource "appstateheartbeats"`)
	assert.ErrorContains(t, err, "grant that verb on appstateheartbeats.appstate.dev in namespace")
	assert.ErrorContains(t, err, "kubectl appstate rbac")
	assert.Empty(t, s.state().Open)
}
