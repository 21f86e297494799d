package importer

import (
	"context"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/segment"
)

// cleanupTimeout bounds the deletion of what a failed restore has uploaded.
const cleanupTimeout = 10 * time.Second

// upload is the segments of a restore. They are created before the AppState that lists them.
type upload struct {
	segments *segment.Client
	names    format.RunSegments
}

// create uploads the export's packed keys.
func (u *upload) create(ctx context.Context, im *Import) (format.Run, error) {
	u.names.ID = format.NewRunID()
	size, _ := im.export.PackedSize()
	done := 0
	records := func(yield func(*format.Record, error) bool) {
		for r := range im.export.PackedRecords() {
			if !yield(r, nil) {
				return
			}
			done += len(r.Key) + len(r.Value)
		}
	}
	return format.StreamRun(u.names.ID, records, u.segments.Creator(ctx, format.SegmentOwner{Name: im.Name}, u.names.ID, func(segment, _ int) error {
		u.names.Segments = segment + 1
		im.Report.Progress(done, size.Bytes)
		return nil
	}))
}

// discard deletes the segments, once it is certain that no AppState lists them.
func (u *upload) discard(ctx context.Context, im *Import) {
	if u.names.Segments == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := u.segments.Delete(ctx, u.names); err != nil {
		im.Report.Warnf("some segments are left over, which the next restore removes: %v", err)
	}
}

// adoptSegments makes the restored AppState the owner of its segments, and gives them its
// labels. If that fails, its next writer does it.
func (im *Import) adoptSegments(ctx context.Context) {
	if len(im.export.Packed) == 0 {
		return
	}
	handle, err := im.Open(ctx, false, store.OnlyKeys())
	if err == nil {
		defer handle.Close()
		err = handle.Compact(ctx)
	}
	if err != nil {
		im.Report.Warnf("the keys are restored, but run kubectl appstate compact: %v", err)
	}
}

// deleteStrays deletes the segments that an earlier try uploaded before it was killed. They have
// no owner, so nothing else would.
func (im *Import) deleteStrays(ctx context.Context, o *objects.Client) {
	if len(im.export.Packed) == 0 {
		return
	}
	if _, err := o.DeleteStrays(ctx, im.Name); err != nil {
		im.Report.Warnf("the keys are restored, but segments of an earlier try may be left, which kubectl appstate compact removes: %v", err)
	}
}
