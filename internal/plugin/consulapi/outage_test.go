package consulapi_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// outages has the ways in which an API server is away.
var outages = map[string]faults.Fault{"stopped": faults.LoseRequest, "frozen": faults.Hang}

func (s *sidecar) lose(fault faults.Fault) (heal func()) {
	heal = s.link.Always(faults.Any, fault)
	s.link.ExpireWatches()
	return heal
}

func (s *sidecar) async(line string) <-chan answer {
	answers := make(chan answer, 1)
	go func() { answers <- s.call(line, "") }()
	return answers
}

// keepRenewing is what Consul's Go client does: it renews at half the TTL, and a second after a failure.
func (s *sidecar) keepRenewing(id string, ttl time.Duration) {
	go func() {
		for wait := ttl / 2; waiting.Sleep(s.t.Context(), wait); {
			if wait = ttl / 2; s.call("PUT /v1/session/renew/"+id, "").status != http.StatusOK {
				wait = time.Second
			}
		}
	}()
}

func TestWithoutContactReadsAreHeldUnlessTheyMayBeStale(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		s := w.sidecar()
		s.put("a", "1")
		before, blocked := s.block("/v1/kv/a?raw")
		heal := s.lose(faults.LoseRequest)
		time.Sleep(6 * time.Second)
		for _, query := range []string{"", "consistent", "stale&max_stale=1s"} {
			start := time.Now()
			s.refuses(http.StatusInternalServerError, "no contact", "GET /v1/kv/a?"+query, "")
			assert.Equal(t, 30*time.Second, time.Since(start))
		}
		stale := s.call("GET /v1/kv/a?stale&raw", "")
		assert.Equal(t, before.body, stale.body)
		assert.Equal(t, "false", stale.header.Get("X-Consul-KnownLeader"))
		assert.Regexp(t, `^9\d{4}$`, stale.header.Get("X-Consul-LastContact"))
		assert.Equal(t, `""`, s.ok("GET /v1/status/leader", ""))

		held := s.async("GET /v1/kv/a?raw")
		time.Sleep(10 * time.Second)
		heal()
		assert.Equal(t, "1", receive(t, held).body)
		s.put("a", "2")
		assert.Equal(t, "2", receive(t, blocked).body)
	})
}

func TestAHolderNoticesNothingOfTenSecondsWithoutTheServer(t *testing.T) {
	for name, fault := range outages {
		for phase := time.Duration(0); phase < 8*time.Second; phase += time.Second {
			t.Run(fmt.Sprint(name, " after ", phase), func(t *testing.T) {
				simulate(t, func(t *testing.T, w world) {
					s := w.sidecar()
					id := s.session(`{"TTL":"15s","LockDelay":"0s"}`)
					s.put("service/leader?acquire="+id, "")
					s.keepRenewing(id, 15*time.Second)
					_, ofKey := s.block("/v1/kv/service/leader?consistent")
					_, ofPrefix := s.block("/v1/kv/service/?recurse")
					time.Sleep(15*time.Second + phase)
					time.AfterFunc(10*time.Second, s.lose(fault))
					time.Sleep(time.Minute)
					assert.Empty(t, ofKey)
					assert.Empty(t, ofPrefix)
					assert.Equal(t, id, s.get("service/leader").Session)
				})
			})
		}
	}
}

func TestAnOutageEndsNoSessionWhoseClientRenews(t *testing.T) {
	for name, fault := range outages {
		for _, length := range []time.Duration{12 * time.Second, 30 * time.Second, 5 * time.Minute} {
			t.Run(fmt.Sprint(name, " for ", length), func(t *testing.T) {
				simulate(t, func(t *testing.T, w world) {
					holder, other := w.sidecar(), w.sidecar()
					// It ends dead sessions as any open store does.
					plain := w.sidecar(readOnly)
					live, dead, renewed := holder.session(`{"TTL":"10s"}`), holder.session(`{"TTL":"10s"}`), holder.session("")
					holder.put("lock?acquire="+live, "")
					holder.keepRenewing(live, 10*time.Second)
					time.Sleep(4 * time.Second)

					time.AfterFunc(length, other.lose(fault))
					time.AfterFunc(length, plain.lose(fault))
					time.AfterFunc(length+2*time.Second, holder.lose(fault))
					time.Sleep(length)
					oneShot, err := session.Open(t.Context(), plain.store, session.Config{})
					require.NoError(t, err)
					oneShot.Close()

					time.Sleep(45 * time.Second)
					left := other.ok("GET /v1/session/list", "")
					assert.Equal(t, live, other.get("lock").Session)
					assert.Contains(t, left, renewed)
					assert.NotContains(t, left, dead)
				})
			})
		}
	}
}

