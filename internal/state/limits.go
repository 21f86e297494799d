package state

import (
	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/outcome"
)

const (
	// maxDraftBytes bounds the size of a draft's plain keys while it is being edited.
	maxDraftBytes = 16 << 20
	// leewayBytes is how far past its limit an object may grow for the sake of locks and of
	// the journal. The rest of the way to etcd's limit is for elections and status.
	leewayBytes = 32 << 10
)

// CheckLimits says which limit the edits pass, if any. Edits that add nothing are within the limits
// even in an object that is too large, so that it can be emptied.
func (d *Draft) CheckLimits() error {
	if err := d.checkPlain(d.plainSize()); err != nil {
		return err
	}
	if size, limit := d.packedSize(); size.Keys > limit.Keys || size.Bytes > limit.Bytes {
		return outcome.TooManyPacked(size)
	}
	return nil
}

func (d *Draft) checkPlain(size format.Size) error {
	limit := v1alpha1.MaxObjectBytes
	if d.Urgent {
		limit += leewayBytes
	}
	if size.Keys > v1alpha1.MaxKeys || size.Bytes > max(limit, d.Base.plainSize().Bytes) {
		return outcome.TooLarge(size)
	}
	return nil
}

// plainSize leaves out the journal and the manifest, which [Draft.Overflows] keeps within bounds.
func (o *Object) plainSize() format.Size {
	size := o.Size()
	size.Bytes -= o.Keys.Packed.ExtensionBytes()
	return size
}

func (d *Draft) packedSize() (size, limit format.Size) {
	now, before := d.Keys.Packed.Totals, d.Base.Keys.Packed.Totals
	return format.Size{Bytes: now.Bytes, Keys: now.Keys},
		format.Size{Bytes: max(v1alpha1.MaxPackedBytes, before.Bytes), Keys: max(v1alpha1.MaxPackedKeys, before.Keys)}
}

// checkGrowth refuses a value before it is copied. Since later edits may make room, it refuses only
// a value that could never be committed, or any value once the draft is far past a limit.
func (d *Draft) checkGrowth(key string, length int) error {
	size, limit := d.packedSize()
	written := d.writtenValues + length
	switch {
	case d.Keys.Packed.Packing.Covers(key):
		if earlier := d.written[key]; earlier != nil {
			written -= len(earlier.Value)
		}
	case d.foldersMayPack() && lsm.InFolder(key):
		// The key will be packed if that makes room for it.
		size.Keys, written = size.Keys+d.Keys.inFolders.Keys, written+d.folderValues
		if earlier := d.Keys.plain.Get(key); earlier != nil && earlier.Stamp == d.Stamp {
			written -= len(earlier.Value)
		}
	default:
		size := d.plainSize()
		if d.foldersMayPack() {
			size = d.Envelope.Size(d.Keys.outside)
		}
		if size.Bytes += length; length > max(v1alpha1.MaxObjectBytes, d.Base.Size().Bytes) || size.Bytes > maxDraftBytes {
			return outcome.TooLarge(size)
		}
		return nil
	}
	if written > v1alpha1.MaxPackedWriteBytes {
		return &outcome.TooLargeError{Bytes: written, Keys: size.Keys, MaxBytes: v1alpha1.MaxPackedWriteBytes, MaxKeys: v1alpha1.MaxPackedKeys}
	} else if size.Keys > 2*limit.Keys {
		return outcome.TooManyPacked(size)
	}
	return nil
}
