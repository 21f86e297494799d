package consulapi

import (
	"cmp"
	"context"
	"iter"
	"math"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

// These are Consul's, and clients set their own timeouts by them.
const (
	defaultWait = 5 * time.Minute
	maxWait     = 10 * time.Minute
	waitJitter  = 1.0 / 16
)

// A view is the part of an AppState that a read is about.
type view interface {
	reads() state.Reads
	// index rises whenever the view changes, and may rise when it does not.
	index(o *state.Object) uint64
	changed(before, after *state.Object) bool
	render(s *server, o *state.Object) reply
}

// recordsOf yields the keys in a view.
func recordsOf(v view, o *state.Object) iter.Seq[*format.Record] {
	return func(yield func(*format.Record) bool) {
		reads := v.reads()
		for _, key := range reads.Keys {
			if r := o.Keys.Get(key); r != nil && !yield(r) {
				return
			}
		}
		for _, prefix := range reads.Prefixes {
			for r := range o.Keys.List(prefix) {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// read is a request for a view.
type read struct {
	view view
	// after is the index that the client has. Unless it is 0, the read blocks for up to wait.
	after uint64
	wait  time.Duration
	// maxStale is how far the answer may trail the API server. With 0 it is linearizable.
	maxStale time.Duration
}

func parseRead(c call, v view) (request, error) {
	r := read{view: v}
	mode, err := c.oneOf("stale", "consistent")
	if err != nil {
		return nil, err
	}
	if mode == "stale" {
		r.maxStale = math.MaxInt64
	}
	if text := c.query.Get("max_stale"); text != "" {
		if r.maxStale, err = time.ParseDuration(text); err != nil || mode == "consistent" && r.maxStale > 0 {
			return nil, refuse(http.StatusBadRequest, "max_stale=%.40q must be a duration such as 10s, and does not go with consistent", text)
		}
	}
	if r.after, err = strconv.ParseUint(cmp.Or(c.query.Get("index"), "0"), 10, 64); err != nil {
		return nil, refuse(http.StatusBadRequest, "index=%.40q is not an unsigned 64-bit integer", c.query.Get("index"))
	}
	if r.wait, err = time.ParseDuration(cmp.Or(c.query.Get("wait"), "0")); err != nil {
		return nil, refuse(http.StatusBadRequest, "wait=%.40q is not a duration such as 10s", c.query.Get("wait"))
	}
	if r.wait = min(r.wait, maxWait); r.wait <= 0 {
		r.wait = defaultWait
	}
	return r, nil
}

func (read) writes() bool { return false }

func (r read) serve(ctx context.Context, s *server) (reply, error) {
	start := time.Now()
	ctx, release := s.bound(ctx, stakesIn(r.view, s.Store.Snapshot().Object()))
	defer release()
	if r.after > 0 {
		if err := r.block(ctx, s); err != nil {
			return reply{}, err
		}
	}

	// A snapshot that was confirmed after the request began is as good as a new read. So a
	// read that has blocked for a while needs none.
	allowed, staleness := max(time.Since(start), r.maxStale), s.Store.Staleness()
	snapshot := s.Store.Snapshot()
	if staleness >= allowed {
		var err error
		if snapshot, err = s.refresh(ctx, r.view.reads()); err != nil {
			return reply{}, err
		}
		staleness = 0
	}
	object := snapshot.Object()
	if err := object.Check(nil); err != nil {
		return reply{}, err
	}
	if r.maxStale <= 0 {
		staleness = 0
	}
	answer := r.view.render(s, object)
	answer.header = http.Header{}
	answer.header.Set("X-Consul-Index", strconv.FormatUint(s.served.indexFor(r.view, object, r.after), 10))
	answer.header.Set("X-Consul-KnownLeader", strconv.FormatBool(staleness < ContactLimit))
	answer.header.Set("X-Consul-LastContact", strconv.FormatInt(staleness.Milliseconds(), 10))
	return answer, nil
}

// stakesIn returns the sessions that can expire, and that a view shows or shows to hold a key.
func stakesIn(v view, o *state.Object) (stakes []stake) {
	if len(o.Sessions.Open) == 0 {
		return nil
	}
	ids := map[string]bool{}
	if one, ok := v.(sessionsView); ok {
		ids[one.id] = true
	}
	for r := range recordsOf(v, o) {
		ids[r.Holder] = true
	}
	for id := range ids {
		if session := o.Sessions.GetConsul(id); session != nil && !session.IsEndless() {
			at := stake{Session: session}
			// A semaphore's clients watch a prefix, and take a slot with no regard to lock delays.
			if _, ofOneKey := v.(keyView); ofOneKey {
				at.grace = locks.LockDelay{Millis: session.Consul.LockDelayMillis}.Duration()
			}
			stakes = append(stakes, at)
		}
	}
	return stakes
}

// block returns once the view is not the one that the client has, the wait is over or the
// server stops. It follows the store's snapshots, which costs the API server nothing.
func (r read) block(ctx context.Context, s *server) (err error) {
	seen := s.Store.Snapshot()
	if r.after > max(seen.Object().Index(), 1) {
		// The client has been at a server that was ahead of this one, and may have a lock that this has yet to see.
		catchingUp, cancel := context.WithTimeoutCause(ctx, ContactLimit, errNoContact)
		defer cancel()
		if seen, err = s.refresh(catchingUp, state.Reads{}); err != nil {
			return err
		}
		var release context.CancelFunc
		ctx, release = s.bound(ctx, stakesIn(r.view, seen.Object()))
		defer release()
		if r.after > max(seen.Object().Index(), 1) {
			return nil // the index is from before a restore, or of an AppState that was deleted
		}
	}
	if seen.Object().Check(nil) != nil || s.served.indexFor(r.view, seen.Object(), r.after) > r.after {
		return nil
	}
	s.metrics.blockingReads.Inc()
	defer s.metrics.blockingReads.Dec()
	timeout := time.NewTimer(wait.Jitter(r.wait, waitJitter))
	defer timeout.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeout.C:
			return nil
		case <-s.stopping:
			return nil
		case <-seen.Outdated():
		}
		// Contents decide, since an index also rises for other keys' sake, and falls in a restore.
		before := seen.Object()
		seen = s.Store.Snapshot()
		if after := seen.Object(); after.Check(nil) != nil || after.Meta.UID != before.Meta.UID || r.view.changed(before, after) {
			return nil
		}
	}
}

// refresh makes a linearizable read, which concurrent requests share.
func (s *server) refresh(ctx context.Context, reads state.Reads) (*engine.Snapshot, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, holdTimeout, errNoContact)
	defer cancel()
	snapshot, err := s.Store.Refresh(ctx, reads)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return snapshot, err
}
