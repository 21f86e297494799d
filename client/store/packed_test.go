package store_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

var (
	uploads      = faults.Calls(http.MethodPost, "appstatesegments")
	fetches      = faults.Calls(http.MethodGet, "appstatesegments")
	segmentDrops = faults.Calls(http.MethodDelete, "appstatesegments")
)

// newPackedShop packs the keys under "jobs/", and has no write budget.
func newPackedShop(t *testing.T) *shop {
	s := noShop(t)
	s.create(v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Packed: []string{"jobs/"}, WriteBudget: &resource.Quantity{}}})
	return s
}

func (s *shop) packed() *lsm.Packed {
	s.t.Helper()
	packed, err := lsm.Decode(s.stored().Extensions)
	require.NoError(s.t, err)
	return packed
}

// segmentRequest makes a request about one segment, or about all if name is empty.
func (s *shop) segmentRequest(method, name string, body []byte) []byte {
	s.t.Helper()
	request := cluster(s.t).AppStates.RESTClient().Verb(method).Namespace(s.namespace).Resource("appstatesegments")
	if name != "" {
		request = request.Name(name)
	}
	if body != nil {
		request = request.SetHeader("Content-Type", "application/json").Body(body)
	}
	reply, err := request.DoRaw(s.t.Context())
	require.NoError(s.t, err)
	return reply
}

func (s *shop) segments() []v1alpha1.AppStateSegment {
	s.t.Helper()
	var list v1alpha1.AppStateSegmentList
	require.NoError(s.t, json.Unmarshal(s.segmentRequest(http.MethodGet, "", nil), &list))
	return list.Items
}

// createSegment stores a copy without a UID or an owner, as a restore does.
func (s *shop) createSegment(segment v1alpha1.AppStateSegment) {
	s.t.Helper()
	segment.ObjectMeta = metav1.ObjectMeta{Name: segment.Name, Labels: segment.Labels}
	body, err := json.Marshal(segment)
	require.NoError(s.t, err)
	s.segmentRequest(http.MethodPost, "", body)
}

// hasNoGarbage reports whether the listed segments exist, and beside them only those that are
// kept for backups.
func (s *shop) hasNoGarbage() bool {
	text, err := json.Marshal(s.stored())
	require.NoError(s.t, err)
	o, err := state.Decode(string(text))
	require.NoError(s.t, err)
	existing, garbage := map[string]bool{}, o.Garbage(time.Now())
	for _, segment := range s.segments() {
		id, _ := format.RunOfSegment("shop", segment.Name)
		isRun := func(names format.RunSegments) bool { return names.ID == id }
		if !slices.ContainsFunc(o.Keys.Packed.Retired, isRun) || slices.ContainsFunc(garbage, isRun) {
			existing[segment.Name] = true
		}
	}
	listed := map[string]bool{}
	for _, run := range o.Keys.Packed.Runs {
		for i := range run.Segments() {
			listed["shop."+run.ID.Suffix(i)] = true
		}
	}
	return maps.Equal(listed, existing)
}

// openLater returns a store for which the retention of today's retired segments is over.
func (s *shop) openLater(opts ...store.Option) *store.Store {
	link := &faults.Link{}
	link.Always(faults.Calls("", ""), faults.DateAhead(faults.AfterRetention))
	return s.openWith(link.Config(cluster(s.t).Config), opts...)
}

// awaitNoSegments waits until no run is listed, and requires that a later write deletes what is retained.
func (s *shop) awaitNoSegments() {
	eventually(s.t, func() bool { return len(s.packed().Runs)+len(s.packed().Reserved) == 0 })
	put(s.t, s.openLater(), "later", "")
	eventually(s.t, func() bool { return len(s.segments()) == 0 })
}

func job(i int) string { return fmt.Sprintf("jobs/%05d", i) }

// fill writes n packed keys in one transaction.
func fill(t *testing.T, st *store.Store, n, size int) {
	t.Helper()
	require.NoError(t, st.Update(patient(t), func(tx *store.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = tx.Put(job(i), noise(uint64(i), size))
		}
		return err
	}))
}

func all(t *testing.T, st *store.Store) []store.Entry {
	t.Helper()
	entries, err := st.List(patient(t), "")
	require.NoError(t, err)
	return entries
}

