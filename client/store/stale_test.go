package store_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestAStaleCacheDecidesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, _ := s.openBlind()
	other, ctx := s.open(), patient(t)
	unseen := func(key string) store.Version {
		version := put(t, other, key, "theirs")
		require.ErrorIs(t, errOf(st.Snapshot().Get(key)), store.ErrNotFound)
		return version
	}

	unseen("read")
	assert.Equal(t, "theirs", value(t, st, "read"))
	unseen("create")
	assert.ErrorIs(t, errOf(st.Put(ctx, "create", nil, store.IfAbsent())), store.ErrExists)
	put(t, st, "swap", "mine", store.IfVersion(unseen("swap")))
	unseen("delete")
	assert.NoError(t, st.Delete(ctx, "delete"))
	unseen("abort")
	assert.NoError(t, st.Update(ctx, func(tx *store.Tx) error { return errOf(tx.Get("abort")) }))

	unseen("readonly")
	var seen []store.Entry
	require.NoError(t, st.Update(ctx, func(tx *store.Tx) error { seen = tx.List("readonly"); return nil }))
	assert.Len(t, seen, 1)

	s.patch(`{"spec":{"types":[{"key":"typed","type":"Integer"}]}}`)
	assert.ErrorIs(t, errOf(st.Put(ctx, "typed", []byte("x"))), store.ErrInvalid)
	s.patch(`{"spec":{"types":null}}`)
	put(t, st, "typed", "x")
}

func TestAnUncommittedWriteIsInvisible(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openLinked()
	held := link.Hold(puts)
	result := async(func() error { return errOf(st.Put(patient(t), "k", []byte("mine"), store.IfAbsent())) })
	<-held.Caught
	assert.Empty(t, st.Snapshot().List(""))
	assert.ErrorIs(t, errOf(st.Get(t.Context(), "k")), store.ErrNotFound)

	s.patch(`{"data":{"k":"theirs"}}`)
	require.NoError(t, errOf(held.Deliver()))
	assert.ErrorIs(t, <-result, store.ErrExists)
	assert.Equal(t, "theirs", value(t, st, "k"))
}

func TestWatchersConvergeAfterTheWatchFails(t *testing.T) {
	t.Parallel()
	for name, resync := range map[string]time.Duration{"expires": time.Hour, "hangs": 200 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := noShop(t)
			s.create(v1alpha1.AppState{Data: map[string]string{"changed": "1", "deleted": "1"}})
			st, link := s.openLinked(store.WithResync(resync))
			next, view := watching(t, st, ""), map[string]string{}
			follow := func(want map[string]string) {
				for !maps.Equal(view, want) {
					for _, event := range next().Events {
						assert.Equal(t, view[event.Key], string(event.Old.Value))
						view[event.Key] = string(event.New.Value)
						if event.Type == store.Deleted {
							delete(view, event.Key)
						}
					}
				}
			}
			follow(map[string]string{"changed": "1", "deleted": "1"})

			link.StallWatches()
			s.patch(`{"data":{"changed":"2","deleted":null}}`)
			if name == "expires" {
				link.ExpireWatches()
			}
			follow(map[string]string{"changed": "2"})
			eventually(t, func() bool { return link.Count(faults.Watches) >= 2 })
			s.patch(`{"data":{"changed":null}}`)
			follow(map[string]string{})
		})
	}
}

func TestStalenessGrowsOnlyWhileTheServerIsSilent(t *testing.T) {
	t.Parallel()
	st, link := newShop(t).openLinked(store.WithResync(50 * time.Millisecond))
	heal := link.Always(faults.Any, faults.LoseRequest)
	eventually(t, func() bool { return st.Staleness() > time.Second })
	heal()
	eventually(t, func() bool { return st.Staleness() < time.Second })
}

