package store_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// forEachKindOfKey runs a test on a simulated clock with a plain key, one in the journal and
// one in a segment. set writes "1" to it.
func forEachKindOfKey(t *testing.T, test func(t *testing.T, st *store.Store, key string, set func(...store.PutOption))) {
	t.Parallel()
	for _, key := range []string{"plain", "jobs/journal", "jobs/segment"} {
		t.Run(key, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				st := storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Packed: []string{"jobs/"}}))
				test(t, st, key, func(opts ...store.PutOption) {
					put(t, st, key, "1", opts...)
					if key == "jobs/segment" {
						require.NoError(t, st.Compact(t.Context()))
					}
				})
			})
		})
	}
}

func peerThrough(t *testing.T, st *store.Store, link *faults.Link, opts ...store.Option) *store.Store {
	peer, err := store.Open(t.Context(), link.Config(engine.Of(st).Config()), st.Namespace(), st.Name(), opts...)
	require.NoError(t, err)
	t.Cleanup(peer.Close)
	return peer
}

func isStored(st *store.Store, key string) bool {
	return engine.Of(st).Snapshot().Object().Hiding(time.UnixMilli(1)).Keys.Get(key) != nil
}

func TestAKeyExpiresOnTimeByACommit(t *testing.T) {
	forEachKindOfKey(t, func(t *testing.T, st *store.Store, key string, set func(...store.PutOption)) {
		start := time.Now()
		set(store.TTL(time.Minute))
		expires := get(t, st, key).Expires
		assert.WithinRange(t, expires, start.Add(time.Minute), start.Add(61*time.Second+time.Millisecond))
		for changes, err := range storetest.Peer(t, st).Watch(t.Context(), key) {
			if require.NoError(t, err); changes.Events[0].Type == store.Deleted {
				break
			}
		}
		assert.WithinRange(t, time.Now(), expires, expires.Add(2*time.Second))
		synctest.Wait()
		assert.False(t, isStored(st, key))
	})
}

func TestAWriteWithoutATTLClearsIt(t *testing.T) {
	forEachKindOfKey(t, func(t *testing.T, st *store.Store, key string, set func(...store.PutOption)) {
		set(store.TTL(time.Minute))
		put(t, st, key, "1")
		time.Sleep(time.Hour)
		assert.Zero(t, get(t, st, key).Expires)
		require.ErrorIs(t, errOf(st.Put(t.Context(), key, nil, store.TTL(0))), store.ErrInvalid)
	})
}

func TestAReaderHidesAnExpiredKeyAndAWriterRemovesItBeforeItAnswers(t *testing.T) {
	forEachKindOfKey(t, func(t *testing.T, st *store.Store, key string, set func(...store.PutOption)) {
		set(store.TTL(time.Minute))
		st.Close()
		readOnly := &faults.Link{}
		readOnly.Always(puts, faults.Answer(http.StatusForbidden, 0))
		reader := peerThrough(t, st, readOnly)
		watched := mirror(t.Context(), t, reader)
		time.Sleep(time.Until(get(t, reader, key).Expires) + 2*time.Second)
		synctest.Wait()
		assert.Empty(t, watched)
		require.ErrorIs(t, errOf(reader.Get(t.Context(), key)), store.ErrNotFound)
		require.ErrorIs(t, reader.Update(t.Context(), func(tx *store.Tx) error { return errOf(tx.Get(key)) }), store.ErrNotFound)
		assert.True(t, isStored(reader, key))

		link := &faults.Link{}
		require.ErrorIs(t, errOf(peerThrough(t, st, link).Get(t.Context(), key)), store.ErrNotFound)
		assert.Equal(t, 1, link.Count(puts))
		synctest.Wait()
		assert.False(t, isStored(reader, key))
	})
}

func TestARenewalAsAKeyExpiresEitherFailsOrKeepsIt(t *testing.T) {
	forEachKindOfKey(t, func(t *testing.T, st *store.Store, key string, set func(...store.PutOption)) {
		slow := &faults.Link{}
		slow.Always(puts, faults.Slow(300*time.Millisecond))
		renewer, outcomes := peerThrough(t, st, slow), map[bool]int{}
		for offset := -time.Second; offset < 2*time.Second; offset += 200 * time.Millisecond {
			set(store.TTL(10 * time.Second))
			entry := get(t, st, key)
			time.Sleep(time.Until(entry.Expires) + offset)
			renewed := errOf(renewer.Put(t.Context(), key, []byte("2"), store.IfVersion(entry.Version), store.TTL(time.Hour))) == nil
			time.Sleep(5 * time.Second)
			assert.Equal(t, renewed, errOf(st.Get(t.Context(), key)) == nil)
			outcomes[renewed]++
		}
		assert.Len(t, outcomes, 2)
	})
}

type hourBehind struct{ http.RoundTripper }

func (h hourBehind) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := h.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Header.Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
	}
	return response, err
}

func TestAClientWhoseClockIsAnHourAheadExpiresNothingEarly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		config := storetest.Config()
		config.Wrap(func(server http.RoundTripper) http.RoundTripper { return hourBehind{server} })
		st, err := store.Open(t.Context(), config, "default", "test")
		require.NoError(t, err)
		defer st.Close()
		put(t, st, "k", "1", store.TTL(time.Minute))
		time.Sleep(time.Minute)
		assert.WithinDuration(t, time.Now().Add(-time.Hour), get(t, st, "k").Expires, 2*time.Second)
		time.Sleep(3 * time.Second)
		assert.Empty(t, st.Snapshot().List(""))
	})
}

