package pack

import (
	"cmp"
	"context"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// misfitError says why keys cannot be moved in or out.
type misfitError struct{ error }

func (e misfitError) Unwrap() error { return outcome.ErrTooLarge }

// repack makes the packed prefixes those of spec.packed, as far as the keys fit.
func (p *Packer) repack(ctx context.Context) error {
	// A writer that packed keys without the right to create segments would soon be stuck.
	if p.replica.Current().WantsPacking() {
		if err := p.segments.MayCreate(ctx); err != nil {
			return err
		}
	}
	// Either move can make room for the other.
	packErr, unpackErr := p.move(ctx, (*state.Draft).PackPerSpec), p.move(ctx, (*state.Draft).UnpackPerSpec)
	if packErr != nil && unpackErr == nil {
		return p.move(ctx, (*state.Draft).PackPerSpec)
	}
	return unpackErr
}

// move commits a move of keys, and first uploads them if the journal cannot take them.
func (p *Packer) move(ctx context.Context, move func(*state.Draft) error) error {
	var (
		upload  *Upload
		tooMany *state.Draft
		result  error
	)
	defer func() { upload.Release() }()
	request := p.writer.NewRequest(ctx, commit.Ordinary, func(d *state.Draft) commit.Verdict {
		if tooMany, result = nil, cmp.Or(d.Check(nil), d.Unwritable); result != nil {
			return commit.Reject
		} else if err := move(d); err != nil {
			result = misfitError{err}
			return commit.Reject
		} else if d.Overflows() && !upload.AttachTo(d) {
			tooMany = d
			return commit.HandBack
		}
		return commit.Accept
	})
	for {
		err := request.Submit()
		if err != nil || tooMany == nil {
			return cmp.Or(err, result)
		}
		upload.Release()
		if upload, err = p.Upload(ctx, commit.Ordinary, tooMany); err != nil {
			return err
		}
	}
}

// FoldersAreDue is [state.Object.FoldersAreDue], unless packing them has failed lately.
func (p *Packer) FoldersAreDue(o *state.Object) bool {
	return o.FoldersAreDue() && !p.backingOff(packingFolders)
}

// PackFolders packs the keys that have a "/", unless spec.packed is set.
func (p *Packer) PackFolders(ctx context.Context) error {
	select {
	case p.catchingUp <- struct{}{}:
		defer func() { <-p.catchingUp }()
	case <-ctx.Done():
		return outcome.Interrupted(ctx, nil)
	}
	current := p.replica.Current()
	if current.Keys.Packed.Packing.HasFolders() {
		return nil // another caller was first
	} else if err := current.CheckFolders(); err != nil {
		return err
	}
	// A writer that packed keys without the right to create segments would soon be stuck.
	err := p.segments.MayCreate(ctx)
	if err == nil {
		err = p.move(ctx, (*state.Draft).PackFolders)
	}
	return p.noteResult(ctx, packingFolders, err)
}
