package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/waiting"
)

var unlimited = v1alpha1.AppStateSpec{WriteBudget: noBudget, Packed: []string{"jobs/"}}

// addOne is an increment that reads the key, so that any other write of it makes it stale.
func addOne(key string, sum *int64) func(*store.Tx) error {
	return func(tx *store.Tx) (err error) {
		*sum, err = tx.Increment(key, 1)
		return err
	}
}

// pace is how some loops of calls have fared.
type pace struct {
	mu      sync.Mutex
	calls   int
	longest time.Duration
}

// loop repeats a call until a time.
func (p *pace) loop(t *testing.T, until time.Time, call func() error) {
	for time.Now().Before(until) {
		began := time.Now()
		assert.NoError(t, call())
		p.mu.Lock()
		p.calls, p.longest = p.calls+1, max(p.longest, time.Since(began))
		p.mu.Unlock()
	}
}

func TestACrowdThatStartsTogetherSharesCommitsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	inWorld(t, unlimited, func(t *testing.T, w *world) {
		const period = 5 * time.Second
		var all pace
		var sums sync.Map
		crowd, until := w.openMany(100), time.Now().Add(period)
		together(crowd, func(_ int, p process) {
			all.loop(t, until, func() error {
				sum, err := p.Increment(t.Context(), "n", 1)
				_, repeated := sums.LoadOrStore(sum, true)
				assert.False(t, repeated, "each caller gets its own sum")
				return err
			})
		})
		t.Logf("%d calls, the longest %v", all.calls, all.longest)
		assert.Equal(t, strconv.Itoa(all.calls), crowd[0].value("n"))
		assert.Greater(t, all.calls, 2*int(period/writeTime), "they get more done than a lone writer could")
		assert.Less(t, all.longest, 4*time.Second)

		lone := crowd[slices.IndexFunc(crowd, func(p process) bool { return !p.isCommitter() })]
		// The committer resigns, the lone writer may name itself for its last proposal, and then that one resigns.
		new(pace).loop(t, time.Now().Add(10*time.Second), func() error { return errOf(lone.Increment(t.Context(), "n", 1)) })
		assert.Empty(t, w.proposals())
		requests := lone.link.Count(faults.Any)
		for range 10 {
			lone.put("k", "v")
		}
		assert.Equal(t, requests+10, lone.link.Count(faults.Any), "a lone writer is back to one request for each write")
		assert.Equal(t, 1, lone.link.OpenWatches())

		time.Sleep(3 * time.Minute)
		lone.put("k", "later")
		reply, err := w.direct.Get(t.Context())
		require.NoError(t, err)
		assert.NotRegexp(t, "receipts|committer|turns", reply.Body)
	})
}

func errOf[T any](_ T, err error) error { return err }

func TestWritersThatWorkBetweenWritesSeldomLose(t *testing.T) {
	t.Parallel()
	inWorld(t, unlimited, func(t *testing.T, w *world) {
		const each = 50
		crowd, start := w.openMany(8), time.Now()
		together(crowd, func(i int, p process) {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range each {
				assert.NoError(t, errOf(p.Increment(t.Context(), "n", 1)))
				time.Sleep(time.Duration(random.Int64N(int64(5 * writeTime))))
			}
		})
		writes := 0
		for _, p := range crowd {
			writes += p.link.Count(commits)
		}
		assert.Less(t, writes, len(crowd)*each)
		assert.Less(t, time.Since(start), time.Duration(len(crowd))*each*writeTime)
	})
}

