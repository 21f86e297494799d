package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// writeTime is how long each request that writes takes, on the clock of the test.
const writeTime = 10 * time.Millisecond

var segmentUploads = faults.Calls(http.MethodPost, "appstatesegments")

// process is a store with a link of its own.
type process struct {
	*store.Store
	t    *testing.T
	link *faults.Link
	// These are nil outside a world.
	frost   *frost
	metrics *prometheus.Registry
}

// withProcesses runs a test on two stores of one AppState, in virtual time.
func withProcesses(t *testing.T, test func(t *testing.T, ours, theirs process)) {
	synctest.Test(t, func(t *testing.T) {
		config := storetest.Config(storetest.WithSpec(v1alpha1.AppStateSpec{
			Packed: []string{"jobs/"}, Defaults: map[string]string{"mode": "blue"}, WriteBudget: &resource.Quantity{},
		}))
		open := func() process {
			link := &faults.Link{}
			slow := &faults.Link{}
			slow.Always(func(r *http.Request) bool { return r.Method != http.MethodGet }, faults.Slow(writeTime))
			st, err := store.Open(t.Context(), link.Config(slow.Config(config)), "default", "test")
			require.NoError(t, err)
			t.Cleanup(st.Close)
			return process{Store: st, t: t, link: link}
		}
		ours, theirs := open(), open()
		ours.put("jobs/first", "packs the prefix")
		synctest.Wait()
		test(t, ours, theirs)
	})
}

func (p process) put(key, value string, opts ...store.PutOption) {
	_, err := p.Put(p.t.Context(), key, []byte(value), opts...)
	assert.NoError(p.t, err)
}

func (p process) value(key string) string {
	entry, err := p.Get(p.t.Context(), key)
	if errors.Is(err, store.ErrNotFound) {
		return "absent"
	}
	require.NoError(p.t, err)
	return string(entry.Value)
}

// patch changes the AppState as kubectl would.
func (p process) patch(body string) {
	config := engine.Of(p.Store).Config()
	config.WrapTransport = nil
	api, err := kube.New(config, kube.AppStates, p.Namespace(), p.Name())
	require.NoError(p.t, err)
	_, err = api.Patch(p.t.Context(), types.MergePatchType, []byte(body))
	require.NoError(p.t, err)
}

// keepCounting increments a key again and again, until the result is called.
func (p process) keepCounting(key string) (stop func() (counted int)) {
	var (
		counted int
		done    sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(p.t.Context())
	done.Go(func() {
		for waiting.Sleep(ctx, time.Millisecond) {
			_, err := p.Increment(p.t.Context(), key, 1)
			assert.NoError(p.t, err)
			counted++
		}
	})
	return func() int { cancel(); done.Wait(); return counted }
}

func mebibyte(seed string) []byte {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte([]byte(fmt.Sprintf("%32.32s", seed)))).Read(data)
	return data
}

func TestAFunctionIsCalledAgainOnlyIfWhatItReadHasChanged(t *testing.T) {
	putting := func(key string) func(process) { return func(p process) { p.put(key, "2") } }
	patching := func(body string) func(process) { return func(p process) { p.patch(body) } }
	for name, c := range map[string]struct {
		meanwhile func(process)
		attempts  int
	}{
		"another key":                {putting("other"), 1},
		"another key, by a patch":    {patching(`{"data":{"other":"2"}}`), 1},
		"a key that it only writes":  {putting("result"), 1},
		"a merge":                    {func(p process) { assert.NoError(p.t, p.Compact(p.t.Context())) }, 1},
		"a key that it read":         {putting("read"), 2},
		"that key, by a patch":       {patching(`{"data":{"read":"2"}}`), 2},
		"a key that it found absent": {putting("absent"), 2},
		"a prefix that it listed":    {putting("jobs/new"), 2},
		"a default":                  {patching(`{"spec":{"defaults":{"mode":"green"}}}`), 2},
		"a key that expires":         {func(process) { time.Sleep(time.Minute) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			withProcesses(t, func(t *testing.T, ours, theirs process) {
				ours.put("read", "1")
				ours.put("short", "1", store.TTL(30*time.Second))
				describe := func(from interface {
					store.Reader
					List(string) []store.Entry
				},
				) (text string) {
					for _, key := range []string{"read", "absent", "mode", "short"} {
						entry, _ := from.Get(key)
						text += string(entry.Value) + ","
					}
					return fmt.Sprint(text, len(from.List("jobs/")))
				}
				attempts := 0
				require.NoError(t, ours.Update(t.Context(), func(tx *store.Tx) error {
					seen := describe(tx)
					if attempts++; attempts == 1 {
						c.meanwhile(theirs)
					}
					return tx.Put("result", []byte(seen))
				}))
				assert.Equal(t, c.attempts, attempts)
				assert.Equal(t, describe(ours.Snapshot()), ours.value("result"))
			})
		})
	}
}

