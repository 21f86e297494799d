package session_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestNoMoreHoldThanThereAreSlotsAndTokensRise(t *testing.T) {
	for name, slots := range map[string]int{"lock": 1, "semaphore": 2} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			earlier := s.start(lasting).lock("c")
			first := earlier.Token()
			require.NoError(t, earlier.Unlock(t.Context()))
			var (
				group   errgroup.Group
				holders atomic.Int32
			)
			for range 4 {
				p := s.start(lasting)
				group.Go(func() error {
					for last, round := int64(0), 0; round < 3; round++ {
						lock, err := p.Lock(t.Context(), "a", session.Slots(slots))
						if err != nil {
							return err
						}
						assert.LessOrEqual(t, int(holders.Add(1)), slots)
						assert.Greater(t, lock.Token(), last)
						last = lock.Token()
						assert.NoError(t, errOf(lock.Increment(t.Context(), "n", 1)))
						holders.Add(-1)
						assert.NoError(t, lock.Unlock(t.Context()))
					}
					return nil
				})
			}
			require.NoError(t, group.Wait())
			assert.Empty(t, s.state().Locks)
			assert.Equal(t, first+13, s.start(lasting).lock("b").Token(), "all locks draw on one counter")
		})
	}
}

func TestLateWritesOfAHolderThatWasTimedOutAreRefused(t *testing.T) {
	for name, slots := range map[string]int{"lock": 1, "slot": 2} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			next, frozen := s.start(lasting), s.start(brief)
			for range slots - 1 {
				next.lock("a", session.Slots(slots))
			}
			old := frozen.lock("a", session.Slots(slots))
			late, result := frozen.link.Hold(commits), make(chan error, 1)
			go func() { result <- errOf(old.Put(t.Context(), "n", []byte("old"))) }()
			<-late.Caught
			heal := frozen.cutOff()

			lock := next.lock("a", session.Slots(slots))
			require.Error(t, old.Context().Err(), "the old holder is told first")
			assert.Greater(t, lock.Token(), old.Token())
			require.NoError(t, errOf(lock.Put(t.Context(), "n", []byte("new"))))
			code, err := late.Deliver()
			require.NoError(t, err)
			assert.Equal(t, http.StatusConflict, code)
			heal()
			assert.ErrorIs(t, receive(t, result), store.ErrNotLeader)
			assert.ErrorIs(t, old.Err(), session.ErrEnded)

			// A process that has only the fence knows nothing of the holder's deadline.
			fence, err := store.ParseFence(old.Fence().String())
			require.NoError(t, err)
			assert.ErrorIs(t, errOf(s.Fenced(fence).Put(t.Context(), "n", []byte("old"))), store.ErrNotLeader)
			assert.NoError(t, errOf(s.Fenced(lock.Fence()).Get(t.Context(), "n")))
			entry, err := s.Get(t.Context(), "n")
			require.NoError(t, err)
			assert.Equal(t, "new", string(entry.Value))
		})
	}
}

func TestAnOldFenceFailsWhenTheSameSessionHasTheLockAgain(t *testing.T) {
	s := newShop(t)
	p := s.start(lasting)
	old := p.lock("a")
	require.NoError(t, old.Unlock(t.Context()))
	again := p.lock("a")
	assert.ErrorIs(t, errOf(s.Fenced(old.Fence()).Increment(t.Context(), "n", 1)), store.ErrNotLeader)
	assert.ErrorIs(t, errOf(old.Increment(t.Context(), "n", 1)), store.ErrNotLeader)
	require.NoError(t, old.Unlock(t.Context()))
	assert.NoError(t, errOf(again.Increment(t.Context(), "n", 1)), "a second unlock frees nothing")
}

func TestLostRepliesNeitherDoubleNorLeakALock(t *testing.T) {
	s := newShop(t)
	p := s.start(lasting)
	p.link.Once(commits, faults.LoseReply(nil))
	lock := p.lock("a", session.Slots(2))
	assert.Len(t, s.state().Lock("a").Queue(), 1)
	p.link.Once(commits, faults.LoseReply(nil))
	require.NoError(t, lock.Unlock(t.Context()))
	assert.Empty(t, s.state().Locks)
	assert.Zero(t, p.link.Pending())
}

func TestARequestThatArrivesAfterItsCallerGaveUpTakesNothing(t *testing.T) {
	s := newShop(t)
	p := s.start(lasting)
	ctx, giveUp := context.WithCancel(t.Context())
	before, late := s.Snapshot(), p.link.Hold(commits)
	go func() {
		<-late.Caught
		before, _ = s.Refresh(t.Context())
		giveUp()
	}()
	_, err := p.Lock(ctx, "a")
	require.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, store.ErrOutcomeUnknown)
	receive(t, before.Outdated())
	code, err := late.Deliver()
	require.NoError(t, err)
	assert.Equal(t, http.StatusConflict, code)
	assert.Empty(t, s.state().Locks)
}

func TestAWaiterThatGivesUpAsItIsGrantedPassesTheLockOn(t *testing.T) {
	s := newShop(t)
	// This one does not renew during the test, so only its watch could tell it of the grant.
	holder, quitter, next := s.start(lasting), s.start(session.Config{LeaseDuration: time.Hour}), s.start(lasting)
	lock := holder.lock("a")
	ctx, giveUp := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- errOf(quitter.Lock(ctx, "a")) }()
	s.awaitQueue("a", 2)
	granted := next.wait("a")
	s.awaitQueue("a", 3)

	quitter.link.StallWatches()
	require.NoError(t, lock.Unlock(t.Context()))
	require.Equal(t, quitter.ID(), s.state().Lock("a").Holders[0].Session)
	giveUp()
	assert.ErrorIs(t, receive(t, result), context.Canceled)
	assert.Equal(t, lock.Token()+2, receive(t, granted).Token())
}

