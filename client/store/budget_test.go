package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

func budgeted(budget string) v1alpha1.AppStateSpec {
	return v1alpha1.AppStateSpec{Packed: []string{}, WriteBudget: new(resource.MustParse(budget))}
}

// setBalance stores a balance, as of this much later than now.
func (s *shop) setBalance(bytes int64, ahead time.Duration) {
	s.patch(fmt.Sprintf(`{"metadata":{"annotations":{"appstate.dev/write-balance":"%d %d"}}}`, bytes, time.Now().Add(ahead).UnixMilli()))
}

func TestAWriterGetsABurstAndThenItsBudget(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := storetest.New(t, storetest.WithSpec(budgeted("1Ki")))
		commitsIn := func(period time.Duration) (commits int) {
			ctx, cancel := context.WithTimeout(t.Context(), period)
			defer cancel()
			for errOf(st.Put(ctx, "k", []byte(strings.Repeat("x", 49<<10)))) == nil {
				commits++
			}
			return commits
		}
		assert.Equal(t, 21, commitsIn(time.Second), "1,024 seconds' worth, and one that goes into debt")
		assert.InDelta(t, 20, commitsIn(1000*time.Second), 1)
		time.Sleep(24 * time.Hour)
		assert.Equal(t, 21, commitsIn(time.Second), "no more than a burst is saved up")
	})
}

func TestABudgetOfZeroIsNoLimit(t *testing.T) {
	t.Parallel()
	s := noShop(t)
	s.create(v1alpha1.AppState{Spec: budgeted("0")})
	s.setBalance(-1<<20, 0)
	put(t, s.open(), "k", "v")
	assert.NotContains(t, s.stored().Annotations, "appstate.dev/write-balance")
}

func TestAWaitForTheBudgetIsExplainedAndHoldsUpOnlyWrites(t *testing.T) {
	t.Parallel()
	s, registry, logged := noShop(t), prometheus.NewRegistry(), make(chan string, 100)
	s.create(v1alpha1.AppState{Spec: budgeted("1Ki"), Data: map[string]string{"taken": "x"}})
	s.setBalance(-1<<20, 0)
	st, link := s.openLinked(store.WithMetrics(registry), store.WithLogger(funcr.New(func(_, line string) { logged <- line }, funcr.Options{})))

	ctx, giveUp := context.WithCancel(t.Context())
	abandoned := async(func() error { return errOf(st.Put(ctx, "abandoned", nil)) })
	assert.Regexp(t, `Waiting for the write budget.*1Ki/s.*spec.writeBudget`, <-logged)
	var writes []<-chan error
	for range 5 {
		writes = append(writes, async(func() error { return errOf(st.Increment(patient(t), "n", 1)) }))
	}
	eventually(t, func() bool { return st.Queued() == 6 })

	assert.ErrorIs(t, errOf(st.Put(patient(t), "taken", nil, store.IfAbsent())), store.ErrExists)
	assert.NoError(t, st.Update(patient(t), func(tx *store.Tx) error { return errOf(tx.Get("taken")) }))
	require.NoError(t, election.Try(patient(t), st, election.Config{}, func(ctx context.Context, term *election.Term) error {
		return term.Publish(ctx, "http", "here")
	}))

	giveUp()
	err := <-abandoned
	assert.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, store.ErrOutcomeUnknown)
	assert.ErrorContains(t, err, "write budget of 1Ki a second")
	assert.ErrorContains(t, err, "raise spec.writeBudget")
	assert.Zero(t, link.Count(puts))

	s.patch(`{"spec":{"writeBudget":"1Gi"}}`)
	for _, result := range writes {
		require.NoError(t, <-result)
	}
	assert.Equal(t, 1, link.Count(puts), "those who waited share a commit")
	assert.Equal(t, map[string]string{"taken": "x", "n": "5"}, s.stored().Data)
	assert.Positive(t, gather(t, registry)["budget_wait_seconds_total"])
}

func TestASpoiledBalanceStopsNoWriterForLong(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*shop){
		"a debt that no transaction can cause": func(s *shop) { s.setBalance(-1<<60, 0) },
		"a time far ahead":                     func(s *shop) { s.setBalance(-1, 1000*time.Hour) },
		"garbage": func(s *shop) {
			s.patch(`{"metadata":{"annotations":{"appstate.dev/write-balance":"-x","appstate.dev/committer":"?","appstate.dev/turns":"a b"}}}`)
		},
		"no room for annotations": func(s *shop) {
			s.patch(fmt.Sprintf(`{"metadata":{"annotations":{"a":%q}}}`, strings.Repeat("x", 256<<10-1)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := noShop(t)
			s.create(v1alpha1.AppState{Spec: budgeted("4Mi")})
			spoil(s)
			st := s.open()
			put(t, st, "k", "1")
			put(t, st, "k", "2")
		})
	}
}

func TestLongLivedAndOneShotWritersShareOneBudgetFairly(t *testing.T) {
	t.Parallel()
	const budget, each = 100 << 10, 5
	s := noShop(t)
	s.create(v1alpha1.AppState{Spec: budgeted("100Ki"), Data: map[string]string{"large": strings.Repeat("x", 20<<10)}})
	start := time.Now()
	s.setBalance(0, 0)

	// Each writes on until all have had their share, so a starved one would hold up the test.
	var unfinished atomic.Int64
	unfinished.Store(4)
	loop := func(write func() error) error {
		for n := 1; unfinished.Load() > 0; n++ {
			if err := write(); err != nil {
				return err
			}
			if n == each {
				unfinished.Add(-1)
			}
		}
		return nil
	}
	ctx := patient(t)
	leader, small, large := s.open(), s.open(), s.open()
	var writers sync.WaitGroup
	for _, writer := range []func() error{
		func() error {
			return election.Try(ctx, leader, election.Config{}, func(ctx context.Context, term *election.Term) error {
				return errors.Join(loop(func() error { return errOf(term.Increment(ctx, "led", 1)) }), term.Err())
			})
		},
		func() error { return loop(func() error { return errOf(small.Increment(ctx, "small", 1)) }) },
		func() error {
			return loop(func() error { return errOf(large.Put(ctx, "large", []byte(strings.Repeat("y", 20<<10)))) })
		},
		func() error {
			return loop(func() error {
				oneShot, err := store.Open(ctx, cluster(t).Config, s.namespace, "shop")
				if err != nil {
					return err
				}
				defer oneShot.Close()
				return errOf(oneShot.Increment(ctx, "once", 1))
			})
		},
	} {
		writers.Go(func() { assert.NoError(t, writer()) })
	}
	writers.Wait()
	assert.LessOrEqual(t, float64(s.stored().Ledger.Sequence-1)*(20<<10), time.Since(start).Seconds()*budget, "only the last commit may be unpaid")
}
