package locks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/internal/format"
)

const (
	// MaxSlots is the most slots or partitions that a lock has.
	MaxSlots = 1024
	// maxWaiters is how many requests may wait for one lock.
	maxWaiters = 1000

	// grantNoncePrefix and a session's id make the nonce of a grant's fence. No term's nonce has a dot.
	grantNoncePrefix = "session."
)

// ErrOtherShape means that a lock is in use with another number of slots, or of partitions.
var ErrOtherShape = errors.New("the name is in use")

// Shape is what all who use a lock at one time must agree on.
type Shape struct {
	// Slots is how many grants there may be at once.
	Slots int `json:"slots"`
	// Partitioned is true if the slots are numbered, and spread over all the waiters, who
	// stay waiters. Otherwise each waiter in turn gets one, and leaves the queue.
	Partitioned bool `json:"partitioned,omitempty"`
}

func (s Shape) String() string {
	switch {
	case s.Partitioned:
		return fmt.Sprintf("%d partitions", s.Slots)
	case s.Slots == 1:
		return "a lock"
	}
	return fmt.Sprintf("%d slots", s.Slots)
}

// Lock is a lock, a semaphore or a set of partitions. It is stored only while it is in use.
type Lock struct {
	Name string `json:"name"`
	Shape
	Holders []Grant `json:"holders,omitempty"`
	// Waiters has the oldest first.
	Waiters []Request `json:"waiters,omitempty"`
}

// Request names one call for a lock, so that its transitions can be repeated after a lost reply.
type Request struct {
	Session string `json:"session"`
	// Number is unique within the session.
	Number int64 `json:"request"`
}

// Grant is one slot in the hands of one request.
type Grant struct {
	Request
	Token     int64 `json:"token"`
	Partition int   `json:"partition,omitempty"`
	// Recalled asks the holder to stop and release. Its fence holds until then.
	Recalled bool `json:"recalled,omitempty"`
	// Broken asks the same, and has ended the fence.
	Broken bool `json:"broken,omitempty"`
}

// Nonce returns that of the grant's [format.Fence], whose Term is the token.
func (g Grant) Nonce() string { return grantNoncePrefix + g.Session }

// IsGrant reports whether a fence is that of a grant, and not of a leader's term.
func IsGrant(f format.Fence) bool { return strings.HasPrefix(f.Nonce, grantNoncePrefix) }

// GrantOf returns the grant that a fence names, if it is still stored.
func (s Sessions) GrantOf(fence format.Fence) (Grant, bool) {
	for _, lock := range s.Locks {
		for _, grant := range lock.Holders {
			if grant.Token == fence.Term && grant.Nonce() == fence.Nonce {
				return grant, true
			}
		}
	}
	return Grant{}, false
}

// Lock returns the lock of that name, which is zero if no one holds it or waits for it.
func (s Sessions) Lock(name string) Lock {
	if i := s.findLock(name); i >= 0 {
		return s.Locks[i]
	}
	return Lock{}
}

func (s Sessions) findLock(name string) int {
	return slices.IndexFunc(s.Locks, func(l Lock) bool { return l.Name == name })
}

// Queue returns the requests that hold the lock, and then those that wait for it.
func (l Lock) Queue() []Request {
	queue := make([]Request, 0, len(l.Holders)+len(l.Waiters))
	for _, grant := range l.Holders {
		queue = append(queue, grant.Request)
	}
	return append(queue, l.Waiters...)
}

// GrantsTo returns what a request holds.
func (l Lock) GrantsTo(request Request) (grants []Grant) {
	for _, grant := range l.Holders {
		if grant.Request == request {
			grants = append(grants, grant)
		}
	}
	return grants
}

// checkShape fails with [ErrOtherShape] if the lock is in use with another shape.
func (l Lock) checkShape(shape Shape) error {
	if l.Slots != 0 && l.Shape != shape {
		return fmt.Errorf("%w as %v, and not as %v: all who use it must stop before that can change", ErrOtherShape, l.Shape, shape)
	}
	return nil
}

func (l Lock) check(s Sessions) error {
	switch {
	case l.Slots < 1 || l.Slots > MaxSlots:
		return fmt.Errorf("has %d slots", l.Slots)
	case slices.ContainsFunc(l.Holders, func(g Grant) bool { return g.Partition < 0 || g.Partition >= l.Slots }):
		return errors.New("has a partition out of range")
	case slices.ContainsFunc(l.Queue(), func(r Request) bool { return s.Get(r.Session) == nil }):
		return errors.New("has a holder or a waiter without a session")
	}
	return nil
}

// edit changes the lock without touching the slices that it shares, and then grants what is free.
func (l *Lock) edit(nextToken func() int64, change func(*Lock)) {
	l.Holders, l.Waiters = slices.Clone(l.Holders), slices.Clone(l.Waiters)
	change(l)
	if l.Partitioned {
		l.spread(nextToken)
		return
	}
	for len(l.Waiters) > 0 && len(l.Holders) < l.Slots {
		l.Holders, l.Waiters = append(l.Holders, Grant{Request: l.Waiters[0], Token: nextToken()}), l.Waiters[1:]
	}
}

func (l *Lock) remove(match func(Request) bool) {
	l.Holders = slices.DeleteFunc(l.Holders, func(g Grant) bool { return match(g.Request) })
	l.Waiters = slices.DeleteFunc(l.Waiters, match)
}

// spread recalls what each waiter has beyond its even share, and grants the free partitions
// to those who have less. The larger shares go to those who have most, so that few move.
func (l *Lock) spread(nextToken func() int64) {
	if len(l.Waiters) == 0 {
		return
	}
	kept, taken := map[Request]int{}, make([]bool, l.Slots)
	for _, grant := range l.Holders {
		if taken[grant.Partition] = true; !grant.Recalled && !grant.Broken {
			kept[grant.Request]++
		}
	}
	workers := slices.Clone(l.Waiters)
	slices.SortStableFunc(workers, func(a, b Request) int { return cmp.Compare(kept[b], kept[a]) })
	// room is how many more each may have. It is negative for one who has too many.
	room := make(map[Request]int, len(workers))
	for i, worker := range workers {
		if room[worker] = l.Slots/len(workers) - kept[worker]; i < l.Slots%len(workers) {
			room[worker]++
		}
	}

	for i, grant := range slices.Backward(l.Holders) {
		if room[grant.Request] < 0 && !grant.Recalled && !grant.Broken {
			l.Holders[i].Recalled = true
			room[grant.Request]++
		}
	}
	for partition := range l.Slots {
		if !taken[partition] {
			worker := slices.MaxFunc(workers, func(a, b Request) int { return cmp.Compare(room[a], room[b]) })
			l.Holders = append(l.Holders, Grant{Request: worker, Token: nextToken(), Partition: partition})
			room[worker]--
		}
	}
}