func TestOneTransactionCoversPlainAndPackedKeys(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	st := s.open()
	incrementBoth := func(tx *store.Tx) error {
		return errors.Join(errOf(tx.Increment("count", 1)), errOf(tx.Increment("jobs/count", 1)))
	}
	require.NoError(t, st.Update(patient(t), incrementBoth))
	require.ErrorIs(t, st.Update(patient(t), func(tx *store.Tx) error { return errors.Join(incrementBoth(tx), assert.AnError) }), assert.AnError)

	assert.Equal(t, map[string]string{"count": "1", "jobs/count": "1"}, contents(all(t, s.open())))
	assert.Equal(t, map[string]string{"count": "1"}, s.stored().Data)
}

func TestPackingAndUnpackingUnderWritersChangeNoVersionAndWakeNoWatcher(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.patch(`{"spec":{"writeBudget":0,"packed":[]},"binaryData":{"jobs/text":"dGV4dA=="}}`)
	st, other, watcher := s.open(), s.open(), s.open()
	fill(t, st, 300, 200)
	before := all(t, st)

	var woken atomic.Int32
	go func() {
		for changes := range watcher.Watch(t.Context(), "jobs/0") {
			woken.Add(int32(len(changes.Events)))
		}
	}()
	eventually(t, func() bool { return woken.Load() == 300 })
	ctx, stop := context.WithCancel(t.Context())
	var counted int64
	counter := async(func() (err error) {
		for ctx.Err() == nil && err == nil {
			counted, err = other.Increment(patient(t), "jobs/count", 1)
		}
		return err
	})

	for _, wish := range []string{`["jobs/"]`, `["jobs/001"]`, `[""]`, `[]`, `["jobs/"]`, `[]`} {
		s.patch(`{"spec":{"packed":` + wish + `}}`)
		require.NoError(t, st.Compact(patient(t)))
		stored := s.stored()
		assert.ElementsMatch(t, stored.Spec.Packed, stored.Extensions.Packed)
		assert.Nil(t, stored.Leader, "packing invents no term")
	}
	stop()
	require.NoError(t, <-counter)
	assert.Equal(t, fmt.Sprint(counted), s.stored().Data["jobs/count"])
	require.NoError(t, st.Delete(patient(t), "jobs/count"))
	assert.Equal(t, before, all(t, s.open()))
	s.awaitNoSegments()

	put(t, st, job(0), "last")
	eventually(t, func() bool { return woken.Load() > 300 })
	assert.EqualValues(t, 301, woken.Load())
}

func TestAFullAppStateTakesTheNextWriteOnceItsKeysArePacked(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.patch(`{"spec":{"packed":[]}}`)
	st := s.open()
	put(t, st, "jobs/a", strings.Repeat("a", 1<<20))
	_, err := st.Put(patient(t), "jobs/b", []byte(strings.Repeat("b", 1<<20)))
	require.ErrorIs(t, err, store.ErrTooLarge)
	require.ErrorContains(t, err, "spec.packed")

	s.patch(`{"spec":{"packed":["jobs/"]}}`)
	put(t, st, "jobs/b", strings.Repeat("b", 1<<20))

	s.patch(`{"spec":{"packed":[]}}`)
	require.ErrorIs(t, st.Compact(patient(t)), store.ErrTooLarge)
	put(t, st, "jobs/c", "still packed")
	assert.Len(t, all(t, s.open()), 3)
	assert.Empty(t, s.stored().Data)
}

func TestAWriterThatMayNotCreateSegmentsGoesOnWithPlainKeys(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	st := s.openWith(cluster(t).User(t, s.namespace, rbacv1.PolicyRule{
		APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, Verbs: []string{"get", "list", "watch", "update", "patch"},
	}))
	put(t, st, "jobs/a", "1")
	assert.Equal(t, map[string]string{"jobs/a": "1"}, s.stored().Data)
	assert.Nil(t, s.stored().Extensions)
}

