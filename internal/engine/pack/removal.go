package pack

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// promptUpload is how long an upload of deletions takes at most, while its store and the server are well.
const promptUpload = 3 * time.Second

// ErrOtherUpload means that another transaction may be making the same deletions, or has made them.
var ErrOtherUpload = errors.New("another transaction is being uploaded")

// UploadRemoval is [Packer.Upload] for deletions that every open store would make at once. The
// first to commit its reservation uploads them, and the others fail with [ErrOtherUpload].
// A reservation does not say what it is for, so any transaction's upload has that effect.
func (p *Packer) UploadRemoval(ctx context.Context, urgency commit.Urgency, removal *state.Draft) (*Upload, error) {
	halfway := (removal.Base.Keys.Count() + removal.Keys.Count()) / 2
	return p.upload(ctx, urgency, removal, func(d *state.Draft) bool {
		gone := d.Keys.Count() <= halfway && halfway < removal.Base.Keys.Count()
		return gone || slices.ContainsFunc(d.Keys.Packed.Reserved, func(r format.Reservation) bool {
			return isWorthAwaiting(r, urgency, d.Now)
		})
	})
}

// isWorthAwaiting reports whether a reservation is a transaction's, and is not late. An urgent
// removal does not wait for the budget, and so not for an upload that does.
func isWorthAwaiting(r format.Reservation, urgency commit.Urgency, now time.Time) bool {
	// This is when the reservation was made, plus what [pay] has allowed for the budget.
	start := r.Deadline.Add(-uploadTimeout)
	return !r.Flush && !isMerge(r) && now.Sub(start) < promptUpload && (urgency != commit.Urgent || start.Sub(now) < promptUpload)
}