func TestAChangeIsNotAppliedOnceAKeyThatItReadHasExpiredThoughNoOneHasRemovedIt(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, theirs process) {
		theirs.Close()
		ours.put("lease", "held", store.TTL(time.Second))
		lease, err := ours.Get(t.Context(), "lease")
		require.NoError(t, err)
		err = ours.Update(t.Context(), func(tx *store.Tx) error {
			if _, err := tx.Get("lease"); err != nil {
				return err
			}
			// The store's clock has a grain of a quarter of a second.
			time.Sleep(time.Until(lease.Expires.Add(250 * time.Millisecond).Truncate(250 * time.Millisecond)))
			return tx.Put("work", nil)
		})
		assert.ErrorIs(t, err, store.ErrNotFound)
		assert.Equal(t, "absent", ours.value("work"))
	})
}

func TestAFunctionThatSleepsReadsAndWritesThroughTheStoreHoldsNothingUp(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, _ process) {
		ours.put("short", "1", store.TTL(time.Second))
		var slow sync.WaitGroup
		defer slow.Wait()
		slow.Go(func() {
			assert.NoError(t, ours.Update(t.Context(), func(tx *store.Tx) error {
				time.Sleep(3 * time.Second)
				assert.Equal(t, "absent", ours.value("short"))
				ours.put("nested", "1")
				time.Sleep(time.Minute)
				return tx.Put("slow", nil)
			}))
		})
		time.Sleep(5 * time.Second)

		start := time.Now()
		ours.put("k", "1", store.TTL(time.Millisecond))
		assert.Equal(t, "1", ours.value("nested"))
		s, err := session.Open(t.Context(), ours.Store, session.Config{})
		require.NoError(t, err)
		defer s.Close()
		_, err = s.Lock(t.Context(), "till")
		require.NoError(t, err)
		require.NoError(t, election.Run(t.Context(), ours.Store, election.Config{}, func(context.Context, *election.Term) error { return nil }))
		assert.Less(t, time.Since(start), time.Second)
		time.Sleep(30 * time.Second)
		assert.NoError(t, s.Err())
	})
}

func TestAnEphemeralPutWhoseSessionEndsBeforeItIsAppliedLeavesNoKey(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, _ process) {
		s, err := session.Open(t.Context(), ours.Store, session.Config{})
		require.NoError(t, err)
		err = ours.Update(t.Context(), func(tx *store.Tx) error {
			defer s.Close()
			return tx.Put("mine", nil, store.Ephemeral(s.ID()))
		})
		assert.ErrorIs(t, err, store.ErrNotLeader)
		assert.NotContains(t, err.Error(), "leader")
		assert.Equal(t, "absent", ours.value("mine"))
	})
}

func TestAChangeIsNotAppliedOnceItsLockIsLost(t *testing.T) {
	for name, lose := range map[string]func(process, *session.Lock){
		"by its fence": func(p process, _ *session.Lock) { storetest.BreakLock(p.t, p.Store, "till") },
		// No one else is there to end the session, so only this process knows.
		"by its guard": func(p process, lock *session.Lock) {
			p.link.Always(faults.Calls(http.MethodPatch, "appstateheartbeats"), faults.LoseRequest)
			<-lock.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withProcesses(t, func(t *testing.T, ours, _ process) {
				s, err := session.Open(t.Context(), ours.Store, session.Config{LeaseDuration: 3 * time.Second})
				require.NoError(t, err)
				defer s.Close()
				lock, err := s.Lock(t.Context(), "till")
				require.NoError(t, err)
				ours.link.Once(segmentUploads, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
					lose(ours, lock)
					return send()
				})
				err = lock.Update(t.Context(), func(tx *store.Tx) error { return tx.Put("jobs/large", mebibyte("")) })
				assert.ErrorIs(t, err, store.ErrNotLeader)
				assert.Regexp(t, `: the grant with token \d+ is over`, err.Error())
				assert.NotContains(t, err.Error(), "leader")
				assert.Equal(t, "absent", ours.value("jobs/large"))
			})
		})
	}
}

