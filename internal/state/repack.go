package state

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// maxPrefixes is the CRD's limit.
const maxPrefixes = 8

func (o *Object) wantedPacking() lsm.Packing { return o.Keys.Packed.Packing.Wanted(o.Spec.Packed) }

// WantsPacking reports whether spec.packed covers keys that are not packed yet.
func (o *Object) WantsPacking() bool { return !o.Keys.Packed.Packing.IncludesAll(o.Spec.Packed) }

// WantsUnpacking reports whether keys are packed that should not be.
func (o *Object) WantsUnpacking() bool { return !o.wantedPacking().IncludesAll(o.Keys.Packed.Packing) }

// PackPerSpec moves the keys that spec.packed covers out of data. No version changes.
func (d *Draft) PackPerSpec() error {
	if !d.WantsPacking() {
		return nil
	}
	return d.pack(d.Spec.Packed)
}

// pack moves more keys out of data.
func (d *Draft) pack(more lsm.Packing) error {
	p := &d.Keys.Packed
	if p.Packing, d.changed = lsm.PackingOf(p.Packing, more), true; len(p.Packing) > maxPrefixes {
		return fmt.Errorf("more than %d prefixes would be packed: the keys under one that spec.packed has dropped must first fit in data", maxPrefixes)
	}
	for r := range d.Base.Keys.plain.All {
		if !p.Packing.Covers(r.Key) || r.IsDefault() {
			continue
		}
		d.Keys.removePlain(r)
		if value, ok := d.Spec.Defaults[r.Key]; ok {
			d.Keys.putPlain(format.NewDefault(r.Key, value, format.Attributes{}, d.Stamp))
		}
		d.putPacked(nil, r.AsPacked())
	}
	if size, limit := d.packedSize(); size.Keys > limit.Keys || size.Bytes > limit.Bytes {
		return fmt.Errorf("%d keys of %d bytes would be packed, and the limits are %d and %d", size.Keys, size.Bytes, limit.Keys, limit.Bytes)
	}
	return nil
}

// UnpackPerSpec moves the keys that spec.packed no longer covers back into data, if they
// fit. No version changes.
func (d *Draft) UnpackPerSpec() error {
	if !d.WantsUnpacking() {
		return nil
	}
	p, wanted := &d.Keys.Packed, d.wantedPacking()
	if slices.ContainsFunc(slices.Collect(p.Blocks()), func(b format.Block) bool { return !p.IsLoaded(b) }) {
		return errors.New("unpacking needs every packed key, and only some are loaded: run kubectl appstate compact")
	}
	// What stays is the keys that both cover.
	kept := lsm.PackingOf(slices.DeleteFunc(slices.Concat(p.Packing, wanted), func(prefix string) bool {
		return !p.Packing.Includes(prefix) || !wanted.Includes(prefix)
	}))
	for r, err := range d.Base.Keys.Packed.List("", d.Base.Keys.Packed.Loaded) {
		if kept.Covers(loaded(r, err).Key) {
			continue
		}
		d.Keys.putPlain(r.Unpacked(d.Stamp))
		d.putPacked(r, format.Tombstone(r.Key))
		if d.CheckLimits() != nil {
			return fmt.Errorf("the keys that spec.packed no longer covers do not fit in data, which holds %d keys and %d bytes", v1alpha1.MaxKeys, v1alpha1.MaxObjectBytes)
		}
	}
	if p.Packing, d.changed = kept, true; kept != nil {
		return nil
	}
	d.written = nil
	return d.EditManifest(func(p *lsm.Packed) error { p.Clear(); return nil })
}

// AsPacked returns the object as it will be once a write has packed the keys that spec.packed
// covers. It is for dry runs, which would otherwise take those for plain keys.
func (o *Object) AsPacked() *Object {
	if !o.WantsPacking() || o.Damage != nil {
		return o
	}
	d := o.Edit(TxInfoAt(time.Now()))
	if d.PackPerSpec() != nil {
		return o
	}
	return d.Finish()
}
