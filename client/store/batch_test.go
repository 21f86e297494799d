package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// forbidKey makes the server refuse a key for a reason that no client can foresee.
func (s *shop) forbidKey(key string) {
	s.kubectl(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [appstate.dev], apiVersions: ["*"], operations: [UPDATE], resources: [appstates]}]
  validations: [{expression: "!('%[2]s' in object.data)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.namespace, key), "create", "--validate=false", "-f-")
	eventually(s.t, func() bool {
		_, err := cluster(s.t).Kubectl(s.t.Context(), "", "patch", "appstate/shop", "-n", s.namespace, "--dry-run=server",
			"--type=merge", "-p", fmt.Sprintf(`{"data":{%q:""}}`, key))
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
	})
}

// together makes calls queue up, in order, behind a write, and returns their errors.
func together(t *testing.T, st *store.Store, link *faults.Link, calls ...func() error) []error {
	held := link.Hold(puts)
	blocker := async(func() error { return errOf(st.Put(patient(t), "blocker", nil)) })
	<-held.Caught
	var results []<-chan error
	for i, call := range calls {
		results = append(results, async(call))
		eventually(t, func() bool { return st.Queued() == i+1 })
	}
	require.NoError(t, errOf(held.Deliver()))
	require.NoError(t, <-blocker)
	var errs []error
	for _, result := range results {
		errs = append(errs, <-result)
	}
	return errs
}

func TestQueuedTransactionsRunInOrderAndShareOneWrite(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openLinked()
	var calls []func() error
	for i := range int64(20) {
		calls = append(calls, func() error {
			sum, err := st.Increment(patient(t), "n", 1)
			assert.Equal(t, i+1, sum)
			return err
		})
	}
	require.NoError(t, errors.Join(together(t, st, link, calls...)...))
	assert.Equal(t, 2, link.Count(puts))
	assert.Equal(t, "20", s.stored().Data["n"])
}

func TestABadTransactionTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openLinked()
	s.forbidKey("refused")
	good := func() error { return errOf(st.Increment(patient(t), "n", 1)) }
	spoiled := func(ctx context.Context, spoil func(*store.Tx) error) func() error {
		return func() error {
			return st.Update(ctx, func(tx *store.Tx) error { return errors.Join(errOf(tx.Increment("n", 100)), spoil(tx)) })
		}
	}
	errAbort := errors.New("abort")
	during, cancelDuring := context.WithCancel(t.Context())
	defer cancelDuring()
	after, cancelAfter := context.WithCancel(t.Context())
	defer cancelAfter()

	errs := together(t, st, link,
		good,
		spoiled(patient(t), func(*store.Tx) error { return errAbort }),
		spoiled(during, func(*store.Tx) error { cancelDuring(); return nil }),
		spoiled(patient(t), func(tx *store.Tx) error { return tx.Put("big", make([]byte, 1<<20)) }),
		spoiled(patient(t), func(tx *store.Tx) error { return tx.Put("refused", nil) }),
		// The committer does not wait for every function, so these two are edits, which it makes itself.
		func() error { return errOf(st.Increment(after, "n", 100)) },
		func() error {
			return engine.Of(st).Apply(patient(t), engine.Ordinary, func(*state.Draft) error { cancelAfter(); return nil })
		},
		func() error {
			return st.Update(patient(t), func(tx *store.Tx) error { return errOf(tx.Get("refused")) })
		},
		func() error {
			assert.PanicsWithValue(t, "boom", func() { _ = spoiled(patient(t), func(*store.Tx) error { panic("boom") })() })
			return nil
		},
		func() error {
			var exited sync.WaitGroup
			exited.Go(func() { _ = spoiled(patient(t), func(*store.Tx) error { runtime.Goexit(); return nil })() })
			exited.Wait()
			return nil
		},
		good,
	)
	for i, want := range []error{
		nil, errAbort, context.Canceled, store.ErrTooLarge, store.ErrInvalid, context.Canceled, nil, store.ErrNotFound, nil, nil, nil,
	} {
		assert.ErrorIs(t, errs[i], want, "call %d", i)
		assert.NotErrorIs(t, errs[i], store.ErrOutcomeUnknown)
	}
	assert.Equal(t, map[string]string{"blocker": "", "n": "2"}, s.stored().Data)
}

