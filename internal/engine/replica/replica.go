// Package replica keeps the latest committed state of one AppState in memory.
//
// Watch events, reads and the replies to writes all feed a [Replica], in any order, and
// it keeps the one with the highest resourceVersion as its head. Two things break that order: a
// read that finds the object deleted has no resourceVersion, and after a restore of etcd a read
// finds a lower one. Each starts a new epoch, and the answer to any request that was sent
// in an earlier epoch is ignored.
//
// The head is published to readers once the segments that it lists have been loaded.
package replica

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Server is the API server, as far as one AppState goes. A [kube.Client] is one.
type Server interface {
	Get(ctx context.Context) (kube.Reply, error)
	GetMetadata(ctx context.Context) (kube.Reply, error)
	Put(ctx context.Context, body []byte) (kube.Reply, error)
	PutStrict(ctx context.Context, body []byte) (kube.Reply, error)
	Patch(ctx context.Context, kind types.PatchType, body []byte) (kube.Reply, error)
	Follow(ctx context.Context, from string, connected func(), report func(kube.Event)) error
	Now() time.Time
}

// Replica is the local copy of one AppState. It is safe for concurrent use.
type Replica struct {
	// Relabelled is notified when the AppState's labels have changed.
	Relabelled waiting.Signal

	changed  waiting.Signal
	server   Server
	segments Segments
	scope    *state.Scope

	// running ends when the replica is closed.
	running context.Context
	stop    context.CancelFunc
	loader  sync.WaitGroup

	latest atomic.Pointer[Published]
	// writing is the object being written, whose watch event need not be decoded.
	writing atomic.Pointer[state.Object]
	// confirmed is when the last request was sent whose answer proved the replica current.
	confirmed atomic.Pointer[time.Time]

	mu sync.Mutex
	// head is the newest state that is known. Some of its blocks may not be loaded yet.
	head *state.Object
	// epoch is cancelled when the next one starts. publishedEpoch is that of Current.
	epoch, publishedEpoch context.Context
	endEpoch              context.CancelFunc
	loading               loading
	hidden                time.Time
	subscriptions         map[*Subscription]struct{}
}

// New returns a replica that takes the object for absent until the first Read. It loads
// only the segments that the scope needs. The caller closes it.
func New(server Server, segments Segments, scope *state.Scope) *Replica {
	r := &Replica{Relabelled: waiting.NewSignal(), changed: waiting.NewSignal(), server: server, segments: segments, scope: scope, head: state.Absent(""), subscriptions: map[*Subscription]struct{}{}}
	r.running, r.stop = context.WithCancel(context.Background())
	r.epoch, r.endEpoch = context.WithCancel(context.Background())
	r.publishedEpoch, r.loading.progress = r.epoch, make(chan struct{})
	outdated := make(chan struct{})
	r.latest.Store(&Published{Object: r.head, Snapshot: &Snapshot{object: r.head, outdated: outdated}, outdated: outdated})
	r.confirmed.Store(&time.Time{})
	return r
}

// Close stops the loading of segments, and waits for that.
func (r *Replica) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.loader.Wait()
}

// Current returns the latest state, with no request and no lock.
func (r *Replica) Current() *Published { return r.latest.Load() }

// Changed wakes one goroutine whenever Current has changed, if only in its metadata.
func (r *Replica) Changed() <-chan struct{} { return r.changed }

// Staleness bounds how far Current trails the server.
func (r *Replica) Staleness() time.Duration { return time.Since(*r.confirmed.Load()) }

// ServerTime returns a lower bound on the API server's time, or zero if it has not told it.
func (r *Replica) ServerTime() time.Time { return r.server.Now() }

// Now is [Replica.ServerTime], but returns the local time while the server's is unknown.
func (r *Replica) Now() time.Time { return cmp.Or(r.ServerTime(), time.Now()) }

// requestStart is what the replica held just before a request was sent.
type requestStart struct {
	epoch context.Context
	head  *state.Object
	time  time.Time
}

func (r *Replica) startRequest() requestStart {
	r.mu.Lock()
	defer r.mu.Unlock()
	return requestStart{epoch: r.epoch, head: r.head, time: time.Now()}
}

// Read asks the server, and returns a state that includes every write that finished
// before the call. It does not retry a failure.
func (r *Replica) Read(ctx context.Context) (*Published, error) {
	for {
		read, err := r.readHead(ctx)
		if err != nil {
			return nil, err
		}
		if s, err := r.awaitPublished(ctx, read); s != nil || err != nil {
			return s, err
		}
	}
}

// readHead is Read without the wait for segments. It returns the head after the read, and
// the time before it.
func (r *Replica) readHead(ctx context.Context) (requestStart, error) {
	for {
		start := r.startRequest()
		reply, err := r.server.Get(ctx)
		var d *format.Document
		if err == nil {
			d, err = format.Split(reply.Body)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return requestStart{}, err
		}
		if read, ok := r.applyRead(start, d); ok {
			return read, nil
		}
	}
}