func TestASlowConsumerBlocksNoOneAndCostsBoundedMemory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ writes, size int }{{400, 1}, {30, 400_000}} {
		st := storetest.New(t)
		next := watching(t, st, "")
		next()
		for n := 1; n <= c.writes; n++ {
			require.NoError(t, st.Update(t.Context(), func(tx *store.Tx) error {
				return errors.Join(errOf(tx.Increment("a", 1)), tx.Put("b", fmt.Append(nil, n, " ", strings.Repeat("x", c.size))))
			}))
		}
		snapshots, bytes := st.Backlog()
		assert.LessOrEqual(t, snapshots, 256)
		assert.Less(t, bytes, 9<<20)

		for last := ""; last != fmt.Sprint(c.writes); {
			events := next().Events
			require.Len(t, events, 2)
			assert.Equal(t, last, string(events[0].Old.Value))
			last = string(events[0].New.Value)
			assert.True(t, strings.HasPrefix(string(events[1].New.Value), last+" "))
		}
	}
}

func TestARecreatedAppStateSharesNothingWithTheOld(t *testing.T) {
	t.Parallel()
	for _, watch := range []string{"working", "stalled"} {
		t.Run(watch, func(t *testing.T) {
			t.Parallel()
			s, ctx := newShop(t), patient(t)
			s.patch(`{"leader":{"term":1,"holder":"a","nonce":"x"}}`)
			st, link := s.openLinked(store.CreateIfMissing())
			version := put(t, st, "same", "v")
			backup := s.stored()
			put(t, st, "old", "v")
			fenced := st.Fenced(store.Fence{UID: backup.UID, Term: 1, Nonce: "x"})
			next := watching(t, st, "")
			next()
			if watch == "stalled" {
				link.StallWatches()
			}

			s.remove()
			backup.ResourceVersion = ""
			s.create(*backup)
			put(t, st, "new", "v")
			assert.ErrorIs(t, errOf(st.Put(ctx, "same", nil, store.IfVersion(version))), store.ErrVersionMismatch)
			assert.ErrorIs(t, errOf(fenced.Put(ctx, "fenced", nil)), store.ErrNotLeader)
			assert.Equal(t, map[string]string{"same": "v", "new": "v"}, s.stored().Data)
			changes := next()
			assert.True(t, changes.Replaced)
			assert.Contains(t, describe(changes), "Deleted old v>")

			s.remove()
			assert.ErrorIs(t, errOf(st.Put(ctx, "k", nil)), store.ErrNoAppState)
			assert.ErrorIs(t, errOf(st.Get(ctx, "same")), store.ErrNoAppState)
			assert.Empty(t, st.Snapshot().List(""))
			s.create(v1alpha1.AppState{Data: map[string]string{"third": "v"}})
			eventually(t, func() bool { return maps.Equal(contents(st.Snapshot().List("")), map[string]string{"third": "v"}) })
		})
	}
}

func TestWatchWorksOnceTheRightIsGranted(t *testing.T) {
	t.Parallel()
	s, link := newShop(t), &faults.Link{}
	grant := link.Always(faults.Watches, faults.Answer(http.StatusForbidden, 0))
	st := s.openWith(link.Config(cluster(t).Config))
	var err error
	for _, err = range st.Watch(patient(t), "") { //nolint:revive // only the end matters
	}
	require.True(t, apierrors.IsForbidden(err), "got %v", err)

	grant()
	eventually(t, func() bool { return link.OpenWatches() == 1 })
	s.patch(`{"data":{"k":"1"}}`)
	eventually(t, func() bool { return len(st.Snapshot().List("k")) == 1 })
	next := watching(t, st, "")
	next()
	s.patch(`{"data":{"k":"2"}}`)
	assert.Equal(t, []string{"Updated k 1>2"}, describe(next()))
	s.patch(`{"data":{"k":"3"}}`)
	assert.Equal(t, []string{"Updated k 2>3"}, describe(next()))
}

func TestDefaultsCountTowardsASlowConsumersBacklog(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st := s.open()
	watching(t, st, "")()
	for n := range 30 {
		s.patch(fmt.Sprintf(`{"spec":{"defaults":{"large":"%d%s"}}}`, n, strings.Repeat("x", 500_000)))
		require.NoError(t, errOf(st.Refresh(t.Context())))
	}
	snapshots, _ := st.Backlog()
	assert.Less(t, snapshots*500_000, 9<<20)
}
