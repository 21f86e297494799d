package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Follower feeds a replica from a watch, and replaces a watch that has gone silent.
type Follower struct {
	replica *Replica
	resync  time.Duration
	log     logr.Logger

	// delivered is the resourceVersion of the watch's last event.
	delivered atomic.Pointer[string]
	// stopWatch ends the present watch, so that a new one starts.
	stopWatch atomic.Pointer[context.CancelFunc]

	// watched is whether the server has ever accepted a watch.
	watched atomic.Bool
	denied  context.Context
	deny    context.CancelCauseFunc
}

// NewFollower returns a follower that starts from the replica's present state, and asks
// the server at least once in each resync interval whether it has missed anything.
func NewFollower(r *Replica, resync time.Duration, log logr.Logger) *Follower {
	f := &Follower{replica: r, resync: resync, log: log}
	f.denied, f.deny = context.WithCancelCause(context.Background())
	f.delivered.Store(new(r.Current().Meta.ResourceVersion))
	f.stopWatch.Store(new(context.CancelFunc(func() {})))
	return f
}

// Denied returns a channel that is closed if the server keeps forbidding the first watch.
// Once a watch has worked, refusals are retried in silence.
func (f *Follower) Denied() <-chan struct{} { return f.denied.Done() }

// Denial returns the refusal that closed Denied, or nil if a watch has worked since.
func (f *Follower) Denial() error {
	if f.watched.Load() {
		return nil
	}
	return context.Cause(f.denied)
}

// Run follows the AppState until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	var watchdog sync.WaitGroup
	defer watchdog.Wait()
	watchdog.Go(func() { f.replaceSilentWatches(ctx) })

	resume := *f.delivered.Load()
	kube.KeepWatching(ctx, func() error {
		err := f.watch(ctx, resume)
		resume = ""
		if apierrors.IsForbidden(err) && kube.Refused(err) && !f.watched.Load() && f.denied.Err() == nil {
			f.log.Error(err, "Cannot watch, so snapshots follow other writers only at each resync")
			f.deny(err)
		}
		f.log.V(1).Info("The watch ended", "err", err)
		return err
	})
}

// watch runs until a request fails, the epoch ends or the watch is found silent.
func (f *Follower) watch(ctx context.Context, from string) error {
	start := f.replica.startRequest()
	if start.head.Meta.ResourceVersion != from {
		from = "" // it may be of an earlier epoch, so start with a list
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(start.epoch, cancel)()
	f.stopWatch.Store(&cancel)
	return f.replica.server.Follow(ctx, from, func() { f.watched.Store(true) }, func(event kube.Event) {
		if err := f.replica.applyEvent(start, event); err != nil {
			f.log.Error(err, "Ignoring a watch event")
		}
		f.delivered.Store(&event.ResourceVersion)
	})
}

// replaceSilentWatches resyncs, and ends a watch that then fails for half an interval to
// deliver a state of which the replica has learnt by other means.
func (f *Follower) replaceSilentWatches(ctx context.Context) {
	// lagging is the watch's last event if the replica was ahead of it, and else nil.
	var lagging *string
	for waiting.Sleep(ctx, f.resync/2) {
		if lagging == f.delivered.Load() {
			f.log.V(1).Info("Replacing a silent watch")
			(*f.stopWatch.Load())()
		}
		if f.replica.Staleness() >= f.resync/2 {
			if err := f.replica.resync(ctx); err != nil {
				f.log.V(1).Info("A resync failed", "err", err)
			}
		}
		lagging = f.delivered.Load()
		if head := f.replica.startRequest().head; Newer(*lagging, head) || *lagging == head.Meta.ResourceVersion {
			lagging = nil
		}
	}
}
