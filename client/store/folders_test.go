package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

var kilobyte = strings.Repeat("x", 1000)

// fillFolders writes keys in folders in one transaction.
func fillFolders(ctx context.Context, st *store.Store, keys int, value string, opts ...store.PutOption) error {
	return st.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < keys && err == nil; i++ {
			err = tx.Put(job(i), []byte(value), opts...)
		}
		return err
	})
}

func (s *shop) foldersArePacked() bool { return s.packed().Packing.HasFolders() }

func TestFoldersPackThemselvesUnseenUnderWritersAndWatchers(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	first := s.open()
	require.NoError(t, engine.Of(first).Apply(patient(t), engine.Ordinary, func(d *state.Draft) error { d.KeepIndexes(); return nil }))
	for _, key := range []string{"a/still", "mode", ".appstate/x/y"} {
		put(t, first, key, "1", store.TTL(time.Hour))
	}
	describe := func() string {
		o := engine.Of(first).Snapshot().Object()
		created, modified := o.IndexesOf(o.Keys.Get("a/still"))
		return fmt.Sprint(get(t, first, "a/still"), created, modified)
	}
	before, seen := describe(), s.open().Snapshot()
	require.False(t, s.foldersArePacked())

	const writers, each = 4, 20
	var group errgroup.Group
	var versions sync.Map
	for w := range writers {
		st := s.open()
		group.Go(func() error {
			for i := range each {
				key := job(w*each + i)
				version, err := st.Put(patient(t), key, []byte(kilobyte))
				if versions.Store(key, version); err != nil {
					return err
				}
			}
			return nil
		})
	}
	events := map[string]int{}
	for changes, err := range first.Watch(patient(t), "") {
		require.NoError(t, err)
		for _, event := range changes.Events {
			events[event.Key]++
			require.Equal(t, 1, events[event.Key], event.Key)
		}
		if len(events) == writers*each+2 {
			break
		}
	}
	require.NoError(t, group.Wait())

	assert.True(t, s.foldersArePacked())
	assert.Equal(t, before, describe())
	assert.Len(t, first.Snapshot().Diff(seen, ""), writers*each)
	for key, version := range versions.Range {
		assert.Equal(t, version, get(t, first, key.(string)).Version)
	}
	s.patch(`{"data":{"mode":"2"}}`)
	assert.Equal(t, map[string]string{"mode": "2", ".appstate/x/y": "1"}, s.stored().Data)
	_, err := s.outside.Patch(t.Context(), "shop", types.MergePatchType, []byte(`{"data":{"new/key":"1"}}`), metav1.PatchOptions{})
	assert.ErrorContains(t, err, "kubectl appstate set")
	_, _, err = s.stored().Value("a/still")
	assert.ErrorIs(t, err, v1alpha1.ErrValueUnknown)

	_, err = first.DeletePrefix(patient(t), "jobs/")
	require.NoError(t, errors.Join(err, first.Compact(patient(t))))
	assert.True(t, s.foldersArePacked(), "they stay packed")
	s.patch(`{"spec":{"packed":[]}}`)
	require.NoError(t, first.Compact(patient(t)))
	assert.Equal(t, "1", s.stored().Data["a/still"])
	assert.Equal(t, before, describe())
}

func TestPackingFoldersIsNoDeletion(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st := s.open()
	require.NoError(t, engine.Of(st).Apply(patient(t), engine.Ordinary, func(d *state.Draft) error { d.KeepIndexes(); return nil }))
	before := engine.Of(st).Snapshot().Object().LastDeletion()
	for i := range 40 {
		put(t, st, job(i), kilobyte)
	}
	require.True(t, s.foldersArePacked())
	assert.Equal(t, before, engine.Of(st).Snapshot().Object().LastDeletion())
}

func TestAnEmptySpecTakesWhatPackedKeysHold(t *testing.T) {
	t.Parallel()
	st := storetest.New(t)
	assert.ErrorIs(t, errOf(st.Put(t.Context(), "a/b", make([]byte, v1alpha1.MaxPackedWriteBytes+1))), store.ErrTooLarge)
	assert.ErrorIs(t, fillFolders(t.Context(), st, 17, strings.Repeat("x", 1<<20)), store.ErrTooLarge)
	assert.False(t, engine.Of(st).Snapshot().Object().HasExtensions(), "a write that cannot fit packs nothing")
	require.NoError(t, st.Snapshot().DryRun(func(tx *store.Tx) error { return tx.Put("a/b", make([]byte, 3<<20)) }))
	require.NoError(t, fillFolders(t.Context(), st, 12000, ""))
	put(t, st, "a/b", strings.Repeat("x", 3<<20))
	assert.Len(t, all(t, st), 12001)
}

