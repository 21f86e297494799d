package session_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/presence"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func heartbeatWrites(r *http.Request) bool {
	return faults.Calls("", "appstateheartbeats")(r) && r.Method != http.MethodGet
}

// crashed leaves a session that holds a lock, is a member and has a key. Its process stays present, as a frozen one does.
func (s *shop) crashed(config session.Config) *process {
	p := s.start(config)
	p.lock("job")
	require.NoError(s.t, p.Join(s.t.Context(), "workers", nil))
	require.NoError(s.t, errOf(p.st.Put(s.t.Context(), "online", nil, store.Ephemeral(p.ID()))))
	p.cutOff()
	p.st.Close()
	return p
}

// blind replaces the test's own store by one that ends no session.
func (s *shop) blind() {
	link := &faults.Link{}
	link.Always(heartbeatWrites, faults.Answer(http.StatusForbidden, 0))
	st, err := store.Open(s.t.Context(), link.Config(s.config), s.Namespace(), s.Name())
	require.NoError(s.t, err)
	s.t.Cleanup(st.Close)
	s.Close()
	s.Store = st
}

func (s *shop) awaitNoSession() {
	eventually(s.t, func() bool { return len(engine.Of(s.Store).Snapshot().Object().Sessions.Open) == 0 })
}

func TestAStoreWithoutASessionEndsTheLastOnesWithinTwoLeases(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		others := []*process{s.start(session.Config{}), s.start(session.Config{})}
		time.Sleep(time.Minute)
		last := s.crashed(session.Config{})
		for _, p := range others {
			p.cutOff()
		}
		start := time.Now()
		s.awaitNoSession()
		assert.WithinRange(t, time.Now(), last.Expiry(), start.Add(2*duration))
		assert.ErrorIs(t, errOf(s.Get(t.Context(), "online")), store.ErrNotFound)
		assert.Zero(t, s.countHeartbeats())
	})
}

func TestStoresBesideSessionsReadOneHeartbeatAndShareTheWorkOfEndingThem(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		const n = 100
		var holders, stores []*process
		for range n {
			holders = append(holders, s.start(session.Config{}))
		}
		for range 20 {
			stores = append(stores, s.connect())
		}
		time.Sleep(time.Minute)
		for _, p := range stores {
			assert.LessOrEqual(t, p.link.Count(faults.Calls("", "appstateheartbeats")), 25)
			assert.Equal(t, 1, p.link.OpenWatches())
		}
		for _, p := range holders {
			p.cutOff()
		}
		s.awaitNoSession()
		var deletions int
		for _, p := range stores {
			deletions += p.link.Count(heartbeatWrites)
		}
		assert.Less(t, deletions, n*len(stores))
	})
}

func TestMembersLeavesOutTheDeadThatNoOneMayEnd(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		s.blind()
		p, sizes := s.crashed(session.Config{}), []int{}
		for members, err := range session.Members(t.Context(), s.Store, "workers") {
			require.NoError(t, err)
			if sizes = append(sizes, len(members)); len(members) == 0 {
				break
			}
		}
		assert.Equal(t, []int{1, 0}, sizes)
		assert.WithinRange(t, time.Now(), p.Expiry(), p.Expiry().Add(duration))
		time.Sleep(2 * time.Second)
		for members := range session.Members(t.Context(), s.Store, "workers") {
			assert.Empty(t, members, "a later reader need not wait")
			break
		}
		assert.Len(t, s.state().Open, 1)
	})
}

func TestANewcomerWaitsOutNoOneWhoIsAMinutePastTheLease(t *testing.T) {
	for name, c := range map[string]struct {
		silence time.Duration
		spoil   func(*shop, *process, *faults.Link)
		waits   bool
	}{
		"a minute past":  {silence: duration + 62*time.Second},
		"less than that": {silence: duration + 55*time.Second, waits: true},
		"a proxy's clock is ahead": {silence: time.Second, waits: true, spoil: func(_ *shop, _ *process, l *faults.Link) {
			l.Always(faults.Calls("", ""), faults.DateAhead(time.Hour))
		}},
		"the last renewal left no stamp": {silence: time.Hour, waits: true, spoil: func(s *shop, dead *process, _ *faults.Link) {
			require.NoError(s.t, errOf(s.heartbeats().Named(format.HeartbeatName(s.Name(), dead.ID())).Patch(s.t.Context(), types.MergePatchType, format.RenewalPatch(false))))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *shop) {
				s.blind()
				dead, link := s.crashed(session.Config{}), &faults.Link{}
				if c.spoil != nil {
					c.spoil(s, dead, link)
				}
				time.Sleep(c.silence)
				s.config = link.Config(s.config)
				start := time.Now()
				s.start(session.Config{}).lock("job")
				if c.waits {
					assert.GreaterOrEqual(t, time.Since(start), duration)
				} else {
					assert.Less(t, time.Since(start), time.Second)
				}
			})
		})
	}
}

