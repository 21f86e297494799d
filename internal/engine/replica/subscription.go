package replica

import (
	"slices"
	"sync"

	"github.com/appstate-dev/appstate/internal/waiting"
)

// What a subscription keeps for a slow consumer before it starts to skip snapshots.
const (
	backlogLength = 256
	backlogBytes  = 8 << 20
)

// Subscription is the backlog of snapshots that one consumer has yet to see.
type Subscription struct {
	// Ready is notified when Next has something to return.
	Ready waiting.Signal

	mu      sync.Mutex
	backlog []queued
	bytes   int
}

// queued is a snapshot, and about how much memory it adds to that of the one before.
type queued struct {
	snapshot *Snapshot
	bytes    int
}

// Subscribe returns the present snapshot, and a subscription to those after it.
func (r *Replica) Subscribe() (*Snapshot, *Subscription) {
	s := &Subscription{Ready: waiting.NewSignal()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscriptions[s] = struct{}{}
	return r.Current().Snapshot, s
}

// Unsubscribe ends a subscription.
func (r *Replica) Unsubscribe(s *Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.subscriptions, s)
}

// Backlog returns how many snapshots, and of what total size, subscribers have yet to see.
func (r *Replica) Backlog() (snapshots, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.subscriptions {
		s.mu.Lock()
		snapshots, bytes = snapshots+len(s.backlog), bytes+s.bytes
		s.mu.Unlock()
	}
	return snapshots, bytes
}

// push adds a snapshot. In a full backlog it replaces the newest.
func (s *Subscription) push(next queued) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.backlog); n >= backlogLength || s.bytes >= backlogBytes {
		s.bytes -= s.backlog[n-1].bytes
		next.bytes, s.backlog = max(next.bytes, s.backlog[n-1].bytes), s.backlog[:n-1]
	}
	s.backlog = append(s.backlog, next)
	s.bytes += next.bytes
	s.Ready.Notify()
}

// Next removes and returns the oldest snapshot, or nil.
func (s *Subscription) Next() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.backlog) == 0 {
		return nil
	}
	next := s.backlog[0]
	s.backlog = slices.Delete(s.backlog, 0, 1)
	s.bytes -= next.bytes
	return next.snapshot
}