func TestFoldersStayInDataWhileSomeoneNeedsThemThere(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prepare func(*shop) *store.Store
		// refusal is for a write that does not fit. If it is empty, that write packs the keys.
		refusal string
	}{
		"an earlier release has written": {func(s *shop) *store.Store {
			put(s.t, s.open(), "mode", "1")
			s.patch(`{"ledger":{"sequence":2}}`)
			return s.open()
		}, ""},
		"another manager owns one": {func(s *shop) *store.Store {
			s.kubectl("", "patch", "appstate", "shop", "--field-manager", "cron", "--type", "merge", "-p", `{"data":{"a/b":"1"}}`)
			return s.open()
		}, `the field manager "cron" owns one`},
		"the writer may not create segments": {func(s *shop) *store.Store {
			return s.openWith(cluster(s.t).User(s.t, s.namespace, rbacv1.PolicyRule{
				APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, Verbs: []string{"*"},
			}))
		}, "cannot create resource"},
		"spec packs none": {func(s *shop) *store.Store {
			s.patch(`{"spec":{"packed":[]}}`)
			return s.open()
		}, "spec.packed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			st := c.prepare(s)
			require.NoError(t, fillFolders(patient(t), st, 100, kilobyte))
			require.ErrorIs(t, errOf(st.Put(patient(t), "plain", make([]byte, 1<<20+400_000))), store.ErrTooLarge)
			require.False(t, s.foldersArePacked())

			err := fillFolders(patient(t), st, 2000, kilobyte)
			if assert.Equal(t, c.refusal == "", s.foldersArePacked()); c.refusal == "" {
				assert.NoError(t, err)
			} else if assert.ErrorIs(t, err, store.ErrTooLarge) {
				assert.ErrorContains(t, err, c.refusal)
			}
		})
	}
}

func TestAProposerPacksFoldersForAWriteThatDoesNotFit(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.patch(`{"ledger":{"sequence":1,"commits":"","stamps":""}}`)
	s.patch(`{"metadata":{"annotations":{"appstate.dev/committer":"AAAAAAAA"}}}`)
	require.NoError(t, fillFolders(patient(t), s.open(), 2000, kilobyte))
	assert.True(t, s.foldersArePacked())
}

func TestAReadOfAnotherKeyWaitsForNoCommit(t *testing.T) {
	forEachKindOfKey(t, func(t *testing.T, st *store.Store, key string, set func(...store.PutOption)) {
		put(t, st, "other/key", "1")
		set(store.TTL(time.Minute))
		st.Close()
		full := &faults.Link{}
		heal := full.Always(puts, faults.Answer(http.StatusInternalServerError, 0))
		reader := peerThrough(t, st, full)
		time.Sleep(2 * time.Minute)

		start := time.Now()
		assert.Equal(t, "1", value(t, reader, "other/key"))
		entries, err := reader.List(t.Context(), "other/")
		assert.NoError(t, err)
		assert.Len(t, entries, 1)
		assert.Zero(t, time.Since(start))

		expired := async(func() error { return errOf(reader.Get(t.Context(), key)) })
		time.Sleep(time.Minute)
		assert.Empty(t, expired, "the key is reported gone only once it is")
		heal()
		assert.ErrorIs(t, <-expired, store.ErrNotFound)
	})
}

func TestATransactionRemovesTheExpiredKeysThatItMeets(t *testing.T) {
	t.Parallel()
	ignore := func(error) error { return nil }
	for name, meet := range map[string]func(context.Context, *store.Store) error{
		"get": func(ctx context.Context, st *store.Store) error {
			return st.Update(ctx, func(tx *store.Tx) error { return ignore(errOf(tx.Get(job(0)))) })
		},
		"list": func(ctx context.Context, st *store.Store) error {
			return st.Update(ctx, func(tx *store.Tx) error { return tx.Put("count", fmt.Append(nil, len(tx.List("jobs/")))) })
		},
		"delete": func(ctx context.Context, st *store.Store) error { return ignore(st.Delete(ctx, job(0))) },
	} {
		synctest.Test(t, func(t *testing.T) {
			creator := storetest.New(t)
			require.NoError(t, fillFolders(t.Context(), creator, 100, kilobyte, store.TTL(time.Minute)))
			creator.Close()
			time.Sleep(2 * time.Minute)
			st := peerThrough(t, creator, &faults.Link{})
			start := time.Now()
			require.NoError(t, meet(t.Context(), st))
			assert.False(t, isStored(st, job(0)), name)
			assert.Zero(t, time.Since(start), "%s did not wait for the background", name)
		})
	}
}

func TestAMassExpiryGoesInBatchesByOneStoreAndSparesRewrittenKeys(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const keys = 4*state.ExpiryBatch + 10
		creator, link := storetest.New(t), &faults.Link{}
		require.NoError(t, fillFolders(t.Context(), creator, keys, "old", store.TTL(time.Minute)))
		expiry := get(t, creator, job(0)).Expires
		creator.Close()
		link.Always(puts, faults.Slow(50*time.Millisecond))
		var stores []*store.Store
		for range 4 {
			stores = append(stores, peerThrough(t, creator, link))
		}
		counts := async(func() error {
			for last := keys; last > 10; {
				snapshot := engine.Of(stores[0]).Snapshot()
				if now := snapshot.Object().Keys.Count(); last-now > 2*state.ExpiryBatch {
					return fmt.Errorf("%d keys went at once", last-now)
				} else if last = now; last > 10 {
					<-snapshot.Outdated()
				}
			}
			return nil
		})

		want := map[string]string{}
		for i, offset := range []time.Duration{-time.Second, -100 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond, time.Second, time.Minute} {
			time.Sleep(time.Until(expiry.Add(offset)))
			key := job(i * 3000)
			put(t, stores[1], key, "new")
			want[key] = "new"
		}
		require.NoError(t, <-counts)
		assert.Less(t, link.Count(uploads), 15, "four batches, one more for each rewritten key that spoils one, and merges")
		assert.Equal(t, want, contents(all(t, stores[2])))
		require.NoError(t, stores[3].Compact(t.Context()))
		fresh := storetest.Peer(t, creator)
		assert.Equal(t, want, contents(all(t, fresh)))
		var file exportfile.File
		file.AddExtensions(engine.Of(fresh).Snapshot().Object())
		assert.Equal(t, want, file.Data)
	})
}