func TestALargeValueThatDiffersEachTimeIsUploadedOnceAmongOtherWriters(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, theirs process) {
		defer theirs.keepCounting("count")()
		var written [][]byte
		require.NoError(t, ours.Update(t.Context(), func(tx *store.Tx) error {
			written = append(written, mebibyte(time.Now().String()))
			return tx.Put("jobs/large", written[len(written)-1])
		}))
		require.Len(t, written, 1)
		assert.True(t, bytes.Equal(written[0], []byte(theirs.value("jobs/large"))))
	})
}

func TestASlowOrLargeTransactionGetsThroughOnAKeyThatOthersKeepChanging(t *testing.T) {
	for name, c := range map[string]struct {
		sleep        time.Duration
		large, local bool
	}{
		"large, beside another process": {large: true},
		"large, beside a goroutine":     {large: true, local: true},
		"slow, beside another process":  {sleep: time.Second},
		"slow, beside a goroutine":      {sleep: time.Second, local: true},
	} {
		t.Run(name, func(t *testing.T) {
			withProcesses(t, func(t *testing.T, ours, theirs process) {
				if c.local {
					theirs = ours
				}
				stop, attempts := theirs.keepCounting("count"), 0
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				var copied []byte
				require.NoError(t, ours.Update(ctx, func(tx *store.Tx) error {
					sum, err := tx.Increment("count", 1_000_000)
					time.Sleep(c.sleep)
					if attempts, copied = attempts+1, fmt.Append(nil, sum); c.large {
						copied = mebibyte(string(copied))
					}
					return errors.Join(err, tx.Put("jobs/copy", copied))
				}))
				start := time.Now()
				counted := stop()
				assert.Less(t, time.Since(start), time.Second, "the others go on at once")
				assert.Equal(t, fmt.Sprint(1_000_000+counted), ours.value("count"))
				assert.True(t, bytes.Equal(copied, []byte(ours.value("jobs/copy"))))
				assert.LessOrEqual(t, attempts, 6)
			})
		})
	}
}

func TestASlowFunctionThatOnlyReadsIsCalledTwiceAtMostAndPausesNoOne(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, theirs process) {
		stop, attempts := theirs.keepCounting("count"), 0
		require.NoError(t, ours.Update(t.Context(), func(tx *store.Tx) error {
			attempts++
			_, _ = tx.Get("count")
			time.Sleep(time.Second)
			return nil
		}))
		assert.Equal(t, 2, attempts)
		assert.Greater(t, stop(), 150)
	})
}

func TestQuickFunctionsOnOneKeyShareCommitsAndSlowOnesOnOtherKeysOverlap(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, _ process) {
		const callers = 64
		all := func(fn func(i int, tx *store.Tx) error) time.Duration {
			var done sync.WaitGroup
			start := time.Now()
			for i := range callers {
				done.Go(func() { assert.NoError(t, ours.Update(t.Context(), func(tx *store.Tx) error { return fn(i, tx) })) })
			}
			done.Wait()
			return time.Since(start)
		}
		assert.Less(t, all(func(_ int, tx *store.Tx) error { _, err := tx.Increment("count", 1); return err }), 8*writeTime)
		assert.Equal(t, fmt.Sprint(callers), ours.value("count"))
		assert.Less(t, all(func(i int, tx *store.Tx) error { time.Sleep(time.Second); return tx.Put(fmt.Sprint(i), nil) }), 2*time.Second)
	})
}

func TestPriorityOutlastsAnUploadThatTakesLong(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, _ process) {
		ours.link.Always(segmentUploads, faults.Slow(8*time.Second))
		defer ours.keepCounting("count")()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		assert.NoError(t, ours.Update(ctx, func(tx *store.Tx) error {
			count, _ := tx.Get("count")
			return tx.Put("jobs/copy", mebibyte(string(count.Value)))
		}))
	})
}

func TestAnEditThatPanicsDoesSoInItsCallerAlone(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, _ process) {
		assert.Panics(t, func() {
			_ = engine.Of(ours.Store).Apply(t.Context(), engine.Ordinary, func(*state.Draft) error { panic("a mistake") })
		})
		ours.put("k", "1")
		assert.Equal(t, "1", ours.value("k"))
	})
}

func TestAStoreClosesInVirtualTimeWhileItsFlushHangs(t *testing.T) {
	withProcesses(t, func(t *testing.T, ours, _ process) {
		ours.link.Always(segmentUploads, faults.Hang)
		ours.put("jobs/flushed", string(mebibyte("")[:10<<10]))
		time.Sleep(time.Second)
		require.Positive(t, ours.link.Count(segmentUploads))
		start := time.Now()
		ours.Close()
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}
