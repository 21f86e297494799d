package store_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// landThen delivers a request, drops the reply, and leaves the answer to next.
func landThen(next faults.Fault) faults.Fault {
	return func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		_, _ = faults.LoseReply(nil)(r, send)
		return next(r, send)
	}
}

func TestAWriteWhoseReplyOrRequestIsLostAppliesOnce(t *testing.T) {
	t.Parallel()
	operations := map[string]func(*testing.T, *store.Handle){
		"increment": func(t *testing.T, h *store.Handle) {
			sum, err := h.Increment(patient(t), "n", 1)
			require.NoError(t, err)
			assert.EqualValues(t, 42, sum)
		},
		"create": func(t *testing.T, h *store.Handle) { put(t, h, "new", "x", store.IfAbsent()) },
		"delete": func(t *testing.T, h *store.Handle) { require.NoError(t, h.Delete(patient(t), "n")) },
	}
	results := map[string]map[string]string{"increment": {"n": "42"}, "create": {"n": "41", "new": "x"}, "delete": {}}

	spoilers := map[string]func(*shop) faults.Fault{
		"reply lost": func(*shop) faults.Fault { return faults.LoseReply(nil) },
		"reply lost, and another writer commits often": func(s *shop) faults.Fault {
			other := s.open()
			return faults.LoseReply(func() {
				for range 70 {
					assert.NoError(s.t, errOf(other.Put(s.t.Context(), "other", nil)))
				}
			})
		},
		"reply lost, and the leader changes": func(s *shop) faults.Fault {
			return faults.LoseReply(func() { s.patch(`{"leader":{"term":2,"holder":"b","nonce":"y"}}`) })
		},
		"request lost": func(*shop) faults.Fault { return faults.LoseRequest },
		"request lost, and another writer commits": func(s *shop) faults.Fault {
			other := s.open()
			return func(*http.Request, func() (*http.Response, error)) (*http.Response, error) {
				assert.NoError(s.t, errOf(other.Put(s.t.Context(), "other", nil)))
				return nil, faults.ErrCut
			}
		},
		"504 after it landed": func(*shop) faults.Fault { return landThen(faults.Answer(http.StatusGatewayTimeout, 0)) },
		"sent twice by a proxy": func(*shop) faults.Fault {
			return landThen(func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) { return send() })
		},
		"sent twice by a proxy, and the copy throttled": func(*shop) faults.Fault {
			return landThen(faults.Answer(http.StatusTooManyRequests, 0))
		},
	}
	for operation, perform := range operations {
		for spoiler, fault := range spoilers {
			t.Run(operation+"/"+spoiler, func(t *testing.T) {
				t.Parallel()
				s := noShop(t)
				s.create(v1alpha1.AppState{Data: map[string]string{"n": "41"}, Leader: &v1alpha1.Leader{Term: 1, Holder: "a", Nonce: "x"}})
				st, link := s.openBlind()
				link.Once(puts, fault(s))

				perform(t, st.Fenced(store.Fence{UID: st.Snapshot().UID(), Term: 1, Nonce: "x"}))

				assert.Zero(t, link.Pending())
				data := s.stored().Data
				delete(data, "other")
				assert.Equal(t, results[operation], data)
				assert.Equal(t, results[operation], contents(st.Snapshot().List("n")), "the caller must read its own write")
			})
		}
	}
}

func TestARequestDelayedPastItsRetryAppliesOnce(t *testing.T) {
	t.Parallel()
	for _, winner := range []string{"retry", "original"} {
		t.Run(winner, func(t *testing.T) {
			t.Parallel()
			s, link := newShop(t), &faults.Link{}
			config := link.Config(cluster(t).Config)
			config.Timeout = 3 * time.Second
			link.Always(faults.Watches, faults.Hang)
			st := s.openWith(config)
			first, second := link.Hold(puts), link.Hold(puts)

			result := async(func() error { return errOf(st.Increment(patient(t), "n", 1)) })
			<-second.Caught
			if winner == "retry" {
				first, second = second, first
			}
			for i, want := range []int{http.StatusOK, http.StatusConflict} {
				code, err := []*faults.Held{first, second}[i].Deliver()
				require.NoError(t, err)
				assert.Equal(t, want, code)
			}
			require.NoError(t, <-result)
			assert.Equal(t, "1", s.stored().Data["n"])
		})
	}
}

func TestOutcomeIsUnknownOnlyOnceTheWriteIsSent(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openLinked()
	held := link.Hold(puts)
	ctx, cancel := context.WithCancel(t.Context())
	sent := async(func() error { return errOf(st.Put(ctx, "sent", nil)) })
	<-held.Caught
	queued := async(func() error { return errOf(st.Put(ctx, "queued", nil)) })
	eventually(t, func() bool { return st.Queued() == 1 })

	cancel()
	assert.ErrorIs(t, <-sent, store.ErrOutcomeUnknown)
	err := <-queued
	assert.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, store.ErrOutcomeUnknown)

	require.NoError(t, errOf(held.Deliver()))
	put(t, st, "later", "")
	assert.Equal(t, map[string]string{"sent": "", "later": ""}, s.stored().Data)

	held = link.Hold(puts)
	sent = async(func() error { return errOf(st.Put(t.Context(), "sent", nil)) })
	<-held.Caught
	queued = async(func() error { return errOf(st.Put(t.Context(), "queued", nil)) })
	eventually(t, func() bool { return st.Queued() == 1 })
	st.Close()
	assert.ErrorIs(t, <-sent, store.ErrOutcomeUnknown)
	assert.ErrorIs(t, <-queued, store.ErrClosed)
}