func TestTheServerKeepsOtherWritersOffPackedKeys(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	s.patch(`{"spec":{"packed":["jobs/",".app"]}}`)
	put(t, s.open(), "jobs/a", "1")
	next := s.stored().Ledger.Sequence + 1
	for patch, refusal := range map[string]string{
		`{"data":{"jobs/b":"1"}}`:                               "must not be in data",
		`{"binaryData":{"jobs/b":"MQ=="}}`:                      "must not be in binaryData",
		`{"spec":{"packed":[".appstate/ha"]}}`:                  "cannot be packed",
		`{"extensions":null}`:                                   "must not be removed",
		`{"extensions":{"journal":null}}`:                       "only a commit of the library",
		fmt.Sprintf(`{"ledger":{"sequence":%d}}`, next):         "upgrade it",
		`{"extensions":{"sequence":0},"ledger":{"sequence":0}}`: "must not fall",
		fmt.Sprintf(`{"ledger":{"sequence":%d},"extensions":{"sequence":%[1]d,"packed":["other/"]}}`, next): "only a prefix in spec.packed",
	} {
		_, err := s.outside.Patch(t.Context(), "shop", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		assert.ErrorContains(t, err, refusal, patch)
	}
	s.patch(`{"data":{"mode":"fast",".appstate/x":"reserved"},"extensions":{"tokens":7}}`)
}

func TestTheServerChecksEightPrefixesAgainstTenThousandKeys(t *testing.T) {
	t.Parallel()
	s, object := noShop(t), v1alpha1.AppState{Data: map[string]string{}}
	for i := range 8 {
		object.Spec.Packed = append(object.Spec.Packed, strings.Repeat(fmt.Sprint(i), 64))
	}
	for i := range v1alpha1.MaxKeys - 1 {
		object.Data[job(i)] = ""
	}
	s.create(object)
	put(t, s.open(), object.Spec.Packed[0], "packed")
	s.patch(`{"data":{"new":""}}`)
	_, err := s.outside.Patch(t.Context(), "shop", types.MergePatchType, []byte(`{"data":{"new":null,"`+object.Spec.Packed[7]+`":""}}`), metav1.PatchOptions{})
	assert.ErrorContains(t, err, "must not be in data")
}

func TestUnknownFeaturesAreRefusedAndUnknownMembersOfTheJournalIgnored(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	s.patch(`{"spec":{"defaults":{"mode":"safe"},"types":[{"key":"mode","readOnly":true}]}}`)
	st := s.open()
	put(t, st, "jobs/a", "1")
	forged := base64.StdEncoding.EncodeToString([]byte("\x00\x04mode\x04wild"))
	s.patch(fmt.Sprintf(`{"ledger":{"sequence":100},"extensions":{"sequence":100,"journal":%q,"writers":"packed teleport"}}`, forged))
	assert.Equal(t, map[string]string{"mode": "safe"}, contents(all(t, st)))

	_, err := st.Put(patient(t), "other", nil)
	require.ErrorIs(t, err, store.ErrUnsupported)
	require.ErrorContains(t, err, "teleport")
	s.patch(`{"extensions":{"readers":"teleport"}}`)
	require.ErrorIs(t, errOf(st.Get(patient(t), "mode")), store.ErrUnsupported)
	require.ErrorIs(t, errOf(store.Open(patient(t), cluster(t).Config, s.namespace, "shop")), store.ErrUnsupported)
}

func TestALargeWriteLandsBesideABusyWriterAndIsUploadedOnce(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	busy := s.open()
	put(t, busy, "jobs/count", "0")
	st, link := s.openLinked()
	ctx, stop := context.WithCancel(t.Context())
	counter := async(func() (err error) {
		for ctx.Err() == nil && err == nil {
			_, err = busy.Increment(t.Context(), "jobs/count", 1)
		}
		return err
	})

	large := noise(1, v1alpha1.MaxPackedWriteBytes-100)
	require.NoError(t, st.Update(t.Context(), func(tx *store.Tx) error {
		// This key comes out differently in each run.
		count, err := tx.Get("jobs/count")
		return errors.Join(err, tx.Put("jobs/seen", count.Value), tx.Put("jobs/large", large))
	}))
	assert.Equal(t, 22, link.Count(func(r *http.Request) bool { return uploads(r) && r.ContentLength > 100<<10 }), "16 MiB take 22 segments")
	stop()
	require.NoError(t, <-counter)
	assert.True(t, string(large) == value(t, busy, "jobs/large"))
	assert.Equal(t, get(t, st, "jobs/seen"), get(t, busy, "jobs/seen"))
}

func TestPastALimitTheRefusalHasTheNumbersAndDeletesStillWork(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	st, link := s.openLinked()
	refusal := func(fn func(*store.Tx) error) store.TooLargeError {
		before := link.Count(uploads)
		tooLarge, ok := errors.AsType[*store.TooLargeError](st.Update(patient(t), fn))
		require.True(t, ok)
		assert.Equal(t, before, link.Count(uploads))
		return *tooLarge
	}
	put(t, st, "jobs/a", "")
	zeros := make([]byte, 16<<20+1)
	assert.Equal(t, store.TooLargeError{Bytes: 16<<20 + 1, Keys: 1, MaxBytes: 16 << 20, MaxKeys: 100000},
		refusal(func(tx *store.Tx) error { return tx.Put("jobs/a", zeros) }))
	assert.Equal(t, 100001, refusal(func(tx *store.Tx) (err error) {
		for i := 0; i < v1alpha1.MaxPackedKeys && err == nil; i++ {
			err = tx.Put(job(i), nil)
		}
		return err
	}).Keys)

	for _, key := range []string{"jobs/a", "jobs/b", "jobs/c", "jobs/d"} {
		require.NoError(t, errOf(st.Put(patient(t), key, zeros[:16<<20-len(key)])))
	}
	require.NoError(t, st.Compact(patient(t)))
	assert.Equal(t, store.TooLargeError{Bytes: 64<<20 + 6, Keys: 5, MaxBytes: 64 << 20, MaxKeys: 100000},
		refusal(func(tx *store.Tx) error { return tx.Put("jobs/e", nil) }))
	put(t, st, "plain", "fits")
	require.NoError(t, errOf(st.DeletePrefix(patient(t), "jobs/")))
	s.awaitNoSegments()
}

func TestAStoreForSomeKeysFetchesOnlyTheirSegments(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	full := s.open()
	fill(t, full, 40, 100<<10)
	put(t, full, "mode", "fast")
	require.Greater(t, len(s.segments()), 4)

	st, link := s.openLinked(store.OnlyKeys(job(17), "mode"))
	assert.Equal(t, []store.Entry{get(t, full, job(17)), get(t, full, "mode")}, all(t, st))
	put(t, st, job(17), "new", store.IfVersion(get(t, full, job(17)).Version))
	assert.Equal(t, 1, link.Count(fetches))
	require.ErrorIs(t, errOf(st.Get(patient(t), job(18))), store.ErrInvalid)
	require.ErrorIs(t, errOf(st.Put(patient(t), job(18), nil)), store.ErrInvalid)
}

func TestOneShotWritesLeaveTheAppStateSmallAndTheSegmentsFew(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	const writes = 120
	for i := range writes {
		st := s.open(store.OnlyKeys(job(i)))
		require.NoError(t, errOf(st.Put(patient(t), job(i), noise(uint64(i), 2000))))
		st.Close()
	}
	packed := s.packed()
	assert.Less(t, packed.JournalBytes, 10<<10)
	assert.Empty(t, packed.Reserved)
	assert.True(t, s.hasNoGarbage())
	put(t, s.openLater(store.OnlyKeys(job(0))), job(0), "later")
	assert.Less(t, len(s.segments()), 6)
	assert.Len(t, all(t, s.open()), writes)
}

func TestStoresOpenWhileOthersMergeSegmentsAway(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	st := s.open()
	fill(t, st, 50, 1000)
	put(t, st, "jobs/last", "1")

	link, merged, later := &faults.Link{}, sync.Once{}, s.openLater()
	link.Always(fetches, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		merged.Do(func() { assert.NoError(t, errors.Join(st.Compact(patient(t)), later.Compact(patient(t)))) })
		return send()
	})
	assert.Equal(t, all(t, st), s.openWith(link.Config(cluster(t).Config)).Snapshot().List(""))
	assert.Greater(t, link.Count(fetches), 1, "the first segment had gone")
}
