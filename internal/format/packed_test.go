package format

import (
	"bytes"
	"encoding/base64"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func discard(int, []byte) error { return nil }

func TestAnExplosiveSegmentIsRefusedInBoundedMemory(t *testing.T) {
	var frame bytes.Buffer
	encoder, err := zstd.NewWriter(&frame, zstd.WithEncoderLevel(zstd.SpeedFastest))
	require.NoError(t, err)
	for range 16 {
		_, err = encoder.Write(make([]byte, 1<<20))
		require.NoError(t, err)
	}
	require.NoError(t, encoder.Close())
	bomb := bytes.Repeat(frame.Bytes(), 256) // 4 GiB

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = Block{Entries: 1, Bytes: 1 << 20, hash: hashOf(bomb)}.Decode(bomb)
	runtime.ReadMemStats(&after)
	require.ErrorIs(t, err, ErrCorrupt)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20))
}

func sampleEntries() []byte {
	rich := &Record{Key: "b", Value: "\xff", source: inBinaryData, Stamp: NewStamp(), Attributes: Attributes{Expires: 7, Holder: "s", Flags: 1 << 63}}
	return appendEntry(appendEntry(appendEntry(nil, NewRecord("a", "1", Attributes{}, Stamp{})), rich), Tombstone("c"))
}

func FuzzJournal(f *testing.F) {
	f.Add(sampleEntries())
	f.Fuzz(func(t *testing.T, journal []byte) {
		first, err := ParseJournal(base64.StdEncoding.EncodeToString(journal))
		if err != nil {
			return
		}
		records := slices.Collect(first.Records(&Run{}))
		second, err := ParseJournal(EncodeJournal(slices.Values(records)))
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(records, slices.Collect(second.Records(&Run{})), SameEntry))
	})
}

func FuzzSegment(f *testing.F) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(f, err)
	f.Add(encoder.EncodeAll(sampleEntries(), nil), uint16(len(sampleEntries())), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, length uint16, entries uint8) {
		e, err := Block{Until: "\xff", Entries: int(entries), Bytes: int(length), hash: hashOf(data)}.Decode(data)
		if err != nil {
			require.ErrorIs(t, err, ErrCorrupt)
			return
		}
		for i := range int(entries) {
			require.Equal(t, i, e.Search(e.Record(i, &Run{}).Key))
		}
	})
}

func FuzzManifest(f *testing.F) {
	u, err := BuildRun(NewRunID(), func(yield func(*Record, error) bool) {
		_ = yield(NewRecord("jobs/a", strings.Repeat("a", blockBytes), Attributes{}, Stamp{}), nil) && yield(NewRecord("jobs/b", "", Attributes{}, Stamp{}), nil)
	}, discard)
	require.NoError(f, err)
	f.Add((&Manifest{
		Owner: "u", Runs: []Run{u.Run}, Retired: []RunSegments{{ID: NewRunID(), Segments: 2}},
		Reserved: []Reservation{{RunSegments: RunSegments{ID: NewRunID(), Segments: 1}, Deadline: time.UnixMilli(5), Flush: true, Inputs: []RunID{u.Run.ID}}},
	}).encode())
	f.Fuzz(func(t *testing.T, manifest []byte) {
		first, err := ParseManifest(base64.StdEncoding.EncodeToString(manifest))
		if err != nil {
			return
		}
		second, err := ParseManifest(base64.StdEncoding.EncodeToString(first.encode()))
		require.NoError(t, err)
		first.text, second.text = "", ""
		require.Equal(t, first, second)
	})
}
