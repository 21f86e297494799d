package store_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func (s *shop) segmentsLabelled(selector string) []v1alpha1.AppStateSegment {
	s.t.Helper()
	text, err := cluster(s.t).AppStates.RESTClient().Get().Namespace(s.namespace).Resource("appstatesegments").Param("labelSelector", selector).DoRaw(s.t.Context())
	require.NoError(s.t, err)
	var list v1alpha1.AppStateSegmentList
	require.NoError(s.t, json.Unmarshal(text, &list))
	return list.Items
}

func TestACopyByLabelOfABusyAppStateOpensWholeThoughItsSegmentsAreReadLater(t *testing.T) {
	t.Parallel()
	source := newPackedShop(t)
	source.patch(`{"metadata":{"labels":{"app":"shop"}}}`)
	writer := source.open()
	fill(t, writer, 20, 50<<10)
	ctx, stop := context.WithCancel(t.Context())
	busy := async(func() (err error) {
		for i := 0; ctx.Err() == nil && err == nil; i++ {
			_, err = writer.Put(patient(t), fmt.Sprint("jobs/busy/", i%100), noise(uint64(i), 1000))
		}
		return err
	})
	eventually(t, func() bool { return len(source.packed().Runs) > 1 })

	saved := *source.stored()
	saved.ObjectMeta = metav1.ObjectMeta{Labels: saved.Labels, Annotations: saved.Annotations}
	// Ten seconds on, every segment that the copy lists has been merged away.
	link := &faults.Link{}
	link.Always(faults.Calls("", ""), faults.DateAhead(10*time.Second))
	other := source.openWith(link.Config(cluster(t).Config))
	require.NoError(t, other.Compact(patient(t)))
	segments := source.segmentsLabelled("app=shop")
	stop()
	require.NoError(t, <-busy)

	s := noShop(t)
	for _, segment := range segments {
		assert.Equal(t, "Prune=false,Delete=false", segment.Annotations["argocd.argoproj.io/sync-options"])
		s.createSegment(segment)
	}
	s.create(saved)
	copied := contents(all(t, s.open()))
	assert.Len(t, copied, s.packed().Totals.Keys)
	for i := range 20 {
		assert.True(t, copied[job(i)] == string(noise(uint64(i), 50<<10)), job(i))
	}
}

func TestSegmentsFollowLaterLabels(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	writer := s.open()
	fill(t, writer, 20, 50<<10)
	writer.Close()
	count := len(s.segments())
	require.Greater(t, count, 1)

	s.patch(`{"metadata":{"labels":{"app":"shop","tier":"a"}}}`)
	oneShot := s.open(store.OnlyKeys("plain"))
	put(t, oneShot, "plain", "1")
	oneShot.Close()
	assert.Len(t, s.segmentsLabelled("app=shop,tier=a,appstate.dev/owner=shop"), count, "one write is enough")

	s.open()
	s.patch(`{"metadata":{"labels":{"app":"till","tier":null}}}`)
	eventually(t, func() bool { return len(s.segmentsLabelled("app=till,!tier")) == count })
	s.patch(`{"metadata":{"labels":null}}`)
	eventually(t, func() bool {
		return len(s.segmentsLabelled("!app")) == count && s.stored().Annotations["appstate.dev/labelled"] == ""
	})
}

func TestLabelsCostNoRequestOnceTheSegmentsHaveThem(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	s.patch(`{"metadata":{"labels":{"app":"shop"}}}`)
	st, link := s.openLinked()
	link.Always(faults.Calls(http.MethodPatch, "appstatesegments"), func(*http.Request, func() (*http.Response, error)) (*http.Response, error) {
		t.Error("a segment was patched")
		return nil, faults.ErrCut
	})
	fill(t, st, 2, 50<<10)
	put(t, st, "jobs/logged", "1")
	require.NoError(t, st.Compact(patient(t)))
	assert.Len(t, s.segmentsLabelled("app=shop"), len(s.segments()))
}

// retiringStore returns a store in memory, a function that retires two runs, and one that counts deletions.
func retiringStore(t *testing.T) (st *store.Store, retire func(), deletions func() int) {
	link := &faults.Link{}
	config := link.Config(storetest.Config(storetest.WithSpec(v1alpha1.AppStateSpec{Packed: []string{"jobs/"}, WriteBudget: &resource.Quantity{}})))
	st, err := store.Open(t.Context(), config, "default", "test")
	require.NoError(t, err)
	t.Cleanup(st.Close)
	put(t, st, "plain", "makes the store delete what is due")
	round := 0
	retire = func() {
		// A store that has written once starts no merge in the background, which Compact would cancel.
		oneShot, err := store.Open(t.Context(), config, "default", "test")
		require.NoError(t, err)
		defer oneShot.Close()
		round++
		put(t, oneShot, "jobs/1", fmt.Sprint(round))
		require.NoError(t, oneShot.Compact(t.Context()))
		synctest.Wait()
	}
	retire()
	return st, retire, func() int { return link.Count(segmentDrops) }
}

func TestARetiredSegmentIsKeptForAMinuteAndThenDeleted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, retire, deletions := retiringStore(t)
		retire()
		time.Sleep(45 * time.Second)
		retire()
		time.Sleep(15 * time.Second)
		assert.Zero(t, deletions())
		time.Sleep(44 * time.Second)
		assert.Equal(t, 2, deletions())
		time.Sleep(time.Minute)
		assert.Equal(t, 4, deletions())
	})
}

func TestALargeWriteOrAnExpiryLeavesRetiredSegmentsTheirMinute(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, retire, deletions := retiringStore(t)
		retire()
		time.Sleep(50 * time.Second)
		retire()
		require.NoError(t, errOf(st.Put(t.Context(), "jobs/large", noise(1, 50<<10))))
		// The commit of this expiry also forgets the two runs whose minute is over.
		require.NoError(t, errOf(st.Put(t.Context(), "short", nil, store.TTL(55*time.Second))))
		time.Sleep(59 * time.Second)
		require.NoError(t, errOf(st.Put(t.Context(), "jobs/2", nil)))
		synctest.Wait()
		assert.Equal(t, 2, deletions())
	})
}

func TestNearTheManifestsBoundTheOldestRetiredSegmentsGoEarly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, retire, deletions := retiringStore(t)
		retired := func() []format.RunSegments { return engine.Of(st).Snapshot().Object().Keys.Packed.Retired }
		for range 90 {
			retire()
		}
		before := retired()
		require.Zero(t, deletions())
		for range 60 {
			retire()
		}
		assert.Len(t, retired(), 192)
		assert.Subset(t, retired(), before[len(before)-72:])
	})
}
