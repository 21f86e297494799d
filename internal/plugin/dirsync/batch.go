package dirsync

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
)

const (
	// The bounds on the files that are read at a time, and share a commit.
	maxBatchBytes = 2 << 20
	maxBatchFiles = 2500
	// pushSlice is for how long a pass starts new batches before it looks for newer changes.
	pushSlice = 200 * time.Millisecond
)

// The ranks of pushes, in the order in which they go.
const (
	rankEdit = iota
	rankNew
	rankRetry
)

func (p *pass) rank(c *change) int {
	switch {
	case p.before[c.path].failure.sides == c.sides:
		return rankRetry
	case c.remote == volume.Absent:
		return rankNew
	}
	return rankEdit
}

// push updates keys to match their files, in one commit if it can.
func (p *pass) push(ctx context.Context) {
	// In each rank, what adds the fewest bytes comes first: it makes room, or is likeliest to fit.
	growth := func(c *change) int64 { return c.size - int64(len(c.content)) }
	slices.SortStableFunc(p.pushes, func(a, b *change) int {
		return cmp.Or(cmp.Compare(p.rank(a), p.rank(b)), cmp.Compare(growth(a), growth(b)))
	})
	rest := slices.DeleteFunc(p.pushes, func(c *change) bool { return !p.validated(c) })
	for began := time.Now(); len(rest) > 0 && ctx.Err() == nil && (time.Since(began) < pushSlice || !p.shutdownAt.IsZero()); {
		n, total := 1, rest[0].size
		for ; n < min(len(rest), maxBatchFiles) && total+rest[n].size <= maxBatchBytes; n++ {
			if p.rank(rest[n]) == rankRetry && p.rank(rest[0]) != rankRetry {
				break
			}
			total += rest[n].size
		}
		p.pushBatch(ctx, rest[:n])
		rest = rest[n:]
	}
	for _, c := range rest {
		p.postpone(c, p.now)
	}
}

// pushBatch sends the changes that the AppState can take. The others are found by dry
// runs, so they cost no request.
func (p *pass) pushBatch(ctx context.Context, changes []*change) {
	defer func() {
		for _, c := range changes {
			c.content = nil
		}
	}()
	for rest := p.read(changes); len(rest) > 0; {
		snapshot := p.store.Snapshot()
		n := len(rest)
		if p.dryRun(snapshot, rest...) != nil {
			n = sort.Search(n, func(i int) bool { return p.dryRun(snapshot, rest[:i+1]...) != nil })
		}
		if n > 0 {
			p.send(ctx, rest[:n])
			rest = rest[n:]
			continue
		}
		rest = slices.DeleteFunc(rest, func(c *change) bool {
			err := p.dryRun(snapshot, c)
			if err != nil {
				p.pushFailed(c, err)
			}
			return err != nil
		})
	}
}

// read returns the changes whose files could be read and may be published, with their content.
func (p *pass) read(changes []*change) (read []*change) {
	errs := inParallel(len(changes), func(i int) (err error) {
		if c := changes[i]; c.local != volume.Absent {
			c.content, err = p.volume.Read(c.path, c.local)
		}
		return err
	})
	for i, c := range changes {
		if errs[i] != nil {
			p.fail(c, errs[i])
		} else if reason := p.holdsBack(c.path, c.content); reason == nil || c.local == volume.Absent {
			read = append(read, c)
		} else if c.remote == volume.Absent {
			p.skip(c.path, reason)
		} else {
			p.fail(c, reason) // its key goes stale, which other pods would not notice
		}
	}
	return read
}

func (p *pass) dryRun(snapshot *store.Snapshot, changes ...*change) error {
	return snapshot.DryRun(func(tx *store.Tx) error {
		for _, c := range changes {
			c.outdated = snapshot.Outdated()
			if _, err := p.write(tx, c); err != nil {
				return err
			}
		}
		return nil
	})
}
