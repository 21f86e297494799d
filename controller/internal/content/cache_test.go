package content

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m) }

// upload returns the block of a new run, which has one value of a megabyte.
func upload(t *testing.T, name types.NamespacedName) format.Block {
	server, err := kube.New(cluster(t).Config, kube.AppStates, name.Namespace, name.Name)
	require.NoError(t, err)
	id, record := format.NewRunID(), format.NewRecord("k", strings.Repeat("x", 1<<20), format.Attributes{}, format.Stamp{})
	create := segment.New(server).Creator(t.Context(), format.SegmentOwner{Name: server.Name()}, id, func(int, int) error { return nil })
	run, err := format.StreamRun(id, func(yield func(*format.Record, error) bool) { yield(record, nil) }, create)
	require.NoError(t, err)
	object := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name.Name}, Spec: v1alpha1.AppStateSpec{Packed: []string{""}}}
	object.Extensions = state.RestoredExtensions(nil, lsm.Restored(object.Spec.Packed, run, slices.Values([]*format.Record{record})), 0, 0)
	packed, err := lsm.Decode(object.Extensions)
	require.NoError(t, err)
	return packed.Runs[0].Blocks[0]
}

func TestAllReadersTogetherStayWithinTheCap(t *testing.T) {
	const capacity = 10 << 20
	name := types.NamespacedName{Namespace: cluster(t).Namespace(t), Name: "shop"}
	var blocks []format.Block
	for range 12 {
		blocks = append(blocks, upload(t, name))
	}
	cache, err := NewCache(cluster(t).Config, capacity)
	require.NoError(t, err)
	newReader := func() *Reader { return cache.Reader(name, func(projection.Cost) error { return nil }) }
	// read returns how many of the blocks the reader could hold at once.
	read := func(r *Reader, blocks []format.Block) (int, error) {
		for i, b := range blocks {
			_, err := r.Block(t.Context(), b)
			cache.mutex.Lock()
			assert.LessOrEqual(t, cache.used, capacity)
			cache.mutex.Unlock()
			if err != nil {
				return i, err
			}
		}
		return len(blocks), nil
	}

	greedy, neighbour := newReader(), newReader()
	held, err := read(greedy, blocks)
	assert.Equal(t, 4, held)
	assert.ErrorContains(t, err, "takes more than 8 MiB at once")
	held, err = read(neighbour, blocks[4:])
	assert.Equal(t, 1, held)
	require.ErrorIs(t, err, ErrTryAgain)
	greedy.Close()
	neighbour.Close()

	var readers sync.WaitGroup
	for i := range 6 {
		readers.Go(func() {
			assert.Eventually(t, func() bool {
				r := newReader()
				defer r.Close()
				_, err := read(r, blocks[i+5:i+7])
				return err == nil
			}, testenv.Patience, testenv.Poll, fmt.Sprint("reader ", i))
		})
	}
	readers.Wait()
	assert.Equal(t, len(cache.blocks), cache.idle.Len(), "a block is still held")
	assert.Equal(t, len(cache.blocks)*sizeOf(blocks[0]), cache.used)
}
