package projection

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/state"
)

// oneRun is a Server with the segments of one run, whose clock stands at noon.
type oneRun struct {
	segments [][]byte
	fetched  int
}

func (r *oneRun) Block(_ context.Context, b format.Block) (*format.Entries, error) {
	r.fetched++
	return b.Decode(slices.Concat(r.segments[b.First : b.First+b.Segments]...))
}

func (*oneRun) Now(context.Context) (time.Time, error) { return noon, nil }

func pack(t *testing.T, values data, expiries map[string]time.Duration, defaults data) (*State, *oneRun) {
	run := &oneRun{}
	upload, err := format.BuildRun(format.NewRunID(), func(yield func(*format.Record, error) bool) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			var attributes format.Attributes
			if after, ok := expiries[key]; ok {
				attributes.Expires = noon.Add(after).UnixMilli()
			}
			yield(format.NewRecord(key, values[key], attributes, format.Stamp{}), nil)
		}
	}, func(_ int, segment []byte) error {
		run.segments = append(run.segments, slices.Clone(segment))
		return nil
	})
	require.NoError(t, err)
	object := &v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Packed: []string{""}, Defaults: defaults}}
	object.Extensions = state.RestoredExtensions(nil, lsm.Restored(object.Spec.Packed, upload.Run, func(yield func(*format.Record) bool) {
		for _, e := range upload.Entries {
			e.Records(&upload.Run)(yield)
		}
	}), 0, 0)
	source, err := Open(object, run)
	require.NoError(t, err)
	return source, run
}

func TestGlobsSelectTheSameKeysWhetherTheyArePackedOrNot(t *testing.T) {
	values, defaults := data{}, data{"a/1": "", "d": ""}
	for _, key := range []string{"a", "a.json", "a/1", "a/2", "a/b/1", "a/b/2", "a/b/3", "a/c", "a0", "b/1", "c"} {
		values[key] = strings.Repeat("x", 400_000) // one to a block
	}
	plain := SourceOf(&v1alpha1.AppState{Data: values, Spec: v1alpha1.AppStateSpec{Defaults: defaults}})
	packed, run := pack(t, values, nil, defaults)
	for glob, fetches := range map[string]int{"*": 7, "*/*": 10, "*/*/*": 11, "a/*": 5, "a/b/?": 3, "a[^x]1": 8, "b*": 2, "z*": 0} {
		want, err := Select(t.Context(), plain, nil, []string{glob})
		require.NoError(t, err)
		run.fetched = 0
		got, err := Select(t.Context(), packed, nil, []string{glob})
		require.NoError(t, err)
		assert.Equal(t, want, got, glob)
		assert.LessOrEqual(t, run.fetched, fetches, glob)
	}
	assert.Equal(t, len(values)+1, packed.Count(t.Context()))
}

func TestExpiredKeyIsAsIfDeletedAndTheNextExpiryIsKnown(t *testing.T) {
	source, _ := pack(t, data{"gone": "x", "back": "x", "soon": "x", "not/selected": "x"},
		map[string]time.Duration{"gone": 0, "back": -time.Second, "soon": time.Hour, "not/selected": time.Minute}, data{"back": "default"})
	start := time.Now()
	content, _, err := NewRenderer(source, nil, Fields{}).Render(t.Context(), v1alpha1.Projection{Keys: []string{"*", "gone"}})
	require.NoError(t, err)
	assert.Equal(t, data{"back": "default", "soon": "x"}, content.Data)
	assert.WithinRange(t, source.NextExpiry(), start.Add(time.Hour), time.Now().Add(time.Hour))
}
