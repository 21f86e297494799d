package locks

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A Transition is one change of the sessions. Each is safe to repeat after a lost reply.
type Transition func(*editor) error

// Result is what a transition leads to.
type Result struct {
	Sessions Sessions
	// LastToken is that of the last grant that the transition made, or zero.
	LastToken int64
	// MustCommit is false if the transition had nothing to do. It can be true although the sessions are as before.
	MustCommit bool
}

// After returns the result of a transition. Its grants get the tokens above a floor.
func (s Sessions) After(transition Transition, floor int64) (Result, error) {
	e := editor{Result: Result{Sessions: s}, floor: floor}
	if err := transition(&e); err != nil {
		return Result{Sessions: s}, err
	}
	return e.Result, nil
}

type editor struct {
	Result
	floor int64
}

func (e *editor) nextToken() int64 {
	e.LastToken = max(e.LastToken, e.floor) + 1
	return e.LastToken
}

// edit lets change edit a copy of the sessions.
func (e *editor) edit(change func(*Sessions)) {
	s := e.Sessions
	s.Open, s.Locks, s.Members, s.Delays = slices.Clone(s.Open), slices.Clone(s.Locks), slices.Clone(s.Members), slices.Clone(s.Delays)
	change(&s)
	s.Locks = slices.DeleteFunc(s.Locks, func(l Lock) bool { return len(l.Holders)+len(l.Waiters) == 0 })
	text, _ := json.Marshal(s) // strings and numbers always encode
	if s.text = string(text); s.text == "{}" {
		s.text = ""
	}
	s.derive()
	e.Sessions, e.MustCommit = s, true
}

// add is edit for a change that the limit on size applies to.
func (e *editor) add(change func(*Sessions)) error {
	before := len(e.Sessions.text)
	e.edit(change)
	if size := len(e.Sessions.text); size > max(before, maxSessionsBytes) {
		return fmt.Errorf("%w: with their locks and members they would take %d bytes, of %d", ErrSessionsFull, size, maxSessionsBytes)
	}
	return nil
}

func (e *editor) editLock(name string, change func(*Lock)) {
	e.edit(func(s *Sessions) {
		if i := s.findLock(name); i >= 0 {
			s.Locks[i].edit(e.nextToken, change)
		}
	})
}

// Open adds a session, unless it is open already. index is the transaction's.
func Open(session Session, index uint64) Transition {
	return func(e *editor) error {
		if e.Sessions.Get(session.ID) != nil {
			return nil
		}
		if len(e.Sessions.Open) >= MaxSessions {
			return fmt.Errorf("%w: %d are open", ErrSessionsFull, MaxSessions)
		}
		return e.add(func(s *Sessions) {
			if session.Consul != nil {
				session.Consul = new(*session.Consul)
				session.Consul.Created, s.Index = index, index
			}
			s.Open = append(s.Open, session)
		})
	}
}

// End removes a session, if it is open, with its grants and its places in queues and groups. Those
// who waited for its grants get them. heldKeys come under its lock delay, and index is the transaction's.
func End(id string, heldKeys []string, index uint64) Transition {
	return func(e *editor) error {
		session := e.Sessions.Get(id)
		if session == nil {
			return nil
		}
		e.edit(func(s *Sessions) {
			s.Open = slices.DeleteFunc(s.Open, func(other Session) bool { return other.ID == id })
			s.Members = slices.DeleteFunc(s.Members, func(m Member) bool { return m.Session == id })
			for i := range s.Locks {
				s.Locks[i].edit(e.nextToken, func(l *Lock) { l.remove(func(r Request) bool { return r.Session == id }) })
			}
			if consul := session.Consul; consul != nil {
				s.Index = index
				if consul.LockDelayMillis > 0 && len(heldKeys) > 0 {
					s.Delays = append(s.Delays, LockDelay{Session: id, Millis: consul.LockDelayMillis, Keys: heldKeys})
				}
			}
		})
		if text, _ := json.Marshal(e.Sessions.Delays); len(text) > maxDelayedBytes {
			return MergeDelays()(e)
		}
		return nil
	}
}