func TestNoKindOfWriterStarvesInACrowd(t *testing.T) {
	t.Parallel()
	inWorld(t, unlimited, func(t *testing.T, w *world) {
		committer := w.committer()
		crowd, until := w.openMany(40), time.Now().Add(5*time.Second)
		updater, large, unentitled, oneKey := w.open(), w.open(), w.open(), w.open(store.OnlyKeys("scoped"))
		unentitled.link.Always(faults.Calls("", "appstateproposals"), faults.Answer(http.StatusForbidden, 0))

		var work sync.WaitGroup
		work.Go(func() {
			together(crowd, func(i int, p process) {
				new(pace).loop(t, until, func() error { return errOf(p.Put(t.Context(), fmt.Sprint("jobs/", i), nil)) })
			})
		})
		paces := map[string]*pace{}
		for name, call := range map[string]func() error{
			"the committer's update": func() error { return committer.Update(t.Context(), addOne("hot", new(int64))) },
			"another's update":       func() error { return updater.Update(t.Context(), addOne("hot", new(int64))) },
			"a mebibyte": func() error {
				time.Sleep(time.Second)
				return errOf(large.Put(t.Context(), "jobs/large", mebibyte("a")))
			},
			"without the rights": func() error { return errOf(unentitled.Put(t.Context(), "own", nil)) },
			"with a scope":       func() error { return errOf(oneKey.Put(t.Context(), "scoped", nil)) },
		} {
			p := &pace{}
			paces[name] = p
			work.Go(func() { p.loop(t, until, call) })
		}
		work.Wait()
		for name, p := range paces {
			t.Logf("%s: %d calls, the longest %v", name, p.calls, p.longest)
			assert.Less(t, p.longest, 3*time.Second, name)
		}
		assert.Equal(t, strconv.Itoa(paces["the committer's update"].calls+paces["another's update"].calls), updater.value("hot"))
	})
}

func TestWritersThatCannotShareACommitDoNotStarve(t *testing.T) {
	t.Parallel()
	inWorld(t, unlimited, func(t *testing.T, w *world) {
		const period = 20 * time.Second
		var all pace
		crowd, until := w.openMany(12), time.Now().Add(period)
		together(crowd, func(_ int, p process) {
			p.link.Always(faults.Calls("", "appstateproposals"), faults.Answer(http.StatusForbidden, 0))
			all.loop(t, until, func() error { return errOf(p.Increment(t.Context(), "n", 1)) })
		})
		t.Logf("%d calls, the longest %v", all.calls, all.longest)
		assert.Greater(t, all.calls, int(period/writeTime)/6)
		assert.Less(t, all.longest, period/2)
	})
}

func TestProcessesThatStartTogetherAllOpenASessionJoinAndPut(t *testing.T) {
	t.Parallel()
	inWorld(t, v1alpha1.AppStateSpec{}, func(t *testing.T, w *world) {
		crowd, start := w.openMany(100), time.Now()
		sessions := make([]*session.Session, len(crowd))
		together(crowd, func(i int, p process) {
			var err error
			if sessions[i], err = session.Open(t.Context(), p.Store, session.Config{}); assert.NoError(t, err) {
				assert.NoError(t, sessions[i].Join(t.Context(), "all", nil))
				p.put(fmt.Sprint("k", i), "", store.Ephemeral(sessions[i].ID()))
			}
		})
		assert.Less(t, time.Since(start), 5*time.Second)
		together(crowd, func(i int, _ process) {
			assert.NoError(t, sessions[i].Err())
			sessions[i].Close()
		})
		left, err := crowd[0].List(t.Context(), "")
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

// Each seed freezes processes, the committer above all, at random steps, and loses requests, replies and watch events.
func TestEachIncrementCountsOnceWhateverBefallsTheCrowd(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		inWorld(t, unlimited, func(t *testing.T, w *world) {
			crowd, until := w.openMany(8, store.WithResync(4*time.Second)), time.Now().Add(12*time.Second)
			var (
				sums              sync.Map
				answered, unknown atomic.Int64
				work              sync.WaitGroup
			)
			for i := range 2 * len(crowd) {
				work.Go(func() {
					p, random, last := crowd[i/2], rand.New(rand.NewPCG(seed, uint64(i))), int64(0)
					for time.Now().Before(until) {
						ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+random.IntN(40))*100*time.Millisecond)
						var sum int64
						var err error
						if random.IntN(4) == 0 {
							err = p.Update(ctx, addOne("n", &sum))
						} else {
							sum, err = p.Increment(ctx, "n", 1)
						}
						switch cancel(); {
						case err == nil:
							_, repeated := sums.LoadOrStore(sum, true)
							assert.False(t, repeated || sum <= last, "seed %d: the sum %d after %d", seed, sum, last)
							last = sum
							answered.Add(1)
						case errors.Is(err, store.ErrOutcomeUnknown):
							unknown.Add(1)
						default:
							assert.ErrorIs(t, err, context.DeadlineExceeded)
						}
						time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
					}
				})
			}
			for random := rand.New(rand.NewPCG(seed, 99)); time.Now().Before(until); time.Sleep(time.Duration(random.IntN(600_000)) * time.Microsecond) {
				victim := crowd[random.IntN(len(crowd))]
				if i := slices.IndexFunc(crowd, process.isCommitter); i >= 0 && random.IntN(3) == 0 {
					victim = crowd[i]
				}
				switch write := []faults.Match{commits, proposals, patches}[random.IntN(3)]; random.IntN(5) {
				case 0:
					victim.link.Once(write, faults.LoseReply(nil))
				case 1:
					victim.link.Once(write, faults.LoseRequest)
				case 2:
					victim.link.StallWatches()
				default:
					victim.frost.freeze()
					time.AfterFunc(time.Duration(random.IntN(3000))*time.Millisecond, victim.frost.thaw)
				}
			}
			work.Wait()
			time.Sleep(5 * time.Second)
			total, err := strconv.ParseInt(w.open().value("n"), 10, 64)
			require.NoError(t, err)
			t.Logf("seed %d: %d answered, %d unknown, %d counted", seed, answered.Load(), unknown.Load(), total)
			assert.GreaterOrEqual(t, total, max(answered.Load(), 50), "seed %d", seed)
			assert.LessOrEqual(t, total, answered.Load()+unknown.Load(), "seed %d", seed)
		})
	}
}