func TestAPatchClearsAnExpiryAndADefaultNeverHasOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Defaults: map[string]string{"removed": "1", "expired": "default"}}))
		for _, key := range []string{"patched", "removed", "expired"} {
			put(t, st, key, "1", store.TTL(time.Minute))
		}
		api, err := kube.New(engine.Of(st).Config(), kube.AppStates, st.Namespace(), st.Name())
		require.NoError(t, err)
		require.NoError(t, errOf(api.Patch(t.Context(), types.MergePatchType, []byte(`{"data":{"patched":"2","removed":null}}`))))
		time.Sleep(time.Hour)
		put(t, st, "later", "1")
		assert.Equal(t, map[string]string{"patched": "2", "removed": "1", "expired": "default", "later": "1"}, contents(all(t, st)))
	})
}

func TestKeysThatExpireOneAfterTheOtherKeepToTheBudget(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		link, creator := &faults.Link{}, storetest.New(t, storetest.WithSpec(budgeted("100")))
		creator.Close()
		st := peerThrough(t, creator, link)
		require.NoError(t, st.Update(t.Context(), func(tx *store.Tx) (err error) {
			for i := 1; i <= 60 && err == nil; i++ {
				err = tx.Put(job(i), []byte(strings.Repeat("x", 2000)), store.TTL(time.Duration(i)*time.Second))
			}
			return err
		}))
		time.Sleep(63 * time.Second)
		assert.Empty(t, st.Snapshot().List(""))
		assert.Equal(t, 1, link.Count(puts))
		require.ErrorIs(t, errOf(st.Get(t.Context(), job(1))), store.ErrNotFound, "a read does not wait for the budget")
		assert.False(t, isStored(st, job(1)))
	})
}

func TestOneShotWritersRemoveTheExpiredPlainKeysOfOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t)
		put(t, st, "first", "1", store.TTL(time.Second))
		st.Close()
		time.Sleep(time.Minute)
		put(t, peerThrough(t, st, &faults.Link{}, store.OnlyKeys("second")), "second", "1")
		assert.False(t, isStored(storetest.Peer(t, st), "first"))
	})
}

func TestALargeTransactionThatDiffersInEachAttemptLandsWithOneUpload(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		link, other := &faults.Link{}, storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Packed: []string{"jobs/"}}))
		put(t, other, "jobs/other", "0")
		st, runs := peerThrough(t, other, link), uint64(0)
		write := func(ctx context.Context) error {
			return st.Update(ctx, func(tx *store.Tx) error {
				runs++
				return tx.Put("jobs/large", noise(runs, 40<<10))
			})
		}
		require.NoError(t, write(t.Context()))
		assert.True(t, string(noise(runs, 40<<10)) == value(t, other, "jobs/large"), "the last run counts")
		assert.Equal(t, 1, link.Count(uploads))

		link.Once(uploads, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			assert.NoError(t, errOf(other.Put(t.Context(), "jobs/other", fmt.Append(nil, link.Count(uploads)))))
			return send()
		})
		require.NoError(t, write(t.Context()))
		assert.True(t, string(noise(runs, 40<<10)) == value(t, other, "jobs/large"))
		assert.Zero(t, link.Pending())
		assert.EqualValues(t, 2, runs, "another key was written meanwhile")
	})
}

func TestAProxysErrorPageDoesNotSetTheClock(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusBadGateway, http.StatusOK} {
		synctest.Test(t, func(t *testing.T) {
			link := &faults.Link{}
			st, err := store.Open(t.Context(), link.Config(storetest.Config()), "default", "test")
			require.NoError(t, err)
			defer st.Close()
			put(t, st, "k", "1", store.TTL(10*time.Minute))
			heal := link.Always(reads, func(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
				header := http.Header{"Content-Type": {"text/html"}, "Date": {time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}}
				return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader("<html>")), Request: r}, nil
			})
			time.Sleep(2 * time.Minute)
			heal()
			assert.Equal(t, "1", value(t, st, "k"))
		})
	}
}

func TestAnIncrementKeepsAnExpiryAndSetsOneOnlyWhereThereIsNone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Packed: []string{"jobs/"}}))
		for _, key := range []string{"n", "jobs/n"} {
			require.NoError(t, errOf(st.Increment(t.Context(), key, 1)))
			require.NoError(t, errOf(st.IncrementWithTTL(t.Context(), key, 1, time.Minute)))
			window := get(t, st, key).Expires
			assert.WithinDuration(t, time.Now().Add(time.Minute), window, 2*time.Second)
			time.Sleep(30 * time.Second)
			require.NoError(t, errOf(st.IncrementWithTTL(t.Context(), key, 1, time.Minute)))
			require.NoError(t, errOf(st.Increment(t.Context(), key, 1)))
			assert.Equal(t, "4", value(t, st, key))
			assert.Equal(t, window, get(t, st, key).Expires)

			time.Sleep(33 * time.Second)
			sum, err := st.IncrementWithTTL(t.Context(), key, 1, time.Minute)
			require.NoError(t, err)
			assert.EqualValues(t, 1, sum, "the next window")
			assert.ErrorIs(t, errOf(st.IncrementWithTTL(t.Context(), key, 1, 0)), store.ErrInvalid)
		}
	})
}

func TestAnIncrementLeavesAKeyWithItsSession(t *testing.T) {
	t.Parallel()
	st := storetest.New(t)
	s, err := session.Open(t.Context(), st, session.Config{})
	require.NoError(t, err)
	put(t, st, "n", "1", store.Ephemeral(s.ID()))
	require.NoError(t, errOf(st.Increment(t.Context(), "n", 1)))
	s.Close()
	assert.Empty(t, all(t, st))
}
