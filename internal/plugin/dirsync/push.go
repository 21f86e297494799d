package dirsync

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
)

// errRemoteChanged means that a key, or the whole AppState, changed after the pass saw it.
var errRemoteChanged = errors.New("the AppState changed meanwhile")

// send notes a batch in the saved state, and commits it.
func (p *pass) send(ctx context.Context, batch []*change) {
	p.prepareVersions()
	for _, c := range batch {
		c.firstTry = p.state.noteSent(c.path, c.local)
	}
	// The push goes ahead even if Sent cannot be saved. A crash could then cause a needless
	// conflict, which is better than holding edits back because the disk is full.
	p.trySave()
	p.commit(ctx, batch)
}

// commit writes a batch. If that is refused as a whole, it tries each half.
func (p *pass) commit(ctx context.Context, batch []*change) {
	errs := make([]error, len(batch))
	err := p.update(ctx, func(tx *store.Tx) error {
		for i, c := range batch {
			// The function is called again only if its last attempt was not committed.
			p.state.versions.remove(c.path, c.version)
			if c.version, errs[i] = p.write(tx, c); c.version != "" {
				p.state.versions.add(c.path, c.version)
			}
			if errors.Is(errs[i], store.ErrTooLarge) {
				return errs[i] // The store may yet make room, by packing keys.
			}
		}
		p.saveVersions()
		return nil
	})
	if len(batch) > 1 && (errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrInvalid)) {
		p.commit(ctx, batch[:len(batch)/2])
		p.commit(ctx, batch[len(batch)/2:])
		return
	}

	for i, c := range batch {
		err := cmp.Or(err, errs[i])
		if err == nil {
			p.pushed(c)
			continue
		}
		if errors.Is(err, store.ErrOutcomeUnknown) {
			p.inFlightUntil = time.Now().Add(p.timing.maxInFlight)
		} else {
			p.state.versions.remove(c.path, c.version)
			if c.firstTry {
				p.state.forgetSent(c.path, c.local)
			}
		}
		p.pushFailed(c, err)
	}
}

func (p *pass) pushed(c *change) {
	p.state.setBase(c.path, c.local)
	delete(p.unsettled, c.path)
	p.writtenPaths = append(p.writtenPaths, c.path)
	if c.local != volume.Absent {
		p.Log.Info("Published", "path", c.path, "bytes", len(c.content))
		return
	}
	p.Log.Info("Deleted", "path", c.path)
	// The key may have a default, which is then due to come back.
	p.nextSync = p.now
}

// write changes a key only if it still has the content that the decision saw. It returns
// the key's new version, which is empty for a deletion.
func (p *pass) write(tx *store.Tx, c *change) (store.Version, error) {
	key, remote := p.Prefix+c.path, volume.Absent
	if entry, err := tx.Get(key); err == nil {
		remote = volume.Sum(entry.Value)
	}
	switch {
	case remote != c.remote:
		return "", errRemoteChanged
	case c.local == volume.Absent:
		return "", tx.Delete(key)
	}
	if err := tx.Put(key, c.content); err != nil {
		return "", err
	}
	written, err := tx.Get(key)
	return written.Version, err
}

// update runs a transaction on the AppState that the pass saw, and never on a later one of its name.
func (p *pass) update(ctx context.Context, fn func(*store.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.timing.commit)
	defer cancel()
	replaced := func() bool { return string(p.store.Snapshot().UID()) != p.uid }
	if replaced() {
		return errRemoteChanged
	}
	err := p.handle.Update(ctx, func(tx *store.Tx) error {
		if replaced() {
			return errRemoteChanged
		}
		return fn(tx)
	})
	if errors.Is(err, store.ErrNotLeader) {
		p.err = err
	}
	return err
}

// interrupted reports whether a write timed out or lost its reply, as opposed to being refused.
func interrupted(err error) bool {
	return errors.Is(err, store.ErrOutcomeUnknown) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

func (p *pass) pushFailed(c *change, err error) {
	if errors.Is(err, errRemoteChanged) || errors.Is(err, store.ErrNoAppState) {
		p.postpone(c, p.now)
	} else {
		p.fail(c, err)
	}
}
