package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/kube"
)

// noise returns bytes that do not compress.
func noise(seed uint64, length int) []byte {
	out := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(out)
	return out
}

// model is what an AppState should hold: each key's entry as its last write left it.
type model struct {
	t        *testing.T
	random   *rand.Rand
	defaults map[string]string
	entries  map[string]store.Entry
}

func (m *model) key() string {
	return fmt.Sprintf("%s%d", []string{"a/", "a/deep/", "b/", "c", ".appstate/"}[m.random.IntN(5)], m.random.IntN(25))
}

func (m *model) value() []byte {
	switch n := m.random.IntN(100); {
	case n < 2:
		return noise(m.random.Uint64(), 40<<10)
	case n < 40:
		return noise(m.random.Uint64(), m.random.IntN(1500))
	}
	return fmt.Appendf(nil, "%d", m.random.Uint32())
}

// write commits a few puts and deletes, and notes the result.
func (m *model) write(st *store.Store, keys []string) {
	values := map[string][]byte{}
	for _, key := range keys {
		if values[key] = m.value(); m.random.IntN(3) == 0 {
			values[key] = nil
		}
	}
	written := map[string]store.Entry{}
	require.NoError(m.t, st.Update(m.t.Context(), func(tx *store.Tx) (err error) {
		for key, value := range values {
			if _, exists := m.entries[key]; value != nil {
				err = errors.Join(err, tx.Put(key, value))
			} else if exists {
				err = errors.Join(err, tx.Delete(key))
			}
			written[key], _ = tx.Get(key)
		}
		return err
	}))
	for key, value := range values {
		if value == nil {
			require.Equal(m.t, m.defaults[key], string(written[key].Value))
		} else {
			require.Equal(m.t, string(value), string(written[key].Value))
			require.NotEqual(m.t, m.entries[key].Version, written[key].Version)
		}
	}
	maps.Copy(m.entries, written)
	maps.DeleteFunc(m.entries, func(_ string, entry store.Entry) bool { return entry.Key == "" })
}

func (m *model) under(prefix string) (entries []store.Entry) {
	for _, key := range slices.Sorted(maps.Keys(m.entries)) {
		if strings.HasPrefix(key, prefix) && strings.HasPrefix(key, ".") == strings.HasPrefix(prefix, ".") {
			entries = append(entries, m.entries[key])
		}
	}
	return entries
}

func (m *model) check(st *store.Store, prefix string) {
	entries, err := st.List(m.t.Context(), prefix)
	require.NoError(m.t, err)
	require.True(m.t, slices.EqualFunc(m.under(prefix), entries, sameEntry), "under %q", prefix)
}

func sameEntry(a, b store.Entry) bool {
	return a.Key == b.Key && a.Version == b.Version && a.Default == b.Default && string(a.Value) == string(b.Value)
}

// mirror keeps a copy of all keys from nothing but a watch's events.
func mirror(ctx context.Context, t *testing.T, st *store.Store) map[string]store.Entry {
	entries := map[string]store.Entry{}
	go func() {
		for changes, err := range st.Watch(ctx, "") {
			for _, event := range changes.Events {
				if err != nil || event.Old.Version != entries[event.Key].Version || event.Old.Version == event.New.Version {
					t.Errorf("the event %s of %q does not follow from the last one", event.Type, event.Key)
				}
				if entries[event.Key] = event.New; event.Type == store.Deleted {
					delete(entries, event.Key)
				}
			}
		}
	}()
	return entries
}

func TestKeysBehaveLikeAMapThroughPackingMergingAndUnpacking(t *testing.T) {
	t.Parallel()
	wishes := []string{`[]`, `[""]`, `["a/"]`, `["a/deep/", "b/"]`, `["a", "c1"]`, `["b/", "."]`}
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), defaults: map[string]string{"a/1": "one", "b/2": "two"}, entries: map[string]store.Entry{}}
			first := storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Defaults: m.defaults, Packed: []string{""}, WriteBudget: &resource.Quantity{}}))
			stores := []*store.Store{first, storetest.Peer(t, first)}
			for _, entry := range first.Snapshot().List("") {
				m.entries[entry.Key] = entry
			}
			api, err := kube.New(engine.Of(first).Config(), kube.AppStates, first.Namespace(), first.Name())
			require.NoError(t, err)
			watched, mostRuns := mirror(t.Context(), t, storetest.Peer(t, first)), 0

			for range 300 {
				st := stores[m.random.IntN(len(stores))]
				switch n := m.random.IntN(100); {
				case n < 3:
					_, err := api.Patch(t.Context(), types.MergePatchType, []byte(`{"spec":{"packed":`+wishes[m.random.IntN(len(wishes))]+`}}`))
					require.NoError(t, err)
				case n < 4:
					require.NoError(t, st.Compact(t.Context()))
				case n < 8:
					time.Sleep(2 * time.Second)
				case n < 16:
					m.check(st, []string{"", "a/", "a/deep/1", "b", ".appstate/"}[m.random.IntN(5)])
				case n < 30:
					key := m.key()
					oneShot, err := store.Open(t.Context(), engine.Of(first).Config(), first.Namespace(), first.Name(), store.OnlyKeys(key), store.Only("b/1"))
					require.NoError(t, err)
					m.write(oneShot, []string{key})
					m.check(oneShot, "b/1")
					oneShot.Close()
				default:
					m.write(st, []string{m.key(), m.key(), m.key(), m.key()}[:1+m.random.IntN(4)])
				}
				mostRuns = max(mostRuns, len(engine.Of(first).Snapshot().Object().Keys.Packed.Runs))
			}
			require.Greater(t, mostRuns, 1, "the run never had segments to merge")

			time.Sleep(time.Minute)
			synctest.Wait()
			fresh := storetest.Peer(t, first)
			m.check(fresh, "")
			m.check(fresh, ".appstate/")
			require.True(t, slices.EqualFunc(m.under(""), slices.SortedFunc(maps.Values(watched), func(a, b store.Entry) int { return strings.Compare(a.Key, b.Key) }), sameEntry))

			packed, keys, bytes := engine.Of(fresh).Snapshot().Object().Keys.Packed, 0, 0
			for key, entry := range m.entries {
				if packed.Packing.Covers(key) && !entry.Default {
					keys, bytes = keys+1, bytes+len(key)+len(entry.Value)
				}
			}
			require.Equal(t, []int{keys, bytes}, []int{packed.Totals.Keys, packed.Totals.Bytes})
		})
	}
}