func TestTwentyWaitersAreServedInOrderAndTheDeadDelayThemByOneSession(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		lock := s.start(session.Config{}).lock("a")
		var (
			waiters []*process
			granted []<-chan *session.Lock
		)
		for range 20 {
			waiters = append(waiters, s.start(session.Config{}))
		}
		for i := range waiters {
			granted = append(granted, waiters[i].wait("a"))
			s.awaitQueue("a", i+2)
		}
		time.Sleep(time.Second)
		dead := map[int]bool{3: true, 4: true, 5: true, 11: true}
		for i := range dead {
			waiters[i].cutOff()
		}
		start := time.Now()
		for i := range waiters {
			if !dead[i] {
				require.NoError(t, lock.Unlock(t.Context()))
				lock = receive(t, granted[i])
			}
		}
		assert.LessOrEqual(t, time.Since(start), duration)
	})
}

func TestTryLockFailsAtALiveHoldersRenewalAndWritesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		holder, p := s.start(session.Config{}), s.start(session.Config{})
		s.start(session.Config{})
		holder.lock("a", session.Slots(2))
		_, err := holder.TryLock(t.Context(), "a", session.Slots(2))
		require.NoError(t, err)
		assert.ErrorIs(t, errOf(holder.TryLock(t.Context(), "a", session.Slots(2))), session.ErrTaken)

		// A store that has not yet seen the second grant would send a commit, which the server refuses.
		synctest.Wait()
		start, before := time.Now(), p.link.Count(commits)
		assert.ErrorIs(t, errOf(p.TryLock(t.Context(), "a", session.Slots(2))), session.ErrTaken)
		assert.LessOrEqual(t, time.Since(start), interval+time.Second)
		assert.Equal(t, before, p.link.Count(commits))
	})
}

func TestTryLockFailsAlsoWhenTheHoldersRenewFarApart(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		for range 2 {
			s.start(session.Config{LeaseDuration: 5 * time.Minute}).lock("a", session.Slots(2))
			time.Sleep(19 * time.Second)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		assert.ErrorIs(t, errOf(s.start(session.Config{}).TryLock(ctx, "a", session.Slots(2))), session.ErrTaken)
	})
}

func TestOneOfTheTriesAfterACrashGetsTheLock(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		s.blind()
		holder := s.start(session.Config{})
		holder.lock("a")
		holder.cutOff()
		time.Sleep(time.Minute)

		start, results := time.Now(), make(chan error, 3)
		for range cap(results) {
			p := s.start(session.Config{})
			go func() { results <- errOf(p.TryLock(t.Context(), "a")) }()
		}
		var failures []error
		for range cap(results) {
			if err := <-results; err != nil {
				assert.ErrorIs(t, err, session.ErrTaken)
				failures = append(failures, err)
			}
		}
		assert.Len(t, failures, 2)
		assert.WithinRange(t, time.Now(), start.Add(duration), start.Add(duration+time.Second))
	})
}

func TestABrokenLockIsFencedAtOnceAndPassesOnOnlyWhenItsHolderHasStopped(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		holder := s.start(session.Config{})
		lock, granted := holder.lock("a"), s.start(session.Config{}).wait("a")
		s.awaitQueue("a", 2)
		storetest.BreakLock(t, s.Store, "a")
		assert.ErrorContains(t, errOf(s.Fenced(lock.Fence()).Increment(t.Context(), "n", 1)), "broken")
		ends(lock.Context(), t)
		time.Sleep(10 * duration)
		assert.Empty(t, granted)
		assert.NoError(t, holder.Err())
		require.NoError(t, lock.Unlock(t.Context()))
		assert.NoError(t, receive(t, granted).Err())
	})
}

func TestALockInUseRefusesAnotherShape(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		p := s.start(session.Config{})
		lock := p.lock("a", session.Slots(2))
		for _, err := range []error{errOf(p.Lock(t.Context(), "a")), errOf(p.TryLock(t.Context(), "a")), p.Share(t.Context(), "a", 2, nil)} {
			assert.ErrorIs(t, err, store.ErrInvalid)
			assert.ErrorContains(t, err, "in use as 2 slots")
		}
		require.NoError(t, lock.Unlock(t.Context()))
		p.lock("a")
	})
}

func TestBadArgumentsAreRefusedWithoutARequest(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		p, ctx := s.start(session.Config{}), t.Context()
		before := p.link.Count(commits)
		for _, name := range []string{"", "a\nb", "\xff", strings.Repeat("a", 254)} {
			assert.ErrorIs(t, errOf(p.Lock(ctx, name)), store.ErrInvalid)
			assert.ErrorIs(t, p.Share(ctx, name, 1, nil), store.ErrInvalid)
			assert.ErrorIs(t, p.Join(ctx, name, nil), store.ErrInvalid)
		}
		for _, n := range []int{-1, 0, 1025} {
			assert.ErrorIs(t, errOf(p.Lock(ctx, "a", session.Slots(n))), store.ErrInvalid)
			assert.ErrorIs(t, p.Share(ctx, "a", n, nil), store.ErrInvalid)
		}
		assert.ErrorIs(t, p.Join(ctx, "a", make([]byte, 1025)), store.ErrTooLarge)
		for _, config := range []session.Config{{Identity: "a\x1b"}, {LeaseDuration: time.Millisecond}, {RenewDeadline: duration}} {
			assert.ErrorIs(t, errOf(session.Open(ctx, p.st, config)), store.ErrInvalid)
		}
		assert.Equal(t, before, p.link.Count(commits))
	})
}
