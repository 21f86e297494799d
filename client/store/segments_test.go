package store_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// freezer stops all requests of a client from its nth write on, until it is thawed.
type freezer struct {
	mu             sync.Mutex
	left           int
	frozen, thawed chan struct{}
}

// freezeAtWrite also moves the server's clock past the retention of segments, once later is set.
func freezeAtWrite(link *faults.Link, n int, later *atomic.Bool) *freezer {
	f := &freezer{left: n, frozen: make(chan struct{}), thawed: make(chan struct{})}
	link.Always(faults.Calls("", ""), func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		f.mu.Lock()
		if r.Method != http.MethodGet {
			if f.left--; f.left == 0 {
				close(f.frozen)
			}
		}
		frozen := f.left <= 0
		f.mu.Unlock()
		if frozen {
			select {
			case <-f.thawed:
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		}
		if later.Load() {
			return faults.DateAhead(faults.AfterRetention)(r, send)
		}
		return send()
	})
	return f
}

// giveUpOnUploads cancels all reservations, as any writer does once their deadlines have passed.
func giveUpOnUploads(t *testing.T, st *store.Store) {
	require.NoError(t, engine.Of(st).Apply(patient(t), engine.Ordinary, func(d *state.Draft) error {
		return d.EditManifest(func(p *lsm.Packed) error { p.Cancel(func(format.Reservation) bool { return true }); return nil })
	}))
}

func TestAWriterMayFreezeOrDieAtAnyStepOfItsWorkOnSegments(t *testing.T) {
	t.Parallel()
	large := noise(7, 800<<10)
	// These are the requests that write, in a large write of two segments, a flush, a merge
	// of the result, and the deletion of its inputs.
	const steps = 19
	for step := 1; step <= steps; step++ {
		for _, thaw := range []bool{true, false} {
			t.Run(fmt.Sprintf("step %d, thawed %v", step, thaw), func(t *testing.T) {
				t.Parallel()
				s := newPackedShop(t)
				other := s.open()
				fill(t, other, 40, 1000)
				put(t, other, "jobs/changed", "old")
				put(t, other, "jobs/deleted", "old")
				want := contents(all(t, other))

				st, link := s.openLinked()
				var later atomic.Bool
				f := freezeAtWrite(link, step, &later)
				ctx, kill := context.WithCancel(t.Context())
				defer kill()
				acknowledged := make(chan struct{})
				work := async(func() error {
					if _, err := st.Put(ctx, "jobs/large", large); err != nil {
						return err
					}
					close(acknowledged)
					if err := st.Compact(ctx); err != nil {
						return err
					}
					later.Store(true)
					return st.Compact(ctx)
				})
				select {
				case <-f.frozen:
				case err := <-work:
					require.Fail(t, "the work ended before this step", "%v", err)
				}

				put(t, other, "jobs/changed", "new")
				require.NoError(t, other.Delete(patient(t), "jobs/deleted"))
				want["jobs/changed"] = "new"
				delete(want, "jobs/deleted")
				giveUpOnUploads(t, other)
				require.NoError(t, other.Compact(patient(t)))
				if thaw {
					close(f.thawed)
					require.NoError(t, <-work)
				} else {
					kill()
					<-work
					st.Close()
				}
				select {
				case <-acknowledged:
					want["jobs/large"] = string(large)
				default:
				}
				assert.True(t, assert.ObjectsAreEqual(want, contents(all(t, s.open()))))
				eventually(t, s.hasNoGarbage)
			})
		}
	}
}

