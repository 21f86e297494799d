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

// WantsPacking reports whether spec.packed covers keys that are not packed yet.
func (o *Object) WantsPacking() bool {
	return slices.ContainsFunc(o.Spec.Packed, func(p string) bool { return !o.Keys.Packed.Prefixes.Include(p) })
}

// WantsUnpacking reports whether keys are packed that spec.packed does not cover.
func (o *Object) WantsUnpacking() bool {
	return slices.ContainsFunc(o.Keys.Packed.Prefixes, func(p string) bool { return !lsm.Prefixes(o.Spec.Packed).Include(p) })
}

// PackPerSpec moves the keys that spec.packed covers out of data. No version changes.
func (d *Draft) PackPerSpec() error {
	if !d.WantsPacking() {
		return nil
	}
	p := &d.Keys.Packed
	if p.Prefixes, d.changed = lsm.PrefixesOf(p.Prefixes, d.Spec.Packed), true; len(p.Prefixes) > maxPrefixes {
		return fmt.Errorf("more than %d prefixes would be packed: the keys under one that spec.packed has dropped must first fit in data", maxPrefixes)
	}
	for r := range d.Base.Keys.plain.All("") {
		if !p.Prefixes.Cover(r.Key) || r.IsDefault() {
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
	p, wanted := &d.Keys.Packed, lsm.PrefixesOf(d.Spec.Packed)
	if slices.ContainsFunc(slices.Collect(p.Blocks()), func(b format.Block) bool { return !p.IsLoaded(b) }) {
		return errors.New("unpacking needs every packed key, and only some are loaded: run kubectl appstate compact")
	}
	// What stays is the keys that both cover.
	kept := lsm.PrefixesOf(slices.DeleteFunc(slices.Concat(p.Prefixes, wanted), func(prefix string) bool {
		return !p.Prefixes.Include(prefix) || !wanted.Include(prefix)
	}))
	for r, err := range d.Base.Keys.Packed.List("", d.Base.Keys.Packed.Loaded) {
		if kept.Cover(loaded(r, err).Key) {
			continue
		}
		d.Keys.putPlain(r.Unpacked(d.Stamp))
		d.putPacked(r, format.Tombstone(r.Key))
		if d.CheckLimits() != nil {
			return fmt.Errorf("the keys that spec.packed no longer covers do not fit in data, which holds %d keys and %d bytes", v1alpha1.MaxKeys, v1alpha1.MaxObjectBytes)
		}
	}
	if p.Prefixes, d.changed = kept, true; kept != nil {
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