func TestATransactionThatReadAnUncommittedWriteRunsAgainIfThatFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(*shop)
		fault faults.Fault
		want  error
	}{
		"refused": {func(*shop) {}, faults.Answer(http.StatusUnprocessableEntity, 0), store.ErrInvalid},
		"outrun":  {func(s *shop) { s.patch(`{"data":{"k":"theirs"}}`) }, faults.Slow(0), store.ErrExists},
		"unknown": {func(s *shop) { s.remove(); s.create(v1alpha1.AppState{}) }, faults.LoseRequest, store.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			st, link := s.openBlind()
			var seen []string
			errs := together(t, st, link,
				func() error {
					link.Once(puts, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
						c.spoil(s)
						return c.fault(r, send)
					})
					return errOf(st.Put(patient(t), "k", []byte("mine"), store.IfAbsent()))
				},
				func() error {
					return st.Update(patient(t), func(tx *store.Tx) error {
						seen = append(seen, contents(tx.List("k"))["k"])
						return nil
					})
				},
			)
			assert.ErrorIs(t, errs[0], c.want)
			require.NoError(t, errs[1])
			assert.Equal(t, "mine", seen[0])
			assert.Equal(t, s.stored().Data["k"], seen[len(seen)-1])
		})
	}
}

func TestAStuckTransactionHoldsNoOneUpAndWritesNothingOnceItsContextHasEnded(t *testing.T) {
	t.Parallel()
	st := newShop(t).open()
	ctx, cancel := context.WithCancel(t.Context())
	running, unstick := make(chan struct{}), make(chan struct{})
	stuck := async(func() error {
		return st.Update(ctx, func(tx *store.Tx) error {
			close(running)
			<-unstick
			return tx.Put("stuck", nil)
		})
	})
	<-running
	assert.ErrorIs(t, errOf(st.Get(patient(t), "k")), store.ErrNotFound, "reads never wait for writes")
	put(t, st, "k", "v")
	cancel()
	close(unstick)
	assert.ErrorIs(t, <-stuck, context.Canceled)
	assert.ErrorIs(t, errOf(st.Get(patient(t), "stuck")), store.ErrNotFound)
}

func TestAWriterThatIsNeverIdleStarvesNoOne(t *testing.T) {
	s := newShop(t)
	busy := s.open()
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for range 8 {
		workers.Go(func() {
			for ctx.Err() == nil {
				_, _ = busy.Increment(ctx, "busy", 1)
			}
		})
	}
	far, link := s.openBlind()
	link.Always(faults.Calls("", "appstates"), faults.Slow(100*time.Millisecond))
	near := s.open()

	for range 2 {
		require.NoError(t, errOf(far.Increment(patient(t), "others", 1)))
		require.NoError(t, errOf(near.Increment(patient(t), "others", 1)))
		s.patch(fmt.Sprintf(`{"data":{"patched":%q}}`, value(t, near, "others")))
	}
	assert.Equal(t, "4", s.stored().Data["patched"])
}

// Under overload some caller gives up while each batch is being put together.
func TestCallersWhoKeepGivingUpStarveNoOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, runs := storetest.New(t), 0
		require.NoError(t, st.Update(t.Context(), func(tx *store.Tx) error {
			if runs++; runs > 20 {
				return errors.New("starved")
			}
			ctx, giveUp := context.WithCancel(t.Context())
			go func() { _, _ = st.Put(ctx, "impatient", nil) }()
			synctest.Wait()
			go func() { _ = st.Update(ctx, func(*store.Tx) error { giveUp(); return nil }) }()
			synctest.Wait()
			return errOf(tx.Increment("n", 1))
		}))
		assert.Equal(t, "1", value(t, st, "n"))
	})
}