func TestOutcomeIsUnknownWhenTheRecordIsGone(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*shop){
		"overwritten": func(s *shop) { s.patch(`{"ledger":{"commits":"0 00000000"}}`) },
		"recreated":   func(s *shop) { s.remove(); s.create(v1alpha1.AppState{Data: map[string]string{"n": "1"}}) },
		"pushed out": func(s *shop) {
			for range 64 {
				other := s.open()
				put(s.t, other, "other", "")
				other.Close()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			st, link := s.openBlind()
			link.Once(puts, faults.LoseReply(func() { meanwhile(s) }))
			assert.ErrorIs(t, errOf(st.Increment(patient(t), "n", 1)), store.ErrOutcomeUnknown)
			assert.Equal(t, "1", s.stored().Data["n"])
		})
	}
}

func TestALostRefusalEndsAsThatRefusal(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openBlind()
	s.forbidKey("bad")
	link.Once(puts, faults.LoseReply(nil))
	assert.ErrorIs(t, errOf(st.Put(patient(t), "bad", nil)), store.ErrInvalid)
	assert.Empty(t, s.stored().Data)
}

func TestThrottlingAndOutagesAreWaitedOut(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openBlind()
	link.Once(puts, faults.Answer(http.StatusTooManyRequests, 1))
	link.Once(puts, faults.Answer(http.StatusServiceUnavailable, 0))
	link.Once(reads, faults.Answer(http.StatusInternalServerError, 0))
	start := time.Now()
	require.NoError(t, errOf(st.Increment(patient(t), "n", 1)))
	assert.GreaterOrEqual(t, time.Since(start), time.Second, "Retry-After")
	assert.Equal(t, 3, link.Count(puts))

	link.Once(reads, faults.LoseRequest)
	assert.Equal(t, "1", value(t, st, "n"))

}

func TestACallerWhoLeavesAThrottledWriteIsNotToldThatItFailed(t *testing.T) {
	t.Parallel()
	st, link := newShop(t).openBlind()
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	// A proxy's first copy lands, and its second is throttled.
	link.Once(puts, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		_, _ = faults.LoseReply(nil)(r, send)
		return faults.Answer(http.StatusTooManyRequests, 3600)(r, send)
	})
	result := async(func() error { return errOf(st.Increment(ctx, "n", 1)) })
	eventually(t, st.Retrying)
	cancel()
	err := <-result
	assert.ErrorIs(t, err, store.ErrOutcomeUnknown)
	assert.ErrorContains(t, err, "injected 429")
	assert.Equal(t, "1", value(t, st, "n"))
}

// net/http follows these with a GET, whose reply looks like that of a PUT.
func TestARedirectedWriteIsNotTakenForACommit(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openBlind()
	redirect := func(code int) {
		s.patch(fmt.Sprintf(`{"data":{"theirs":"%d"}}`, code))
		link.Once(puts, func(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
			return &http.Response{StatusCode: code, Header: http.Header{"Location": {r.URL.String()}}, Body: http.NoBody, Request: r}, nil
		})
	}
	for _, code := range []int{http.StatusMovedPermanently, http.StatusFound} {
		redirect(code)
		assert.ErrorContains(t, errOf(st.Increment(patient(t), "n", 1)), "redirect")
		assert.ErrorIs(t, errOf(st.Get(patient(t), "n")), store.ErrNotFound)
	}
	redirect(http.StatusTemporaryRedirect)
	require.NoError(t, errOf(st.Increment(patient(t), "n", 1)))
	assert.Equal(t, "1", s.stored().Data["n"])
}

// An errgroup makes one call's error the cause of the others' cancellation.
func TestAnotherCallsErrorIsNotTakenForThisOnesOutcome(t *testing.T) {
	t.Parallel()
	st := storetest.New(t)
	put(t, st, "k", "v")
	interrupted := func(cause error) []error {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(fmt.Errorf("another call: %w", cause))
		return []error{errOf(st.Get(ctx, "k")), st.Delete(ctx, "k")}
	}
	for _, cause := range []error{
		store.ErrNotFound, store.ErrNoAppState, store.ErrExists, store.ErrVersionMismatch,
		store.ErrTooLarge, store.ErrInvalid, store.ErrOutcomeUnknown,
	} {
		for _, err := range interrupted(cause) {
			assert.ErrorIs(t, err, context.Canceled)
			assert.NotErrorIs(t, err, cause)
			assert.ErrorContains(t, err, cause.Error())
		}
	}
	for _, err := range interrupted(store.ErrNotLeader) {
		assert.ErrorIs(t, err, store.ErrNotLeader, "that is why a term's context ends")
	}
}
