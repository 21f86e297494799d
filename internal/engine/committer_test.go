package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/engine/proposal"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// withCommitter runs a test on a committer and a process that proposes to it.
func withCommitter(t *testing.T, test func(t *testing.T, w *world, committer, proposer process)) {
	spec := unlimited
	spec.Defaults, spec.Types = map[string]string{"mode": "blue"}, []v1alpha1.KeyType{{Key: "typed", Type: "Integer"}}
	inWorld(t, spec, func(t *testing.T, w *world) {
		committer := w.committer()
		test(t, w, committer, w.proposer())
	})
}

// meanwhile makes something happen while the process's next proposal is on its way.
func (p process) meanwhile(happen func()) {
	p.link.Once(proposals, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		happen()
		return send()
	})
}

// giveUpOn starts a call, and cancels it once its proposal is on its way. It returns that proposal's request.
func (p process) giveUpOn(call func(context.Context) error) *faults.Held {
	ctx, giveUp := context.WithCancel(p.t.Context())
	held := p.link.Hold(proposals)
	go func() { <-held.Caught; giveUp() }()
	require.ErrorIs(p.t, call(ctx), store.ErrOutcomeUnknown)
	return held
}

func TestEveryKindOfWriteTravelsInAProposal(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
		ctx := t.Context()
		for _, key := range []string{"plain", "jobs/é1", "jobs/é2"} {
			version, err := p.Put(ctx, key, []byte("\xff"), store.IfAbsent())
			require.NoError(t, err)
			entry, err := committer.Get(ctx, key)
			require.NoError(t, err)
			assert.Equal(t, store.Entry{Key: key, Value: []byte("\xff"), Version: version}, entry)
		}
		require.NoError(t, p.Update(ctx, func(tx *store.Tx) error {
			return errors.Join(tx.Put("count", fmt.Append(nil, len(tx.List("jobs/"))), store.TTL(time.Second)), tx.Delete("plain"))
		}))
		assert.Equal(t, "2", p.value("count"))
		p.meanwhile(func() { committer.put("jobs/é3", "") })
		deleted, err := p.DeletePrefix(ctx, "jobs/é"[:6])
		require.NoError(t, err)
		assert.Equal(t, 3, deleted)

		s, err := session.Open(ctx, p.Store, session.Config{})
		require.NoError(t, err)
		lock, err := s.TryLock(ctx, "l")
		require.NoError(t, err)
		require.NoError(t, errOf(lock.Put(ctx, "ephemeral", nil, store.Ephemeral(s.ID()))))
		require.NoError(t, errors.Join(s.Join(ctx, "g", nil), s.Leave(ctx, "g"), lock.Unlock(ctx), p.Delete(ctx, "named")))
		s.Close()
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"absent", "absent", "absent"}, []string{p.value("ephemeral"), p.value("count"), p.value("named")})
		assert.False(t, p.hasCommitted())
	})
}

func TestAProposedChangeIsHeldAgainstTheCommittersState(t *testing.T) {
	t.Run("a condition", func(t *testing.T) {
		withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
			p.meanwhile(func() { committer.put("k", "first") })
			assert.ErrorIs(t, errOf(p.Put(t.Context(), "k", []byte("second"), store.IfAbsent())), store.ErrExists)
			assert.Equal(t, "first", p.value("k"))
			assert.Equal(t, []float64{1, 1, 0, 1}, []float64{p.metric("proposals_total"), p.metric("declined_total"), p.metric("committer"), committer.metric("committer")})
		})
	})
	t.Run("the fence of a deposed leader", func(t *testing.T) {
		withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
			committer.patch(`{"leader":{"term":1,"holder":"a","nonce":"n"}}`)
			synctest.Wait()
			p.meanwhile(func() { committer.patch(`{"leader":{"term":2,"holder":"b","nonce":"m"}}`) })
			fence := store.Fence{Namespace: "default", Name: "test", UID: p.Snapshot().UID(), Term: 1, Nonce: "n"}
			assert.ErrorIs(t, errOf(p.Fenced(fence).Put(t.Context(), "k", nil)), store.ErrNotLeader)
			assert.Equal(t, 1, p.link.Count(proposals))
			assert.Equal(t, "absent", p.value("k"))
		})
	})
	for name, change := range map[string]func(process){
		"a key":          func(p process) { p.put("jobs/read", "other") },
		"an absent key":  func(p process) { p.put("absent", "") },
		"a prefix":       func(p process) { p.put("listed/new", "") },
		"a default":      func(p process) { p.patch(`{"spec":{"defaults":{"mode":"green"}}}`) },
		"a patched key":  func(p process) { p.patch(`{"data":{"named":"patched"}}`) },
		"an expired key": func(process) { time.Sleep(3 * time.Second) },
		"nothing read":   func(p process) { p.put("other", "") },
	} {
		t.Run(name, func(t *testing.T) {
			withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
				p.put("jobs/read", "")
				p.put("fleeting", "", store.TTL(time.Second))
				p.meanwhile(func() { change(committer) })
				calls := 0
				require.NoError(t, p.Update(t.Context(), func(tx *store.Tx) error {
					for _, key := range []string{"jobs/read", "absent", "mode", "named", "fleeting"} {
						_, _ = tx.Get(key)
					}
					tx.List("listed/")
					calls++
					return tx.Put("calls", fmt.Append(nil, calls))
				}))
				assert.Equal(t, map[bool]string{true: "1", false: "2"}[name == "nothing read"], p.value("calls"))
			})
		})
	}
}