func TestAMissingOrAlteredSegmentIsAnErrorUntilItIsRestoredOrGivenUp(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	writer := s.open()
	fill(t, writer, 20, 100<<10)
	put(t, writer, "mode", "fast")
	want, segment := all(t, writer), s.segments()[1]
	writer.Close()
	openError := func() error { return errOf(store.Open(patient(t), cluster(t).Config, s.namespace, "shop")) }

	s.segmentRequest(http.MethodDelete, segment.Name, nil)
	require.ErrorIs(t, openError(), store.ErrCorrupt)
	require.ErrorContains(t, openError(), "is missing")
	s.createSegment(segment)
	assert.Equal(t, want, all(t, s.open(store.Only("jobs/", "mode"))))

	s.segmentRequest(http.MethodDelete, segment.Name, nil)
	segment.Data = base64.StdEncoding.EncodeToString([]byte("other"))
	s.createSegment(segment)
	require.ErrorIs(t, openError(), store.ErrCorrupt)
	require.ErrorContains(t, openError(), "has been altered")

	lost, err := engine.Of(s.open(store.OnlyKeys())).DropDamaged(patient(t))
	require.NoError(t, err)
	require.Len(t, lost, 1)
	want = slices.DeleteFunc(want, func(e store.Entry) bool { return lost[0].From <= e.Key && e.Key < lost[0].Until })
	assert.Equal(t, want, all(t, s.open()))
	assert.Equal(t, len(want)-1, s.packed().Totals.Keys)
	assert.Equal(t, 13, len(want)-1)
	assert.True(t, s.hasNoGarbage())
}

func TestACopyWithoutUIDsOrOwnersOpensWholeInEitherOrderAndIsAdopted(t *testing.T) {
	t.Parallel()
	source := newPackedShop(t)
	writer := source.open()
	fill(t, writer, 20, 50<<10)
	require.NoError(t, errOf(writer.Put(patient(t), "jobs/logged", []byte("1"), store.TTL(1<<50))))
	want, saved := all(t, writer), *source.stored()
	saved.ObjectMeta = metav1.ObjectMeta{}

	for _, appStateFirst := range []bool{false, true} {
		s := newShop(t)
		running := s.open()
		s.remove()
		if appStateFirst {
			s.create(saved)
			require.ErrorIs(t, errOf(running.Get(patient(t), job(0))), store.ErrCorrupt)
		}
		for _, segment := range source.segments() {
			s.createSegment(segment)
		}
		if !appStateFirst {
			s.create(saved)
		}
		eventually(t, func() bool { return len(running.Snapshot().List("")) == len(want) })
		assert.True(t, assert.ObjectsAreEqual(contents(want), contents(all(t, running))))
		assert.Equal(t, get(t, writer, "jobs/logged").Expires, get(t, running, "jobs/logged").Expires)

		put(t, running, "jobs/next", "1")
		for _, segment := range s.segments() {
			require.Len(t, segment.OwnerReferences, 1)
			assert.Equal(t, s.stored().UID, segment.OwnerReferences[0].UID)
		}
	}
}

func TestTheEndOfATermDoesNotWaitForASegment(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	writer := s.open()
	put(t, writer, "jobs/first", "1")
	s.patch(`{"leader":{"term":2,"holder":"a","nonce":"n"}}`)
	st, link := s.openLinked()
	fence := store.Fence{UID: st.Snapshot().UID(), Term: 2, Nonce: "n"}
	require.NoError(t, st.Snapshot().CheckFence(fence))

	heal := link.Always(fetches, faults.Hang)
	fill(t, writer, 1, 100<<10)
	s.patch(`{"leader":{"term":3,"holder":"b","nonce":"m"}}`)
	eventually(t, func() bool { return st.Snapshot().CheckFence(fence) != nil })
	assert.Equal(t, v1alpha1.Leader{Term: 2}, st.Snapshot().Leader(), "the next term comes only with its keys")
	heal()
	assert.Len(t, all(t, st), 2)
	assert.Equal(t, "b", st.Snapshot().Leader().Holder)
}

func TestSegmentsThatCouldNotBeDeletedAreLeftToTheNextWriter(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	st, link := s.openLinked()
	fill(t, st, 1, 100<<10)
	fill(t, st, 1, 101<<10)
	require.NoError(t, st.Compact(patient(t)))
	link.Always(segmentDrops, faults.Answer(http.StatusBadRequest, 0))
	link.Always(reads, faults.DateAhead(faults.AfterRetention))
	require.Error(t, st.Compact(patient(t)))
	st.Close()
	require.GreaterOrEqual(t, len(s.segments()), 3)

	// A write of plain keys gives the upkeep only a moment, and the rest follows in the background.
	next := s.openLater(store.OnlyKeys("plain"))
	eventually(t, func() bool {
		put(t, next, "plain", "1")
		return len(s.packed().Retired) == 0
	})
	assert.Len(t, s.segments(), 1)
}