// applyRead takes the result of a read, which is nil if the object was not found. It
// reports false if it cannot tell whether that is older or newer than its own.
func (r *Replica) applyRead(start requestStart, d *format.Document) (requestStart, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	head := r.head
	// A read is at least as new as what was known when it began. So if nothing has
	// arrived since, it is the truth, whatever its resourceVersion.
	authoritative := head == start.head

	switch {
	case start.epoch.Err() != nil, d == nil && !authoritative:
		return start, false
	case d == nil:
		if head.Exists() {
			r.startEpoch(state.Absent(""))
		}
	case Newer(d.Meta.ResourceVersion, head):
		r.advance(d)
	case d.Meta.ResourceVersion == head.Meta.ResourceVersion && d.HasContentOf(&head.Envelope, head.Meta.Generation):
		// Nothing has changed.
	case authoritative:
		// The server has gone back in time, so etcd has been restored. What was noted about
		// overwritten entries no longer holds, so the blocks are loaded afresh.
		r.startEpoch(state.Absent("").Next(d))
	case !Newer(d.Meta.ResourceVersion, start.head) && d.Meta.ResourceVersion != start.head.Meta.ResourceVersion:
		// This too looks like a restore, but what arrived meanwhile may be from after it.
		return start, false
	}
	return requestStart{epoch: r.epoch, head: r.head, time: start.time}, true
}

// applyEvent takes what a watch or a patch reported.
func (r *Replica) applyEvent(start requestStart, event kube.Event) error {
	if !Newer(event.ResourceVersion, r.startRequest().head) {
		return nil
	}
	var d *format.Document
	if event.Object != "" {
		var err error
		if d, err = format.Split(event.Object); err != nil {
			return err
		}
		event.ResourceVersion = d.Meta.ResourceVersion
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case start.epoch.Err() != nil || !Newer(event.ResourceVersion, r.head):
	case d == nil:
		r.install(state.Absent(event.ResourceVersion), false)
	default:
		r.advance(d)
	}
	return nil
}

// Write sends one PUT of next, on the condition that the server still has the
// resourceVersion in it. It reports whether the reply proves that next was stored. The
// replica then holds next, or something later. A reply that names no newer state of the
// same object proves nothing, and is no error.
func (r *Replica) Write(ctx context.Context, next *state.Object) (stored bool, err error) {
	body, put := next.Encode(), r.server.Put
	if next.HasExtensions() {
		put = r.server.PutStrict
	}
	r.writing.Store(next)
	defer r.writing.Store(nil)
	start := r.startRequest()
	reply, err := put(ctx, body)
	if err != nil {
		return false, err
	}
	meta := format.MetadataOf(reply.Body)
	if meta.UID != next.Meta.UID || !Newer(meta.ResourceVersion, next) {
		return false, nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if start.epoch.Err() == nil {
		if Newer(meta.ResourceVersion, r.head) {
			r.install(next.WithMetadata(meta), false)
		} else if r.publishedEpoch != r.epoch || Newer(meta.ResourceVersion, r.Current().Object) {
			// A later head is still being loaded.
			r.publish(next.WithMetadata(meta), false)
			r.publishHead(false)
		}
		r.confirm(start)
	}
	return true, nil
}

// Patch sends one patch, and takes in the result.
func (r *Replica) Patch(ctx context.Context, kind types.PatchType, body []byte) error {
	start := r.startRequest()
	reply, err := r.server.Patch(ctx, kind, body)
	if err != nil {
		return err
	}
	return r.applyEvent(start, kube.Event{Object: reply.Body, ResourceVersion: format.MetadataOf(reply.Body).ResourceVersion})
}

// resync is Read for an object that has probably not changed. It does not wait for segments.
func (r *Replica) resync(ctx context.Context) error {
	start := r.startRequest()
	reply, err := r.server.GetMetadata(ctx)
	if err != nil || format.MetadataOf(reply.Body).ResourceVersion != start.head.Meta.ResourceVersion {
		if start, err = r.readHead(ctx); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if start.epoch.Err() == nil && r.hasPublished(start.head) {
		r.confirm(start)
	}
	return nil
}

// Newer reports whether a resourceVersion is later than that of an object.
func Newer(resourceVersion string, than *state.Object) bool {
	if than.Meta.ResourceVersion == "" {
		return true
	}
	order, err := resourceversion.CompareResourceVersion(resourceVersion, than.Meta.ResourceVersion)
	return err == nil && order > 0
}

// The methods below need r.mu.

func (r *Replica) confirm(start requestStart) {
	if start.time.After(*r.confirmed.Load()) {
		r.confirmed.Store(&start.time)
	}
}

// advance installs a newer document, and decodes it only if its content is unknown.
func (r *Replica) advance(d *format.Document) {
	switch head, writing := r.head, r.writing.Load(); {
	case d.HasContentOf(&head.Envelope, head.Meta.Generation):
		r.install(head.Refreshed(d), r.hasPublished(head))
	case writing != nil && d.HasContentOf(&writing.Envelope, writing.Meta.Generation+1):
		r.install(writing.Refreshed(d), false)
	default:
		r.install(head.Next(d), false)
	}
}

func (r *Replica) startEpoch(next *state.Object) {
	r.endEpoch()
	r.epoch, r.endEpoch = context.WithCancel(context.Background())
	r.loading.notify()
	r.install(next, false)
}

// install makes an object the head. sameContent is whether it differs from Current only
// in metadata and status.
func (r *Replica) install(object *state.Object, sameContent bool) {
	r.head = object.Within(r.scope)
	r.publishHead(sameContent)
}