func TestACallThatFailedOnlyOnADeclinedWriteIsRunAgain(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
		version, err := p.Put(t.Context(), "gate", nil)
		require.NoError(t, err)
		errs := make(chan error, 2)
		p.meanwhile(func() { // the next two calls then share a proposal
			go func() {
				errs <- p.Update(t.Context(), func(tx *store.Tx) error {
					return errors.Join(tx.Put("k", []byte("declined")), tx.Put("gate", nil, store.IfVersion(version)))
				})
			}()
			synctest.Wait()
			go func() { errs <- errOf(p.Put(t.Context(), "k", []byte("true"), store.IfAbsent())) }()
			synctest.Wait()
			p.meanwhile(func() { committer.put("gate", "moved") })
		})
		p.put("first", "")
		assert.ErrorIs(t, errors.Join(<-errs, <-errs), store.ErrVersionMismatch)
		assert.Equal(t, "true", p.value("k"))
	})
}

func TestAChangeThatTheCommitterCannotApplyFailsAlone(t *testing.T) {
	withCommitter(t, func(t *testing.T, w *world, committer, _ process) {
		o := engine.Of(committer.Store).Snapshot().Object()
		encode := func(op state.Operation) json.RawMessage { return o.Edit(state.TxInfoAt(time.Now())).Propose(op, nil) }
		good := encode(&state.Increment{Key: "n", By: 1})
		p := &format.Proposal{
			Writer: format.NewWriterID(), Number: 1, Name: "proposer", Base: o.Ledger.Commits.Sequence, Deadline: time.Now().Add(time.Minute), Key: o.Receipts.Key, UID: o.Meta.UID,
			Changes: []json.RawMessage{
				good, json.RawMessage(`"malformed"`), json.RawMessage(strings.Replace(string(good), "increment", "multiply", 1)),
				json.RawMessage(strings.Replace(string(good), `"by"`, `"unless":1,"by"`, 1)),
				encode(&state.Put{Key: "typed", Value: []byte("text")}), encode(&state.Put{Key: "named", Condition: state.Condition{Absent: true}}),
				encode(&state.Put{Key: "jobs/large", Value: make([]byte, 40<<10)}), encode(&state.OpenSession{}), good,
			},
		}
		for range 2 {
			require.NoError(t, proposal.New(w.direct).Send(t.Context(), p))
			time.Sleep(time.Second)
		}
		o = engine.Of(committer.Store).Snapshot().Object()
		want := make([]format.Result, len(p.Changes))
		want[0], want[len(want)-1] = format.Result{Applied: true, Number: 1}, format.Result{Applied: true, Number: 2}
		assert.Equal(t, want, o.Receipts.Of(p.Writer).Results)
		assert.Equal(t, "2", committer.value("n"), "a second copy is not taken")
		assert.Equal(t, "proposer", o.Meta.Writer.Names)
	})
}

func TestAProposalThatTheServerRefusesToCommitFailsAlone(t *testing.T) {
	withCommitter(t, func(t *testing.T, w *world, committer, p process) {
		for _, writer := range []process{committer, p} {
			writer.link.Always(func(r *http.Request) bool { return commits(r) && r.ContentLength > 20<<10 }, faults.Answer(http.StatusUnprocessableEntity, 0))
		}
		other := w.proposer()
		p.meanwhile(func() { go other.put("other", "fine") })
		assert.ErrorIs(t, errOf(p.Put(t.Context(), "refused", []byte(strings.Repeat("x", 20<<10)))), store.ErrInvalid)
		assert.Equal(t, "fine", p.value("other"))
		assert.True(t, committer.isCommitter())
	})
}