func TestTheRealServerStampsWhatNewcomersGoBy(t *testing.T) {
	s := newShop(t)
	s.blind()
	dead := s.crashed(brief)
	heartbeat := s.heartbeats().Named(format.HeartbeatName(s.Name(), dead.ID()))
	require.Eventually(t, func() bool {
		reply, err := heartbeat.Get(t.Context())
		return err == nil && format.DecodeHeartbeat(s.Name(), reply.Body).Written.LongPast(brief.LeaseDuration, reply.Date)
	}, 2*testenv.Patience, time.Second)

	// The newcomer's store cannot have timed anything, since it sees no second look.
	p := s.start(lasting)
	p.link.Always(faults.Calls(http.MethodGet, "appstateheartbeats"), faults.Hang)
	eventually(t, func() bool { return s.state().Get(dead.ID()) == nil })
	assert.Positive(t, p.link.Count(func(r *http.Request) bool { return r.URL.Query().Has("dryRun") }))
}

func TestAFullTableOfDeadSessionsBlocksNoOne(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		s.blind()
		require.NoError(t, engine.Of(s.Store).Apply(t.Context(), engine.Ordinary, func(d *state.Draft) (err error) {
			for i := 0; i < locks.MaxSessions && err == nil; i++ {
				err = d.EditSessions(locks.Open(locks.Session{ID: fmt.Sprintf("%08d-0000-0000-0000-000000000000", i), Millis: duration.Milliseconds()}, 0))
			}
			return err
		}))
		start := time.Now()
		s.start(session.Config{}).lock("job")
		assert.WithinRange(t, time.Now(), start.Add(duration), start.Add(2*duration))
	})
}

func TestOnlyAHolderThatHasLeftThisPodIsSucceededAtOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has abstract sockets")
	}
	for name, c := range map[string]struct {
		identity         string
		frozen, unproven bool
		atOnce           bool
	}{
		"it has gone":             {identity: "pod", atOnce: true},
		"it is frozen":            {identity: "pod", frozen: true},
		"it had another identity": {identity: "other"},
		"its work may outlive it": {identity: "pod", unproven: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *shop) {
				p, ctx := s.connect(), t.Context()
				if c.unproven {
					ctx = presence.Unproven(ctx)
				}
				var err error
				p.Session, err = session.Open(ctx, p.st, session.Config{Identity: c.identity})
				require.NoError(t, err)
				defer p.Close()
				p.lock("job")
				p.cutOff()
				if p.st.Close(); !c.frozen {
					p.Close()
				}
				s.start(session.Config{Identity: "pod"}).lock("job")
				assert.Equal(t, c.atOnce, time.Now().Before(p.Expiry()))
			})
		})
	}
}

func TestAWitnessWithoutAStampHidesNoOneWhoIsLongDead(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		s.blind()
		witness := s.start(session.Config{LeaseDuration: duration - time.Second})
		s.crashed(session.Config{})
		witness.cutOff()
		witness.st.Close()
		require.NoError(t, errOf(s.heartbeats().Named(format.HeartbeatName(s.Name(), witness.ID())).Patch(t.Context(), types.MergePatchType, format.RenewalPatch(false))))
		time.Sleep(time.Hour)
		start := time.Now()
		s.start(session.Config{}).lock("job")
		assert.Less(t, time.Since(start), time.Second)
	})
}

func TestAServerWhoseClockIsAheadHidesNoLiveMember(t *testing.T) {
	simulate(t, func(t *testing.T, s *shop) {
		for range 3 {
			require.NoError(t, s.start(session.Config{}).Join(t.Context(), "workers", nil))
		}
		reader := s.connect()
		reader.link.Always(faults.Calls("", ""), faults.DateAhead(40*time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var sizes []int
		for members, err := range session.Members(ctx, reader.st, "workers") {
			if err == nil {
				sizes = append(sizes, len(members))
			}
		}
		assert.Equal(t, []int{3}, sizes)
	})
}