// MergeDelays makes room, by replacing all lock delays with one that covers every key.
func MergeDelays() Transition {
	return func(e *editor) error {
		if delays := e.Sessions.Delays; len(delays) > 0 {
			all := LockDelay{Session: delays[len(delays)-1].Session}
			for _, delay := range delays {
				all.Millis = max(all.Millis, delay.Millis)
			}
			e.edit(func(s *Sessions) { s.Delays = []LockDelay{all} })
		}
		return nil
	}
}

// LiftDelay removes the lock delay that a session left, if it is there.
func LiftDelay(session string) Transition {
	return func(e *editor) error {
		left := func(l LockDelay) bool { return l.Session == session }
		if slices.ContainsFunc(e.Sessions.Delays, left) {
			e.edit(func(s *Sessions) { s.Delays = slices.DeleteFunc(s.Delays, left) })
		}
		return nil
	}
}

// Join adds a member to its group, or replaces its value.
func Join(member Member) Transition {
	return func(e *editor) error {
		if e.Sessions.Get(member.Session) == nil {
			return ErrSessionEnded
		}
		return e.add(func(s *Sessions) {
			if i := slices.IndexFunc(s.Members, member.samePlace); i >= 0 {
				s.Members[i] = member
			} else {
				s.Members = append(s.Members, member)
			}
		})
	}
}

// Leave takes a session out of a group. It must be committed even if the session is no member,
// so that a Join which is still on its way cannot land afterwards.
func Leave(group, session string) Transition {
	return func(e *editor) error {
		e.edit(func(s *Sessions) {
			s.Members = slices.DeleteFunc(s.Members, Member{Group: group, Session: session}.samePlace)
		})
		return nil
	}
}

// Acquire queues a request, and grants what is free. It does nothing if the request is there already.
func Acquire(name string, shape Shape, request Request) Transition {
	return func(e *editor) error {
		lock := e.Sessions.Lock(name)
		switch err := lock.checkShape(shape); {
		case e.Sessions.Get(request.Session) == nil:
			return ErrSessionEnded
		case err != nil, slices.Contains(lock.Queue(), request):
			return err
		case len(lock.Waiters) >= maxWaiters:
			return fmt.Errorf("%w: %d wait for this lock", ErrSessionsFull, maxWaiters)
		}
		return e.add(func(s *Sessions) {
			if s.findLock(name) < 0 {
				s.Locks = append(s.Locks, Lock{Name: name, Shape: shape})
			}
			s.Locks[s.findLock(name)].edit(e.nextToken, func(l *Lock) { l.Waiters = append(l.Waiters, request) })
		})
	}
}

// Withdraw takes a request out of the queue, and frees all that it holds. While its session is open,
// this must be committed even if the request is not there, so that an Acquire which is still on its
// way cannot land afterwards.
func Withdraw(name string, request Request) Transition {
	return func(e *editor) error {
		if e.Sessions.Get(request.Session) != nil {
			e.editLock(name, func(l *Lock) { l.remove(func(r Request) bool { return r == request }) })
		}
		return nil
	}
}

// Release frees one grant, if it is still stored.
func Release(name string, grant Grant) Transition {
	return func(e *editor) error {
		same := func(g Grant) bool { return g.Token == grant.Token && g.Request == grant.Request }
		if slices.ContainsFunc(e.Sessions.Lock(name).Holders, same) {
			e.editLock(name, func(l *Lock) { l.Holders = slices.DeleteFunc(l.Holders, same) })
		}
		return nil
	}
}

// Break ends the fences of all who hold a lock. Each slot stays taken until its holder has
// released it, or its session has ended.
func Break(name string) Transition {
	return func(e *editor) error {
		if len(e.Sessions.Lock(name).Holders) > 0 {
			e.editLock(name, func(l *Lock) {
				for i := range l.Holders {
					l.Holders[i].Broken = true
				}
			})
		}
		return nil
	}
}