func TestWithTheBudgetSpentAllKindsOfWorkGoOnAndTogetherKeepToIt(t *testing.T) {
	t.Parallel()
	inWorld(t, v1alpha1.AppStateSpec{}, func(t *testing.T, w *world) {
		const period = 60 * time.Second
		setup := w.open()
		setup.put("large", strings.Repeat("x", 100_000))
		setup.patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:"0 %d"}}}`, format.BalanceAnnotation, time.Now().UnixMilli()))
		start, before := time.Now(), w.stored.Load()

		locker, elector, expirer, reader, writer, oneKey := w.open(), w.open(), w.open(), w.open(), w.open(), w.open(store.OnlyKeys("scoped"))
		s, err := session.Open(t.Context(), locker.Store, session.Config{})
		require.NoError(t, err)
		defer s.Close()
		var work sync.WaitGroup
		paces := map[string]*pace{}
		for name, call := range map[string]func() error{
			"locks": func() error {
				lock, err := s.Lock(t.Context(), "l")
				if err != nil {
					return err
				}
				return lock.Unlock(t.Context())
			},
			"elections": func() error {
				return election.Try(t.Context(), elector.Store, election.Config{}, func(context.Context, *election.Term) error { return nil })
			},
			"keys that expire": func() error {
				return expirer.Update(t.Context(), func(tx *store.Tx) (err error) {
					for i := range 8 {
						err = errors.Join(err, tx.Put(fmt.Sprint(rand.Int()), nil, store.TTL(time.Duration(i+1)*250*time.Millisecond)))
					}
					return err
				})
			},
			"reads": func() error {
				waiting.Sleep(t.Context(), 100*time.Millisecond)
				return errOf(reader.Get(t.Context(), "large"))
			},
			"writes":        func() error { return errOf(writer.Increment(t.Context(), "n", 1)) },
			"scoped writes": func() error { return errOf(oneKey.Increment(t.Context(), "scoped", 1)) },
		} {
			p := &pace{}
			paces[name] = p
			work.Go(func() { p.loop(t, start.Add(period), call) })
		}
		work.Wait()
		for name, p := range paces {
			t.Logf("%s: %d calls, the longest %v", name, p.calls, p.longest)
			assert.Less(t, p.longest, 15*time.Second, name)
		}
		allowed := time.Since(start).Seconds()*float64(format.DefaultBudget) + float64(format.Overdraft(110_000)) + 3*110_000
		t.Logf("stored %d of %.0f", w.stored.Load()-before, allowed)
		assert.Less(t, float64(w.stored.Load()-before), allowed)
	})
}
