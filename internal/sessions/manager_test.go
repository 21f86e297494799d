package sessions_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/sessions"
	"github.com/appstate-dev/appstate/internal/state"
)

// sidecar returns a manager, and its store.
func sidecar(t *testing.T, st *store.Store) (*sessions.Manager, *store.Store) {
	peer := storetest.Peer(t, st)
	m, err := sessions.Start(engine.Of(peer).Engine, false, logr.Discard())
	require.NoError(t, err)
	t.Cleanup(func() { m.Close(context.Background()) })
	return m, peer
}

func create(t *testing.T, m *sessions.Manager, ttl time.Duration, consul locks.ConsulSession) string {
	created, err := m.Create(t.Context(), "client", ttl, consul)
	require.NoError(t, err)
	require.NotZero(t, created.Consul.Created)
	return created.ID
}

func stored(t *testing.T, st *store.Store) locks.Sessions {
	snapshot, err := engine.Of(st).Confirm(t.Context())
	require.NoError(t, err)
	return snapshot.Object().Sessions
}

func TestASessionWithATTLLivesAsItsClientRenewsItThroughAnyManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		m, _ := sidecar(t, st)
		id := create(t, m, time.Second, locks.ConsulSession{})
		for range 5 {
			m.Close(t.Context())
			m, _ = sidecar(t, st)
			time.Sleep(1900 * time.Millisecond)
			_, err := m.Renew(t.Context(), id)
			require.NoError(t, err)
		}
		time.Sleep(1999 * time.Millisecond)
		assert.NotNil(t, stored(t, st).Get(id))
		time.Sleep(10 * time.Millisecond)
		assert.Nil(t, stored(t, st).Get(id))
		_, err := m.Renew(t.Context(), id)
		assert.ErrorIs(t, err, locks.ErrSessionEnded)
	})
}

func TestASessionWithoutATTLEndsWithItsManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		stopping, _ := sidecar(t, st)
		crashing, link := sidecar(t, st)
		other, _ := sidecar(t, st)
		stopped, crashed := create(t, stopping, 0, locks.ConsulSession{}), create(t, crashing, 0, locks.ConsulSession{})
		time.Sleep(time.Minute)
		require.Len(t, stored(t, st).Open, 2)

		stopping.Close(t.Context())
		assert.Nil(t, stored(t, st).Get(stopped))
		storetest.Fail(t, link)
		time.Sleep(10 * time.Second)
		_, err := other.Renew(t.Context(), crashed)
		require.NoError(t, err)
		time.Sleep(6 * time.Second)
		assert.Empty(t, stored(t, st).Open, "a client's renewal does not prolong it")
	})
}

func TestEndingASessionReleasesOrDeletesItsKeysAndDelaysTheirNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		m, _ := sidecar(t, st)
		for key, deleteKeys := range map[string]bool{"released": false, "deleted": true} {
			id := create(t, m, time.Hour, locks.ConsulSession{DeleteKeys: deleteKeys, LockDelayMillis: 5000})
			require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, func(d *state.Draft) error {
				d.Set(key, "v", format.Attributes{Holder: id})
				return nil
			}))
			before := stored(t, st).Index
			require.NoError(t, m.Destroy(t.Context(), id))
			assert.Greater(t, stored(t, st).Index, before)
			_, err := st.Get(t.Context(), key)
			assert.Equal(t, deleteKeys, err != nil)

			time.Sleep(4900 * time.Millisecond)
			assert.True(t, m.Delayed(stored(t, st), key))
			assert.False(t, m.Delayed(stored(t, st), "other"))
			time.Sleep(200 * time.Millisecond)
			assert.Empty(t, stored(t, st).Delays)
		}
	})
}

func TestAManagerServesOnlyConsulsSessionsAndRefusesBadOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		m, _ := sidecar(t, st)
		s, err := session.Open(t.Context(), st, session.Config{})
		require.NoError(t, err)
		defer s.Close()
		for _, id := range []string{s.ID(), "", "../x"} {
			_, err = m.Renew(t.Context(), id)
			assert.ErrorIs(t, err, locks.ErrSessionEnded)
			assert.NoError(t, m.Destroy(t.Context(), id))
		}
		for _, ttl := range []time.Duration{-time.Second, time.Millisecond, 25 * time.Hour} {
			_, err = m.Create(t.Context(), "", ttl, locks.ConsulSession{})
			assert.ErrorIs(t, err, store.ErrInvalid)
		}
		_, err = m.Create(t.Context(), "", 0, locks.ConsulSession{Details: strings.Repeat("x", 1025)})
		assert.ErrorIs(t, err, store.ErrInvalid)
		assert.Len(t, stored(t, st).Open, 1)
	})
}

func TestAGoSessionEndsTheSessionsOfSidecarsThatAreGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		s, err := session.Open(t.Context(), st, session.Config{})
		require.NoError(t, err)
		defer s.Close()
		m, _ := sidecar(t, st)
		create(t, m, time.Second, locks.ConsulSession{})
		create(t, m, time.Second, locks.ConsulSession{})
		m.Close(t.Context())
		time.Sleep(3 * time.Second)
		assert.Len(t, stored(t, st).Open, 1)
	})
}
