package content

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/segment"
)

const (
	// These stand for fetching, decoding and scanning a block. Like all costs they do not
	// depend on what is remembered.
	costOfASegment projection.Cost = 3 * time.Millisecond
	costOfAByte    projection.Cost = 10
	costOfAnEntry  projection.Cost = 300

	// clockLifetime is how long a reading of the server's clock is carried on by the local one.
	clockLifetime = time.Minute
)

// ErrTryAgain means that the pass should be repeated shortly: a merge or a deletion has outdated
// this copy of the AppState, or other passes are using the memory.
var ErrTryAgain = errors.New("the packed keys cannot be read just now")

// Reader is the [projection.Server] for one pass over one AppState. It is not safe for concurrent use.
type Reader struct {
	cache    *Cache
	name     types.NamespacedName
	appState *kube.Client
	meter    projection.Meter
	// held has the last block of each run, which is all that a listing refers to.
	held map[format.RunID]*block
	// met has each block that has been paid for, with its damage if it has any.
	met map[format.Block]error
}

// Reader returns a reader, which the caller closes. It tells the meter of each block before it fetches it.
func (c *Cache) Reader(name types.NamespacedName, meter projection.Meter) *Reader {
	return &Reader{cache: c, name: name, meter: meter, held: map[format.RunID]*block{}, met: map[format.Block]error{}}
}

// Close lets go of the blocks. The reader may be used again.
func (r *Reader) Close() {
	for _, b := range r.held {
		r.cache.release(b)
	}
	clear(r.held)
}

func (r *Reader) server() *kube.Client {
	if r.appState == nil {
		r.appState = r.cache.server.In(r.name.Namespace).Named(r.name.Name)
	}
	return r.appState
}

// Block returns a [projection.Problem] for a block that is missing or altered.
func (r *Reader) Block(ctx context.Context, wanted format.Block) (*format.Entries, error) {
	if last := r.held[wanted.Run]; last != nil {
		if last.id.Block == wanted {
			return last.entries, nil
		}
		r.cache.release(last)
		delete(r.held, wanted.Run)
	}
	damage, paid := r.met[wanted]
	if damage != nil {
		return nil, damage
	}
	id := blockID{r.name, wanted}
	b := r.cache.hold(id)
	if b != nil {
		r.held[wanted.Run] = b
	}
	// A block that was pushed out during this pass is paid for again.
	if !paid || b == nil {
		cost := projection.Cost(wanted.Segments)*costOfASegment + projection.Cost(wanted.Bytes)*costOfAByte + projection.Cost(wanted.Entries)*costOfAnEntry
		if err := r.meter(cost); err != nil {
			return nil, err
		}
		r.met[wanted] = nil
	}
	if b == nil {
		var err error
		if b, err = r.fetch(ctx, id); err != nil {
			return nil, err
		}
		r.held[wanted.Run] = b
	}
	return b.entries, nil
}

func (r *Reader) fetch(ctx context.Context, id blockID) (*block, error) {
	need, limit := decodingSizeOf(id.Block), r.cache.capacity-r.cache.capacity/neighboursShare
	for _, b := range r.held {
		need += sizeOf(b.id.Block)
	}
	if need > limit {
		return nil, projection.Problemf(v1alpha1.ReasonTooCostly,
			"reading these packed keys takes more than %d MiB at once: select fewer large values, or run kubectl appstate compact", limit>>20)
	}
	for fetched, reserved := r.cache.reserve(id); !reserved; fetched, reserved = r.cache.reserve(id) {
		if fetched == nil {
			return nil, ErrTryAgain
		}
		select {
		case <-fetched:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if b := r.cache.hold(id); b != nil {
			return b, nil
		}
	}
	entries, err := segment.New(r.server()).Fetch(ctx, id.Block)
	if b := r.cache.finish(id, entries); err == nil {
		return b, nil
	}
	if errors.Is(err, segment.ErrReplaced) {
		return nil, ErrTryAgain
	} else if !errors.Is(err, format.ErrCorrupt) {
		return nil, fmt.Errorf("read the packed keys: %w", err)
	}
	r.met[id.Block] = projection.Problemf(v1alpha1.ReasonSegmentDamaged, "%v", err)
	return nil, r.met[id.Block]
}

// Now implements [projection.Server].
func (r *Reader) Now(ctx context.Context) (time.Time, error) {
	c := r.cache
	c.mutex.Lock()
	fresh := time.Since(c.clockRead) < clockLifetime
	c.mutex.Unlock()
	if !fresh {
		if _, err := r.server().GetMetadata(ctx); apierrors.IsNotFound(err) {
			return time.Time{}, ErrTryAgain
		} else if err != nil {
			return time.Time{}, fmt.Errorf("read the API server's clock: %w", err)
		}
		c.mutex.Lock()
		c.clockRead = time.Now()
		c.mutex.Unlock()
	}
	now := c.server.Now()
	if now.IsZero() {
		return now, errors.New("cannot tell which keys have expired, since the API server's replies have no Date header")
	}
	return now, nil
}
