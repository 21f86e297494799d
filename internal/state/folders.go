package state

import (
	"fmt"

	"github.com/appstate-dev/appstate/internal/lsm"
)

// This file decides when the keys that have a "/" pack themselves.

// FolderBytes is the length of those keys and their values past which they do.
const FolderBytes = 32 << 10

// foldersMayPack reports whether spec leaves that to the library, and it has not happened.
func (o *Object) foldersMayPack() bool {
	return o.Spec.Packed == nil && !o.Keys.Packed.Packing.IncludesAll(lsm.Folders)
}

// FoldersAreLarge reports whether the keys in folders pass [FolderBytes], and may still pack themselves.
func (o *Object) FoldersAreLarge() bool {
	return o.foldersMayPack() && o.Keys.inFolders.Bytes+o.Keys.Packed.Totals.Bytes > FolderBytes
}

// FoldersAreDue reports whether the keys in folders should be packed for their size alone. That would
// lock out the programs of earlier releases, so it is never true of an AppState that one has written.
func (o *Object) FoldersAreDue() bool {
	return o.FoldersAreLarge() && o.Meta.FolderManager == "" && o.WritersKnowFolders()
}

// NeedsFolders reports whether the edits pass the limits of plain keys, and would be within
// all limits if the keys in folders were packed.
func (d *Draft) NeedsFolders() bool {
	if !d.foldersMayPack() || d.Keys.inFolders.Keys == 0 || d.CheckLimits() == nil {
		return false
	}
	// Packed keys make the object have extensions, which take room too.
	outside := d.Keys.outside
	outside.ExtensionBytes = d.Sessions.ExtensionBytes() + 1
	packed, limit := d.packedSize()
	return d.checkPlain(d.Envelope.Size(outside)) == nil &&
		packed.Keys+d.Keys.inFolders.Keys <= limit.Keys && packed.Bytes+d.Keys.inFolders.Bytes <= limit.Bytes
}

// CheckFolders says why the keys in folders must stay in data, if they must.
func (o *Object) CheckFolders() error {
	if manager := o.Meta.FolderManager; manager != "" {
		return fmt.Errorf("the field manager %.128q owns one of them, and could no longer patch it", manager)
	}
	return nil
}

// PackFolders moves the keys in folders out of data, unless spec.packed is set. No version changes.
func (d *Draft) PackFolders() error {
	if !d.foldersMayPack() {
		return nil
	} else if err := d.CheckFolders(); err != nil {
		return err
	}
	return d.pack(lsm.Folders)
}

// CheckLimitsOnceFoldersPack is [Draft.CheckLimits] for a dry run, which packs nothing.
func (d *Draft) CheckLimitsOnceFoldersPack() error {
	err := d.CheckLimits()
	if !d.NeedsFolders() {
		return err
	} else if obstacle := d.CheckFolders(); obstacle != nil {
		return FoldersStay(err, obstacle)
	}
	return nil
}

// FoldersStay adds to the error of a write that does not fit why packing cannot make room for it.
func FoldersStay(tooLarge, obstacle error) error {
	return fmt.Errorf("%w; the keys that have a / cannot be packed to make room, since %s", tooLarge, obstacle.Error())
}