func TestOneShotWritersRemoveExpiredPackedKeysNearTheirOwn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		require.NoError(t, fillFolders(t.Context(), st, 100, kilobyte, store.TTL(time.Second)))
		st.Close()
		time.Sleep(time.Minute)
		oneShot := peerThrough(t, st, &faults.Link{}, store.OnlyKeys(job(50)+"a"))
		put(t, oneShot, job(50)+"a", "1")
		assert.Equal(t, 1, engine.Of(oneShot).Snapshot().Object().Keys.Count())
	})
}

func TestCallersThatMeetOneMassExpiryUploadItOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		creator, link := storetest.New(t), &faults.Link{}
		require.NoError(t, fillFolders(t.Context(), creator, 4000, "old", store.TTL(time.Minute)))
		creator.Close()
		time.Sleep(2 * time.Minute)
		link.Always(puts, faults.Slow(50*time.Millisecond))
		var stores []*store.Store
		for range 6 {
			stores = append(stores, peerThrough(t, creator, link))
		}
		var callers errgroup.Group
		for i := range 300 {
			callers.Go(func() error { return errOf(stores[i%len(stores)].List(t.Context(), "jobs/")) })
		}
		require.NoError(t, callers.Wait())
		assert.Equal(t, 1, link.Count(uploads))
	})
}

func TestAStoreThatHangsInAMassExpiryHoldsUpOthersBriefly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const batches = 3
		creator, stuck, link := storetest.New(t), &faults.Link{}, &faults.Link{}
		require.NoError(t, fillFolders(t.Context(), creator, batches*state.ExpiryBatch, "old", store.TTL(time.Minute)))
		creator.Close()
		time.Sleep(2 * time.Minute)
		hanging := stuck.Hold(uploads)
		peerThrough(t, creator, stuck)
		<-hanging.Caught

		link.Always(puts, faults.Slow(20*time.Millisecond))
		start := time.Now()
		var callers errgroup.Group
		for range 5 {
			st := peerThrough(t, creator, link)
			callers.Go(func() error {
				for {
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					_, err := st.List(ctx, "jobs/")
					if cancel(); !errors.Is(err, context.DeadlineExceeded) {
						return err
					}
				}
			})
		}
		require.NoError(t, callers.Wait())
		assert.LessOrEqual(t, link.Count(uploads), 2*batches, "one for each batch, and merges")
		assert.Less(t, time.Since(start), 10*time.Second, "the reservation stands for 30 s")
		assert.Zero(t, engine.Of(storetest.Peer(t, creator)).Snapshot().Object().Keys.Count())
	})
}

func TestEndlessUploadsOfOtherKeysDoNotStopAMassExpiry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, link := storetest.New(t), &faults.Link{}
		require.NoError(t, fillFolders(t.Context(), st, 4000, "old", store.TTL(10*time.Second)))
		link.Always(uploads, faults.Hang)
		other := peerThrough(t, st, link, store.OnlyKeys("large/value"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var writers errgroup.Group
		for ; ctx.Err() == nil && engine.Of(st).Snapshot().Object().Keys.Count() > 0; time.Sleep(2 * time.Second) {
			writers.Go(func() error { return errOf(other.Put(ctx, "large/value", noise(1, 40<<10))) })
		}
		require.NoError(t, ctx.Err(), "the keys are still stored")
		cancel()
		require.ErrorIs(t, writers.Wait(), context.Canceled)
	})
}

func TestAnotherKeysExpiryMovesNoIndexOfADefault(t *testing.T) {
	st := storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Defaults: map[string]string{"mode": "blue", "own": "blue"}}))
	require.NoError(t, engine.Of(st).Apply(t.Context(), engine.Ordinary, func(d *state.Draft) error { d.KeepIndexes(); return nil }))
	put(t, st, "own", "1", store.TTL(time.Hour))
	o := engine.Of(st).Snapshot().Object()
	d := o.Edit(state.TxInfo{})
	d.Hide(time.Now().Add(2*time.Hour), &state.Expired{})
	modified := func(o *state.Object, key string) uint64 { _, index := o.IndexesOf(o.Keys.Get(key)); return index }
	assert.Equal(t, modified(o, "mode"), modified(&d.Object, "mode"))
	assert.Greater(t, modified(&d.Object, "own"), modified(o, "own"))
}