func TestAFullAppStateStillTakesProposedDeletesAndReleases(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
		s, err := session.Open(t.Context(), p.Store, session.Config{})
		require.NoError(t, err)
		defer s.Close()
		lock, err := s.Lock(t.Context(), "l")
		require.NoError(t, err)
		committer.patch(fmt.Sprintf(`{"data":{"filler":%q}}`, strings.Repeat("x", v1alpha1.MaxObjectBytes)))
		assert.ErrorIs(t, errOf(p.Put(t.Context(), "more", nil)), store.ErrTooLarge)
		assert.NoError(t, errors.Join(p.Delete(t.Context(), "named"), lock.Unlock(t.Context())))
		assert.False(t, p.hasCommitted())
	})
}

func TestAProposalThatArrivesLateLandsOnceAndNeverAfterALaterWrite(t *testing.T) {
	increment := func(p process) func(context.Context) error {
		return func(ctx context.Context) error { return errOf(p.Increment(ctx, "n", 1)) }
	}
	deliver := func(t *testing.T, held *faults.Held) {
		require.NoError(t, errOf(held.Deliver()))
		time.Sleep(time.Second)
	}
	t.Run("before its deadline", func(t *testing.T) {
		withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
			deliver(t, p.giveUpOn(increment(p)))
			assert.Equal(t, "1", committer.value("n"))
		})
	})
	t.Run("after its deadline", func(t *testing.T) {
		withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
			held := p.giveUpOn(increment(p))
			time.Sleep(40 * time.Second)
			deliver(t, held)
			assert.Equal(t, "absent", committer.value("n"))
		})
	})
	t.Run("after its writer has committed for itself", func(t *testing.T) {
		withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
			held := p.giveUpOn(increment(p))
			p.link.Always(proposals, faults.Answer(http.StatusForbidden, 0))
			p.link.Always(patches, faults.Answer(http.StatusForbidden, 0))
			p.put("n", "10")
			deliver(t, held)
			assert.True(t, committer.isCommitter())
			assert.Equal(t, "10", committer.value("n"))
		})
	})
	t.Run("after the AppState was made again from a copy", func(t *testing.T) {
		withCommitter(t, func(t *testing.T, w *world, committer, p process) {
			held := p.giveUpOn(increment(p))
			saved, err := w.direct.Get(t.Context())
			require.NoError(t, err)
			require.NoError(t, w.direct.Delete(t.Context(), metav1.Preconditions{}))
			require.NoError(t, errOf(w.direct.Create(t.Context(), []byte(strings.Replace(saved.Body, `"resourceVersion"`, `"was"`, 1)))))
			committer.put("again", "")
			require.True(t, committer.isCommitter())
			deliver(t, held)
			assert.Equal(t, "absent", committer.value("n"))
		})
	})
}

