package state

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// world is an AppState that packs every key, and its segments.
type world struct {
	t *testing.T
	*Object
}

func newWorld(t *testing.T) *world {
	o, err := Decode(`{"metadata":{"uid":"u","resourceVersion":"1"},"spec":{"packed":[""]}}`)
	require.NoError(t, err)
	w := &world{t: t, Object: o}
	w.commit(func(d *Draft) { require.NoError(t, d.PackPerSpec()) })
	return w
}

// commit stores an edit, and reads it back as another process would.
func (w *world) commit(edit func(*Draft)) {
	d := w.Edit(TxInfoAt(time.Now()))
	edit(d)
	written := d.Finish().Commit(format.NewCommitID(), "")
	read, err := Decode(string(written.Encode()))
	require.NoError(w.t, err)
	blocks := map[format.Block]*format.Entries{}
	for b := range written.Keys.Packed.Blocks() {
		blocks[b], err = written.Keys.Packed.Loaded(b)
		require.NoError(w.t, err)
	}
	w.Object = read.WithBlocks(blocks)
}

func (w *world) value(key string) string {
	if r := w.Keys.Get(key); r != nil {
		return r.Value
	}
	return "absent"
}

func discard(int, []byte) error { return nil }

// start reserves and uploads a merge, and returns the step that installs it.
func (w *world) start(plan func(*lsm.Packed) *lsm.Merge) (install func() error) {
	m, reservation := plan(&w.Keys.Packed), format.Reservation{RunSegments: format.RunSegments{ID: format.NewRunID(), Segments: 1}, Deadline: time.Now()}
	m.Describe(&reservation)
	u, err := format.BuildRun(reservation.ID, m.Records(w.Keys.Packed.Loaded), discard)
	require.NoError(w.t, err)
	w.commit(func(d *Draft) { require.NoError(w.t, reserve(d, reservation)) })
	return func() (err error) {
		w.commit(func(d *Draft) { err = d.Install(m, u) })
		return err
	}
}

func reserve(d *Draft, r format.Reservation) error {
	return d.EditManifest(func(p *lsm.Packed) error { return p.Reserve(r, d.Meta.UID) })
}

func flushWith(runs int) func(*lsm.Packed) *lsm.Merge {
	return func(p *lsm.Packed) *lsm.Merge { return p.Flush(runs) }
}

// upload runs a transaction, and uploads its writes.
func (w *world) upload(edit func(*Draft)) *format.UploadedRun {
	d := w.Edit(TxInfoAt(time.Now()))
	edit(d)
	records, _ := d.Written()
	u, err := format.BuildRun(format.NewRunID(), records, discard)
	require.NoError(w.t, err)
	w.commit(func(d *Draft) {
		require.NoError(w.t, reserve(d, format.Reservation{RunSegments: format.RunSegments{ID: u.Run.ID, Segments: 1}}))
	})
	return u
}

func putting(key, value string) func(*Draft) {
	return func(d *Draft) { d.Set(key, value, format.Attributes{}) }
}

func TestASlowFlushCannotBringBackAnOlderValue(t *testing.T) {
	overtakers := map[string]func(*world){
		"another flush": func(w *world) {
			w.commit(putting("k", "new"))
			require.NoError(t, w.start(flushWith(0))())
		},
		"a large write": func(w *world) {
			u := w.upload(putting("k", "new"))
			w.commit(func(d *Draft) { d.Set("k", "new", format.Attributes{}); require.True(t, d.Attach(u)) })
		},
	}
	for name, overtake := range overtakers {
		w := newWorld(t)
		w.commit(putting("k", "old"))
		install := w.start(flushWith(0))
		overtake(w)
		require.ErrorIs(t, install(), lsm.ErrCancelled, name)
		assert.Equal(t, "new", w.value("k"), name)
	}
}

func TestOnlyAMergeWithTheOldestRunDropsTombstones(t *testing.T) {
	w := newWorld(t)
	for _, edit := range []func(*Draft){putting("k", "1"), func(d *Draft) { d.Remove(d.Keys.Get("k")) }, putting("other", "1")} {
		w.commit(edit)
		require.NoError(t, w.start(flushWith(0))())
	}
	for _, entries := range []int{2, 1} {
		require.NoError(t, w.start(func(p *lsm.Packed) *lsm.Merge { return p.Merge(0, 2) })())
		assert.Equal(t, "absent", w.value("k"))
		assert.Equal(t, entries, w.Keys.Packed.Runs[0].Blocks[0].Entries)
	}
}

func TestAMergeIsRefusedOnceAnInputHasGone(t *testing.T) {
	w := newWorld(t)
	for _, value := range []string{"1", "2", "3"} {
		w.commit(putting("k", value))
		require.NoError(t, w.start(flushWith(0))())
	}
	older, newer := w.start(func(p *lsm.Packed) *lsm.Merge { return p.Merge(1, 3) }), w.start(func(p *lsm.Packed) *lsm.Merge { return p.Merge(0, 2) })
	require.NoError(t, newer())
	require.ErrorIs(t, older(), lsm.ErrCancelled)
	assert.Equal(t, "3", w.value("k"))
}

func TestARunIsReservedOnlyOnce(t *testing.T) {
	w := newWorld(t)
	again := format.Reservation{RunSegments: format.RunSegments{ID: w.upload(putting("k", "1")).Run.ID}}
	require.ErrorIs(t, reserve(w.Edit(TxInfoAt(time.Now())), again), lsm.ErrCancelled)
	w.commit(func(d *Draft) { d.Keys.Packed.Cancel(func(format.Reservation) bool { return true }) })
	require.ErrorIs(t, reserve(w.Edit(TxInfoAt(time.Now())), again), lsm.ErrCancelled)
}

func TestAnUploadHoldsNothingThatItsTransactionNoLongerWrites(t *testing.T) {
	w := newWorld(t)
	w.commit(putting("kept", "before"))
	require.NoError(t, w.start(flushWith(0))())
	kept := w.Keys.Version(w.Keys.Get("kept"))
	u := w.upload(func(d *Draft) {
		for _, key := range []string{"same", "differs", "kept", "never"} {
			d.Set(key, "first", format.Attributes{})
		}
	})
	var same string
	w.commit(func(d *Draft) {
		same = d.Keys.Version(d.Set("same", "first", format.Attributes{}))
		d.Set("differs", "second", format.Attributes{})
		require.True(t, d.Attach(u))
	})
	assert.Equal(t, []string{"first", "second", "before", "absent"}, []string{w.value("same"), w.value("differs"), w.value("kept"), w.value("never")})
	assert.Equal(t, []string{same, kept}, []string{w.Keys.Version(w.Keys.Get("same")), w.Keys.Version(w.Keys.Get("kept"))})
	assert.False(t, slices.ContainsFunc(slices.Collect(w.Keys.Packed.Journal().All), func(r *format.Record) bool { return r.Key == "same" }))
}

func TestAKeyHasChangedIfTheSameUploadsAreListedInAnotherOrder(t *testing.T) {
	w := newWorld(t)
	values, info := []string{"first", "second"}, TxInfoAt(time.Now())
	uploads := []*format.UploadedRun{w.upload(putting("k", values[0])), w.upload(putting("k", values[1]))}
	inOrder := func(order ...int) *Keys {
		o := w.Object
		for _, i := range order {
			d := o.Edit(info)
			putting("k", values[i])(d)
			require.True(t, d.Attach(uploads[i]))
			o = d.Finish()
		}
		return &o.Keys
	}
	assert.Len(t, maps.Collect(Changed(inOrder(0, 1), inOrder(1, 0), "")), 1)
}