func TestACutOffHolderIsToldInTimeForEveryTTLAndDelay(t *testing.T) {
	for _, ttl := range []time.Duration{0, time.Second, 3 * time.Second, 15 * time.Second, 2 * time.Minute} {
		for _, delay := range []time.Duration{0, time.Second, 15 * time.Second} {
			for name, fault := range outages {
				t.Run(fmt.Sprint(name, " ", ttl, " ", delay), func(t *testing.T) {
					simulate(t, func(t *testing.T, w world) {
						cut, alsoCut, sound := w.sidecar(), w.sidecar(), w.sidecar()
						rival, id := sound.session(`{"TTL":"24h"}`), cut.session(fmt.Sprintf(`{"TTL":"%v","LockDelay":"%v"}`, ttl, delay))
						cut.put("locks/a?acquire="+id, "")
						cut.keepRenewing(id, max(ttl, time.Second))
						time.Sleep(2*ttl + 4*time.Second + ttl/3)
						_, ofKey := cut.block("/v1/kv/locks/a?consistent")
						_, ofPrefix := cut.block("/v1/kv/locks/?recurse")
						// Behind a Service, the reads may go to another server than the renewals.
						_, elsewhere := alsoCut.block("/v1/kv/locks/a?stale")

						cut.lose(fault)
						alsoCut.lose(fault)
						renewal := cut.async("PUT /v1/session/renew/" + id)
						for sound.get("locks/a").Session == id {
							time.Sleep(100 * time.Millisecond)
						}
						require.Len(t, ofPrefix, 1, "a semaphore has no lock delay")
						require.Len(t, renewal, 1)
						for !sound.acquires("locks/a", rival) {
							time.Sleep(100 * time.Millisecond)
						}
						for _, told := range []<-chan answer{ofKey, ofPrefix, elsewhere, renewal} {
							require.Len(t, told, 1)
							assert.Equal(t, http.StatusInternalServerError, receive(t, told).status)
						}
						start := time.Now()
						cut.refuses(http.StatusInternalServerError, "no contact", "GET /v1/kv/locks/a", "")
						assert.WithinRange(t, time.Now(), start.Add(50*time.Millisecond), start.Add(time.Second))
					})
				})
			}
		}
	}
}

func TestWaitersOfADeadHolderGetNoError(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		for _, ttl := range []string{"1s", "4s", "15s"} {
			s, other := w.sidecar(), w.sidecar(readOnly)
			s.put(ttl+"?acquire="+s.session(`{"LockDelay":"0s","TTL":"`+ttl+`"}`), "")
			_, here := s.block("/v1/kv/" + ttl + "?")
			_, there := other.block("/v1/kv/" + ttl + "?")
			assert.Equal(t, http.StatusOK, receive(t, here).status, ttl)
			assert.Equal(t, http.StatusOK, receive(t, there).status, ttl)
		}
	})
}

func TestOnASharedServerASessionWithoutATTLLivesUntilItIsDestroyed(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		maker, other := w.sidecar(func(o *consulapi.Options) { o.Shared = true }), w.sidecar()
		id := maker.session("")
		maker.put("lock?acquire="+id, "")
		maker.stop()
		time.Sleep(10 * time.Minute)
		other.ok("PUT /v1/session/renew/"+id, "")
		assert.Equal(t, id, other.get("lock").Session)
		other.ok("PUT /v1/session/destroy/"+id, "")
		assert.Empty(t, other.get("lock").Session)
	})
}

func TestAHolderThatRenewsLateOrReadsFromALaggingServerIsToldInTime(t *testing.T) {
	for _, silence := range []time.Duration{0, 12 * time.Second, 18 * time.Second} {
		simulate(t, func(t *testing.T, w world) {
			cut, lagging, sound := w.sidecar(), w.sidecar(), w.sidecar()
			rival, id := sound.session(`{"TTL":"24h"}`), cut.session(`{"TTL":"10s","LockDelay":"0s"}`)
			time.Sleep(time.Second)
			lagging.link.StallWatches()
			cut.put("lock?acquire="+id, "")
			before, direct := cut.block("/v1/kv/lock?")
			behind := lagging.async(fmt.Sprint("GET /v1/kv/lock?index=", before.index))
			lagging.awaitBlocked(1)
			time.Sleep(max(silence-time.Second, 0))
			cut.lose(faults.Hang)
			if lagging.lose(faults.Hang); silence > 0 {
				behind = direct // it has seen no renewal, and takes one within the TTL for granted
			}
			for !sound.acquires("lock", rival) {
				time.Sleep(100 * time.Millisecond)
			}
			assert.Len(t, direct, 1, silence)
			assert.Len(t, behind, 1, silence)
		})
	}
}