func TestAProposerWhoseReceiptHasGoneDoesNotWriteAgain(t *testing.T) {
	for name, lose := range map[string]func(process){
		"with time":                   func(p process) { time.Sleep(3 * time.Minute); p.put("later", "") },
		"by a client that drops them": func(p process) { p.patch(`{"extensions":{"receipts":null}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
				p.link.Once(proposals, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
					p.link.StallWatches()
					p.frost.freeze()
					defer p.frost.thaw()
					response, err := send()
					time.Sleep(time.Second)
					lose(committer)
					return response, err
				})
				assert.ErrorIs(t, errOf(p.Increment(t.Context(), "n", 1)), store.ErrOutcomeUnknown)
				assert.Equal(t, "1", p.value("n"))
			})
		})
	}
}

func TestAProposerTakesOverFromACommitterThatDoesNotAnswer(t *testing.T) {
	for name, befall := range map[string]func(process){
		"frozen": func(p process) { p.frost.freeze() },
		"closed": func(p process) { p.Close() },
		"busy, but deaf": func(p process) {
			p.link.StallWatches()
			go func() {
				for errOf(p.Increment(p.t.Context(), "own", 1)) == nil {
					time.Sleep(writeTime)
				}
			}()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
				befall(committer)
				start := time.Now()
				sum, err := p.Increment(t.Context(), "n", 1)
				require.NoError(t, err)
				assert.Less(t, time.Since(start), 3*time.Second)
				committer.frost.thaw()
				time.Sleep(time.Second)
				assert.EqualValues(t, 1, sum)
				assert.Equal(t, "1", p.value("n"))
			})
		})
	}
}

func TestAProposerThatWasFrozenDoesNotTakeThatTimeForLatency(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, committer, p process) {
		const frozen = time.Minute
		p.meanwhile(func() {
			committer.frost.freeze()
			p.frost.freeze()
			time.AfterFunc(frozen, p.frost.thaw)
		})
		start := time.Now()
		p.put("k", "late")
		assert.Equal(t, "late", p.value("k"))
		assert.InDelta(t, frozen, time.Since(start), float64(5*time.Second), "took %s", time.Since(start))
	})
}

func TestAOneShotWriterRemovesTheNameAndTheProposalsOfTheDead(t *testing.T) {
	withCommitter(t, func(t *testing.T, w *world, committer, p process) {
		p.put("k", "1")
		p.frost.freeze()
		committer.frost.freeze()
		time.Sleep(10 * time.Second)
		oneShot, start := w.open(store.OnlyKeys("k")), time.Now()
		oneShot.put("k", "2")
		assert.Equal(t, writeTime, time.Since(start))
		oneShot.Close()
		assert.Empty(t, engine.Of(w.open().Store).Snapshot().Object().Meta.Committer)
		assert.Empty(t, w.proposals())
	})
}

func TestOtherWritersDoNotPassForASignOfADeadCommitter(t *testing.T) {
	for name, patch := range map[string]string{"with a key": `{}`, "before its first commit": `{"extensions":{"receipts":null}}`} {
		t.Run(name, func(t *testing.T) {
			withCommitter(t, func(t *testing.T, w *world, committer, p process) {
				committer.frost.freeze()
				p.patch(patch)
				solitary := w.open()
				solitary.link.Always(faults.Calls("", "appstateproposals"), faults.Answer(http.StatusForbidden, 0))
				solitary.link.Always(patches, faults.Answer(http.StatusForbidden, 0))
				solitary.put("own", "")
				go func() {
					for waiting.Sleep(t.Context(), 500*time.Millisecond) {
						_, _ = solitary.Increment(t.Context(), "ticks", 1)
					}
				}()
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				defer cancel()
				assert.NoError(t, errOf(p.Put(ctx, "k", nil)))
			})
		})
	}
}

// spend leaves the budget in debt for some time.
func (p process) spend(wait time.Duration) {
	p.patch(fmt.Sprintf(`{"spec":{"writeBudget":10000},"metadata":{"annotations":{%q:"%d %d"}}}`, format.BalanceAnnotation, -10*wait.Milliseconds(), time.Now().UnixMilli()))
	synctest.Wait()
}

func TestACleanUpIsNotOvertakenByAProposalThatWaitsForTheBudget(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, _, p process) {
		p.spend(8 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := p.Put(ctx, "p/k", nil)
		require.ErrorIs(t, err, store.ErrOutcomeUnknown)
		assert.ErrorContains(t, err, "write budget")
		require.NoError(t, errOf(p.DeletePrefix(t.Context(), "p/")))
		time.Sleep(10 * time.Second)
		assert.Equal(t, "absent", p.value("p/k"))
	})
}

func TestAProposedRenewalThatWaitsPastTheExpiryIsRunAgain(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, _, p process) {
		p.put("lease", "held", store.TTL(time.Second))
		p.spend(8 * time.Second)
		assert.ErrorIs(t, p.Update(t.Context(), func(tx *store.Tx) error {
			return errors.Join(errOf(tx.Get("lease")), tx.Put("lease", []byte("renewed"), store.TTL(time.Minute)))
		}), store.ErrNotFound)
	})
}

func TestAReleaseGoesOnWhileItsWritersProposalWaitsForTheBudget(t *testing.T) {
	withCommitter(t, func(t *testing.T, _ *world, _, p process) {
		s, err := session.Open(t.Context(), p.Store, session.Config{})
		require.NoError(t, err)
		defer s.Close()
		lock, err := s.Lock(t.Context(), "l")
		require.NoError(t, err)
		p.spend(20 * time.Second)
		sum := make(chan int64)
		go func() {
			n, err := p.Increment(t.Context(), "n", 1)
			assert.NoError(t, err)
			sum <- n
		}()
		time.Sleep(time.Second)
		start := time.Now()
		require.NoError(t, lock.Unlock(t.Context()))
		assert.Less(t, time.Since(start), time.Second)
		assert.EqualValues(t, 1, <-sum)
	})
}

func TestAPatchFromAStaleReplicaDoesNotRefillTheBudget(t *testing.T) {
	inWorld(t, v1alpha1.AppStateSpec{}, func(t *testing.T, w *world) {
		leader := w.open()
		require.NoError(t, election.Try(t.Context(), leader.Store, election.Config{}, func(context.Context, *election.Term) error {
			leader.link.StallWatches()
			leader.spend(time.Minute)
			return nil
		}))
		after := engine.Of(w.open().Store).Snapshot().Object()
		assert.Empty(t, after.Leader.Holder)
		assert.Less(t, after.Meta.Balance.Bytes, int64(-600_000))
	})
}
