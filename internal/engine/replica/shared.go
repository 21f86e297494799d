package replica

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// maxReadWait is how long a shared read waits for the one before it, which may hang.
	maxReadWait = 500 * time.Millisecond
	// maxYields keeps a steady stream of new callers from holding a read back.
	maxYields = 16
)

// sharedRead is one request, and the callers who wait for it.
type sharedRead struct {
	// callers is guarded by SharedReader.mu. When none is left, cancel is called.
	callers int
	cancel  context.CancelFunc

	done  chan struct{}
	state *Published
	err   error
}

// SharedReader lets concurrent callers share a read. A caller joins only a read that has
// not been sent yet, so the result includes every write that finished before its call.
type SharedReader struct {
	replica *Replica

	mu sync.Mutex
	// pending is the read that callers may join.
	pending *sharedRead
	// sentLeft is closed once every caller has left the last read that was sent.
	sentLeft <-chan struct{}
}

// NewSharedReader returns a reader of the replica.
func NewSharedReader(r *Replica) *SharedReader { return &SharedReader{replica: r} }

// Read is [Replica.Read], shared with other callers.
func (s *SharedReader) Read(ctx context.Context) (*Published, error) {
	read := s.join(ctx)
	defer s.leave(read)
	select {
	case <-read.done:
		return read.state, read.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *SharedReader) join(ctx context.Context) *sharedRead {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		s.pending = &sharedRead{cancel: cancel, done: make(chan struct{})}
		go s.send(ctx, s.pending, s.sentLeft)
	}
	s.pending.callers++
	return s.pending
}

func (s *SharedReader) leave(read *sharedRead) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if read.callers--; read.callers == 0 {
		read.cancel()
		if s.pending == read {
			s.pending = nil
		}
	}
}

// send makes the read once the callers of the previous one, if any, have had their answer.
func (s *SharedReader) send(ctx context.Context, read *sharedRead, previousLeft <-chan struct{}) {
	defer close(read.done)
	if previousLeft != nil {
		select {
		case <-previousLeft:
		case <-time.After(maxReadWait):
		case <-ctx.Done():
		}
	}
	// They may be about to call again. Without a chance to, they would split into two groups that alternate.
	s.mu.Lock()
	for joined, yields := 0, 0; joined < read.callers && yields < maxYields; yields++ {
		joined = read.callers
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
	}
	wanted := s.pending == read
	if wanted {
		s.pending, s.sentLeft = nil, ctx.Done()
	}
	s.mu.Unlock()
	if wanted {
		read.state, read.err = s.replica.Read(ctx)
	}
}
