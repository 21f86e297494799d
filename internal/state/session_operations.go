package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// This file has the transitions of package locks as operations. Each is safe to repeat.

// OpenSession is [locks.Open].
type OpenSession struct{ locks.Session }

func (*OpenSession) verb() string { return "openSession" }

// Apply returns the index at which a Consul session was opened.
func (o *OpenSession) Apply(d *Draft) (int64, error) {
	if !format.IsSessionID(o.ID) {
		return 0, outcome.Invalid(errors.New("the session's ID is no UUID"))
	}
	if err := d.openSession(o.Session); err != nil {
		return 0, err
	}
	if stored := d.Sessions.GetConsul(o.ID); stored != nil {
		return int64(stored.Consul.Created), nil
	}
	return 0, nil
}

// EndSession is [locks.End]. It also deletes the session's ephemeral keys, and releases or deletes the keys that it holds.
type EndSession struct {
	ID string `json:"id"`
}

func (*EndSession) verb() string { return "endSession" }

// Apply implements [Operation].
func (o *EndSession) Apply(d *Draft) (int64, error) { return 0, d.endSession(o.ID) }

// LiftDelay is [locks.LiftDelay].
type LiftDelay struct {
	Session string `json:"session"`
}

func (*LiftDelay) verb() string { return "liftDelay" }

// Apply implements [Operation].
func (o *LiftDelay) Apply(d *Draft) (int64, error) {
	return 0, d.EditSessions(locks.LiftDelay(o.Session))
}

// Join is [locks.Join].
type Join struct{ locks.Member }

func (*Join) verb() string { return "join" }

// Check says why no state could take the member.
func (o *Join) Check() error {
	if len(o.Value) > locks.MaxMemberBytes {
		return fmt.Errorf("%w: the value has %d bytes, and the limit is %d", outcome.ErrTooLarge, len(o.Value), locks.MaxMemberBytes)
	}
	return outcome.Invalid(format.CheckName(o.Group))
}

// Apply implements [Operation].
func (o *Join) Apply(d *Draft) (int64, error) {
	if err := o.Check(); err != nil {
		return 0, err
	}
	return 0, d.EditSessions(locks.Join(o.Member))
}

// Leave is [locks.Leave].
type Leave struct {
	Group   string `json:"group"`
	Session string `json:"session"`
}

func (*Leave) verb() string { return "leave" }

// Apply implements [Operation].
func (o *Leave) Apply(d *Draft) (int64, error) {
	return 0, d.EditSessions(locks.Leave(o.Group, o.Session))
}

// Acquire is [locks.Acquire].
type Acquire struct {
	Lock string `json:"lock"`
	locks.Shape
	locks.Request
	// IfFree makes it fail with a [TakenError] if the request would have to wait.
	IfFree bool `json:"ifFree,omitempty"`
}

// TakenError has the requests that hold a lock or wait for it.
type TakenError struct{ Queue []locks.Request }

func (*TakenError) Error() string { return "the lock is taken" }

func (*Acquire) verb() string { return "acquire" }

// Check says why no state could take the request.
func (o *Acquire) Check() error {
	if o.Slots < 1 || o.Slots > locks.MaxSlots {
		return outcome.Invalid(fmt.Errorf("%v: the number must be from 1 to %d", o.Shape, locks.MaxSlots))
	}
	return outcome.Invalid(format.CheckName(o.Lock))
}

// Apply implements [Operation].
func (o *Acquire) Apply(d *Draft) (int64, error) {
	if err := o.Check(); err != nil {
		return 0, err
	}
	if lock := d.Sessions.Lock(o.Lock); o.IfFree && lock.Shape == o.Shape {
		if queue := lock.Queue(); len(queue) >= o.Slots && !slices.Contains(queue, o.Request) {
			return 0, &TakenError{Queue: queue}
		}
	}
	return 0, d.EditSessions(locks.Acquire(o.Lock, o.Shape, o.Request))
}

// Withdraw is [locks.Withdraw].
type Withdraw struct {
	Lock string `json:"lock"`
	locks.Request
}

func (*Withdraw) verb() string { return "withdraw" }

// Apply implements [Operation].
func (o *Withdraw) Apply(d *Draft) (int64, error) {
	return 0, d.EditSessions(locks.Withdraw(o.Lock, o.Request))
}

// Release is [locks.Release].
type Release struct {
	Lock string `json:"lock"`
	locks.Grant
}

func (*Release) verb() string { return "release" }

// Apply implements [Operation].
func (o *Release) Apply(d *Draft) (int64, error) {
	return 0, d.EditSessions(locks.Release(o.Lock, o.Grant))
}
