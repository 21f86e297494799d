package replica

import (
	"context"
	"errors"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Segments fetches the blocks of packed keys. A [segment.Client] is one.
type Segments interface {
	FetchAll(ctx context.Context, blocks []format.Block) (map[format.Block]*format.Entries, error)
}

// loading is the state of the goroutine that fetches what the head lacks. It is guarded by Replica.mu.
type loading struct {
	running bool
	// failure is that of the last try, and broken is set while that is one which will not pass.
	failure error
	broken  *segment.BlockError
	// progress is closed and replaced after each try, and whenever a state is published.
	progress chan struct{}
}

func (l *loading) notify() {
	close(l.progress)
	l.progress = make(chan struct{})
}

// publishHead publishes the head if it can be read, and else starts to load it. It needs r.mu.
func (r *Replica) publishHead(sameContent bool) {
	head, current, l := r.head, r.Current(), &r.loading
	if head.Damage != nil {
		r.publish(head.Damaged(head.Damage, current.Object), sameContent)
		return
	}
	missing := head.Missing()
	if len(missing) == 0 {
		l.broken = nil
		r.publish(head, sameContent && current.Damage == nil)
		return
	}
	if l.broken != nil && slices.Contains(missing, l.broken.Block) {
		r.publish(head.Damaged(l.broken.Err, current.Object), sameContent && current.Damage != nil)
	} else if leader := current.Leader; leader.Holder != "" &&
		(head.Meta.UID != current.Meta.UID || head.Leader.Holder == "" || head.Leader.Term != leader.Term || head.Leader.Nonce != leader.Nonce) {
		// The end of a term must not wait for segments. The start of the next one does.
		r.store(current.Deposed(), false)
	}
	if !l.running && r.running.Err() == nil {
		l.running = true
		r.loader.Go(r.load)
	}
}

// load fetches blocks until the head has all that it needs.
func (r *Replica) load() {
	var backoff waiting.Backoff
	for {
		start, missing := r.startLoad()
		if missing == nil {
			return
		}
		blocks, err := r.segments.FetchAll(r.running, missing)
		final := errors.Is(err, format.ErrCorrupt) || kube.Refused(err)
		if errors.Is(err, segment.ErrReplaced) {
			if _, readErr := r.readHead(r.running); readErr != nil {
				err = readErr
			}
		}
		if r.finishLoad(start, blocks, err, final) {
			backoff = waiting.Backoff{}
		} else {
			backoff.Wait(r.running, err)
		}
	}
}

func (r *Replica) startLoad() (start requestStart, missing []format.Block) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() == nil && r.head.Damage == nil {
		missing = r.head.Missing()
	}
	r.loading.running = missing != nil
	return requestStart{epoch: r.epoch, head: r.head}, missing
}

// finishLoad takes in fetched blocks, and reports false if a failure is still in the way.
// final is whether another try would fail too.
func (r *Replica) finishLoad(start requestStart, blocks map[format.Block]*format.Entries, err error, final bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := &r.loading
	defer l.notify()
	if l.failure = nil; start.epoch.Err() != nil || r.head.Damage != nil {
		return true
	}
	wasReadable := len(r.head.Missing()) == 0
	r.head = r.head.WithBlocks(blocks)
	missing := r.head.Missing()
	failed, _ := errors.AsType[*segment.BlockError](err)
	switch {
	case wasReadable:
		return true
	case len(missing) == 0:
	case err == nil:
		// The head has moved on, as it may every time under constant merges.
		if !r.hasPublished(start.head) {
			r.publish(start.head.WithBlocks(blocks), false)
		}
	case failed != nil && !slices.Contains(missing, failed.Block):
	case failed == nil || !final:
		l.failure = err
		return false
	default:
		if l.broken == nil || l.broken.Block != failed.Block {
			l.broken = failed
			r.publishHead(false)
		}
		return false
	}
	r.publishHead(false)
	return true
}

// hasPublished reports whether Current is as new as a head of this epoch. It needs r.mu.
func (r *Replica) hasPublished(head *state.Object) bool {
	return r.publishedEpoch == r.epoch && (!head.Exists() || !Newer(head.Meta.ResourceVersion, r.Current().Object))
}

// awaitPublished waits until Current is as new as a head. It returns no state if the epoch
// ends first, and the error of a try at loading that fails meanwhile.
func (r *Replica) awaitPublished(ctx context.Context, read requestStart) (*Published, error) {
	for waited := false; ; waited = true {
		r.mu.Lock()
		over, published, current, l := read.epoch.Err() != nil, r.hasPublished(read.head), r.Current(), r.loading
		if published && !over {
			r.confirm(read)
		}
		r.mu.Unlock()
		switch {
		case over:
			return nil, nil
		case published:
			return current, nil
		case waited && l.failure != nil:
			return nil, l.failure
		}
		select {
		case <-l.progress:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-r.running.Done():
			return nil, r.running.Err()
		}
	}
}
