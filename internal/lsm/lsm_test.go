package lsm_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

func carryOut(t *testing.T, p *lsm.Packed, m *lsm.Merge) {
	reservation := format.Reservation{RunSegments: format.RunSegments{ID: format.NewRunID(), Segments: 1}}
	m.Describe(&reservation)
	require.NoError(t, p.Reserve(reservation, "owner"))
	upload, err := format.BuildRun(reservation.ID, m.Records(p.Loaded), func(int, []byte) error { return nil })
	require.NoError(t, err)
	require.NoError(t, p.Install(m, upload))
	p.Forget(p.Retired)
	p.Finish()
}

func contentOf(t *testing.T, p *lsm.Packed) map[string]string {
	content := map[string]string{}
	for r, err := range p.List("", p.Loaded) {
		require.NoError(t, err)
		content[r.Key] = r.Value
	}
	return content
}

func TestPlannedFlushesAndMergesKeepEveryKeyAndFewRuns(t *testing.T) {
	random, p, want := rand.New(rand.NewPCG(1, 2)), &lsm.Packed{Packing: lsm.Packing{""}}, map[string]string{}
	earlier, wantEarlier, merges := *p, map[string]string{}, 0
	for step := range 3000 {
		key := fmt.Sprint(random.IntN(700))
		old, err := p.Get(key, p.Loaded)
		require.NoError(t, err)
		if delete(want, key); random.IntN(5) == 0 {
			p.Put(old, format.Tombstone(key))
		} else {
			want[key] = strings.Repeat("v", random.IntN(3000))
			p.Put(old, format.NewRecord(key, want[key], format.Attributes{}, format.NewStamp()))
		}
		p.Finish()
		if flush := p.PlanFlush(time.Now()); flush != nil {
			carryOut(t, p, flush)
		}
		if merge := p.PlanMerge(time.Now()); merge != nil {
			carryOut(t, p, merge)
			merges++
		}
		require.Less(t, len(p.Runs), 10)
		if step%250 == 0 {
			require.Equal(t, want, contentOf(t, p))
			require.Equal(t, len(want), p.Totals.Keys)
			require.Equal(t, wantEarlier, contentOf(t, &earlier), "a copy stays as it was")
			touched := lsm.TouchedKeys(&earlier, p, "")
			for key, value := range want {
				if was, ok := wantEarlier[key]; !ok || was != value {
					require.Contains(t, touched, key)
				}
			}
			earlier, wantEarlier = *p, maps.Clone(want)
		}
	}
	assert.Positive(t, merges)
}
