package dirsync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// The copies of losing content in an AppState, and the bounds on all of them together.
const (
	conflictPrefix   = v1alpha1.ReservedPrefix + "conflicts/"
	maxConflicts     = 32
	maxConflictBytes = 256 << 10
)

// emptySlots deals with the files that moves have displaced. One that differs from the
// base has lost a conflict, whether it was written before the move or after.
func (p *pass) emptySlots(ctx context.Context) {
	p.state.drop(func(m *move) bool { return p.emptySlot(ctx, m) })
}

// emptySlot empties a move's slot if the time has come, and reports whether it is empty.
func (p *pass) emptySlot(ctx context.Context, m *move) bool {
	if m.heldUntil.After(p.now) && p.shutdownAt.IsZero() {
		p.nextCleanup = waiting.Earliest(p.nextCleanup, m.heldUntil)
		return false
	}
	age, again := m.age(), time.Now().Add(p.timing.hold)
	occupant, err := p.volume.Inspect(m.Slot)
	switch {
	case errors.Is(err, volume.ErrChanged):
		p.nextCleanup = waiting.Earliest(p.nextCleanup, again)
		return false
	case err != nil:
		return p.keep(m, "", err)
	case occupant.Digest == volume.Absent:
		return true
	}

	if occupant.Digest == m.From || occupant.Digest == m.To {
		// Whoever opened the file just before the move may write to it yet.
		if occupant.Openness == volume.Closed && age >= p.timing.hold || occupant.Openness == volume.MaybeOpen && age >= p.timing.holdUnknown {
			p.volume.Discard(m.Slot)
			return true
		}
		m.heldUntil, p.nextCleanup = again, waiting.Earliest(p.nextCleanup, again)
		return false
	}

	writing := occupant.Openness == volume.StillOpen ||
		occupant.Openness == volume.MaybeOpen && time.Since(occupant.Modified).Abs() < p.timing.hold
	if writing && p.shutdownAt.IsZero() {
		p.nextCleanup = waiting.Earliest(p.nextCleanup, again)
		return false
	}
	key, err := p.upload(ctx, m, occupant.Digest)
	if interrupted(err) || errors.Is(err, errRemoteChanged) || errors.Is(err, volume.ErrChanged) {
		p.troubles[m.Path] = fmt.Errorf("keep the content that lost a conflict: %w", err)
		p.nextSync = waiting.Earliest(p.nextSync, again)
		return false
	}
	return p.keep(m, key, err)
}

// keep saves content that lost a conflict on disk, and logs that. The AppState has a
// copy under key, unless refusal says why not.
func (p *pass) keep(m *move, key string, refusal error) bool {
	file, err := p.volume.Keep(m.Slot, m.Path)
	switch {
	case err != nil:
		p.troubles[m.Path] = fmt.Errorf("put aside the content that lost a conflict: %w", err)
	case refusal != nil:
		p.Log.Warn("Conflict: the local content lost, and is kept on disk only", "path", m.Path, "file", file, "reason", refusal)
		p.monitor.conflict(p.uid, m.Path, "")
	default:
		p.Log.Warn("Conflict: the local content lost, and is kept", "path", m.Path, "file", file, "key", key)
		p.monitor.conflict(p.uid, m.Path, key)
	}
	return err == nil
}

// upload copies content that lost a conflict to the AppState, evicting the oldest copies if need be.
// Doing so again after a crash writes the same key.
func (p *pass) upload(ctx context.Context, m *move, digest volume.Digest) (string, error) {
	if p.ReadOnly {
		return "", errors.New("the sync is read-only")
	}
	content, err := p.volume.ReadSlot(m.Slot, digest)
	if err != nil {
		return "", err
	}
	if err := p.holdsBack(m.Path, content); err != nil {
		return "", err
	}
	if len(content) > maxConflictBytes {
		return "", fmt.Errorf("it has %d bytes, and the limit for copies in the AppState is %d", len(content), maxConflictBytes)
	}
	key := volume.Shorten(conflictPrefix+string(m.Slot)+"/"+p.Prefix+m.Path, v1alpha1.MaxKeyBytes)
	return key, p.update(ctx, func(tx *store.Tx) error {
		count, size := 1, len(content)
		for _, other := range slices.Backward(tx.List(conflictPrefix)) {
			if other.Key == key {
				continue
			}
			if count, size = count+1, size+len(other.Value); count > maxConflicts || size > maxConflictBytes {
				if err := tx.Delete(other.Key); err != nil {
					return err
				}
			}
		}
		return tx.Put(key, content)
	})
}
