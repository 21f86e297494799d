package store_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// simulated returns a store on a server in memory, for tests that run on synctest's clock.
func simulated(t *testing.T) (*store.Store, *faults.Link) {
	link := &faults.Link{}
	st, err := store.Open(t.Context(), link.Config(storetest.Config()), "default", "test")
	require.NoError(t, err)
	t.Cleanup(st.Close)
	return st, link
}

// droppedConn swallows all traffic once it is silent, as when a balancer has forgotten it.
type droppedConn struct {
	net.Conn
	silent atomic.Bool
}

func (c *droppedConn) Write(p []byte) (int, error) {
	if c.silent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *droppedConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.silent.Load() {
			return n, err
		}
	}
}

func TestASilentConnectionIsReplacedBeforeOneRequestTimesOut(t *testing.T) {
	t.Parallel()
	s, link := newShop(t), &faults.Link{}
	var first atomic.Pointer[droppedConn]
	config := link.Config(cluster(t).Config)
	config.Timeout = time.Hour
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
		if dropped := (&droppedConn{Conn: conn}); err == nil && first.CompareAndSwap(nil, dropped) {
			return dropped, nil
		}
		return conn, err
	}
	st := s.openWith(config)
	next := watching(t, st, "theirs")
	next()
	first.Load().silent.Store(true)

	// HTTP/2's own pings would take 45 seconds.
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	defer cancel()
	require.NoError(t, errOf(st.Increment(ctx, "n", 1)))
	s.patch(`{"data":{"theirs":"x"}}`)
	assert.Equal(t, []string{"Created theirs >x"}, describe(next()))
	assert.Equal(t, "1", s.stored().Data["n"])
}

func TestASlowAnswerDoesNotCostAConnection(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openLinked()
	probes := func(r *http.Request) bool { return r.URL.Path == "/livez" }
	link.Once(puts, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		assert.Eventually(t, func() bool { return link.Count(probes) > 0 }, time.Minute, time.Millisecond)
		return response, err
	})
	put(t, st, "k", "v")
	assert.Equal(t, 1, link.Count(faults.Watches))
}

func TestALongRetryAfterIsCutShort(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, link := simulated(t)
		link.Once(puts, faults.Answer(http.StatusTooManyRequests, 3600))
		start := time.Now()
		require.NoError(t, errOf(st.Put(t.Context(), "k", nil)))
		assert.InDelta(t, 10, time.Since(start).Seconds(), 1)
	})
}

func TestADenialIsFinalOnlyIfItLasts(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		synctest.Test(t, func(t *testing.T) {
			link := &faults.Link{}
			time.AfterFunc(time.Second, link.Always(faults.Any, faults.Answer(code, 0)))
			st, err := store.Open(t.Context(), link.Config(storetest.Config()), "default", "test")
			require.NoError(t, err)
			defer st.Close()
			put(t, st, "n", "0")

			for _, call := range []func() error{
				func() error { return errOf(st.Increment(t.Context(), "n", 1)) },
				func() error { return errOf(st.Get(t.Context(), "n")) },
			} {
				time.AfterFunc(7*time.Second, link.Always(faults.Any, faults.Answer(code, 0)))
				assert.NoError(t, call())
			}
			assert.Equal(t, "1", value(t, st, "n"))

			link.Always(puts, faults.Answer(code, 0))
			denied := func() time.Duration {
				start := time.Now()
				err := errOf(st.Put(t.Context(), "k", nil))
				assert.True(t, apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err), "got %v", err)
				return time.Since(start)
			}
			assert.InDelta(t, 11, denied().Seconds(), 1)
			assert.Zero(t, denied(), "the grace period is not given twice")
		})
	}
}

func proxy404(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader("<h1>Not Found</h1>")), Request: r}, nil
}

func TestAProxys404IsNoMissingCRDAndNoDeletion(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openBlind()
	link.Once(puts, proxy404)
	link.Once(reads, proxy404)
	require.NoError(t, errOf(st.Increment(patient(t), "n", 1)))
	link.Once(reads, proxy404)
	assert.Equal(t, "1", value(t, st, "n"))

	link.Always(faults.Any, proxy404)
	_, err := store.Open(patient(t), link.Config(cluster(t).Config), s.namespace, "shop")
	assert.ErrorContains(t, err, "proxy")
	assert.NotContains(t, err.Error(), "CRD")
}

func TestRequestsCarryTheirTimeoutAndWarningsArePassedOnOnce(t *testing.T) {
	t.Parallel()
	s, link := newShop(t), &faults.Link{}
	var warnings strings.Builder
	config := link.Config(cluster(t).Config)
	config.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
	link.Always(puts, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err == nil {
			response.Header.Add("Warning", `299 - "this version is deprecated"`)
		}
		return response, err
	})
	st := s.openWith(config)
	put(t, st, "k", "1")
	put(t, st, "k", "2")
	assert.Equal(t, "Warning: this version is deprecated\n", warnings.String())
	assert.Zero(t, link.Count(func(r *http.Request) bool {
		return !faults.Watches(r) && r.URL.Path != "/livez" && r.URL.Query().Get("timeout") != "10s"
	}))
}

func TestReadsThatWaitTogetherShareARequestThatIsSentAfterThem(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		config := storetest.Config()
		writer, err := store.Open(t.Context(), config, "default", "test")
		require.NoError(t, err)
		defer writer.Close()
		put(t, writer, "k", "old")
		link := &faults.Link{}
		link.Always(faults.Watches, faults.Hang)
		st, err := store.Open(t.Context(), link.Config(config), "default", "test")
		require.NoError(t, err)
		defer st.Close()

		// The first read has its answer, which is still on its way when the write finishes.
		release := make(chan struct{})
		link.Once(reads, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			defer func() { <-release }()
			return send()
		})
		before := link.Count(reads)
		var readers sync.WaitGroup
		readers.Go(func() { assert.Equal(t, "old", value(t, st, "k")) })
		synctest.Wait()
		put(t, writer, "k", "new")
		impatient, giveUp := context.WithCancel(t.Context())
		readers.Go(func() { assert.ErrorIs(t, errOf(st.Get(impatient, "k")), context.Canceled) })
		synctest.Wait()
		for range 1000 {
			readers.Go(func() { assert.Equal(t, "new", value(t, st, "k")) })
		}
		synctest.Wait()
		giveUp()
		synctest.Wait()
		close(release)
		readers.Wait()
		assert.Equal(t, 2, link.Count(reads)-before)

		link.Once(reads, faults.Hang)
		readers.Go(func() { get(t, st, "k") })
		synctest.Wait()
		start := time.Now()
		get(t, st, "k")
		assert.Less(t, time.Since(start), time.Second, "a read that hangs holds up no other")
		readers.Wait()
	})
}

// It is not parallel, since it counts the process's allocations.
func TestAnOversizedValueIsRefusedBeforeItIsCopied(t *testing.T) {
	st, huge := storetest.New(t), make([]byte, 100<<20)
	allocatedBy := func(write func() error) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		tooLarge, ok := errors.AsType[*store.TooLargeError](write())
		runtime.ReadMemStats(&after)
		require.True(t, ok)
		assert.Greater(t, tooLarge.Bytes, tooLarge.MaxBytes)
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocatedBy(func() error { return errOf(st.Put(t.Context(), "k", huge)) }), uint64(1<<20))
	assert.Less(t, allocatedBy(func() error {
		return st.Update(t.Context(), func(tx *store.Tx) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = tx.Put(strings.Repeat("k", i+1), huge[:1<<20])
			}
			return err
		})
	}), uint64(20<<20))
}
