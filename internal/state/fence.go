package state

import (
	"fmt"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// Check says why a call under a fence, which may be nil, cannot work on the object.
func (o *Object) Check(fence *format.Fence) error {
	if fence != nil {
		if err := o.CheckFence(*fence); err != nil {
			return err
		}
	}
	if !o.Exists() {
		return outcome.ErrNoAppState
	}
	return o.Damage
}

// CheckFence fails with [outcome.ErrNotLeader] unless the fence's term or grant is current.
func (o *Object) CheckFence(fence format.Fence) error {
	switch leader := &o.Leader; {
	case locks.IsGrant(fence):
		return o.checkGrant(fence)
	case !o.Exists() || o.Meta.UID != fence.UID:
		return fmt.Errorf("%w: term %d is of an AppState that has been deleted, or of another one", outcome.ErrNotLeader, fence.Term)
	case leader.Holder == "":
		return fmt.Errorf("%w: term %d is over, and no one leads", outcome.ErrNotLeader, fence.Term)
	case leader.Term != fence.Term || leader.Nonce != fence.Nonce:
		return fmt.Errorf("%w: term %d is over, and %q leads term %d", outcome.ErrNotLeader, fence.Term, leader.Holder, leader.Term)
	}
	return nil
}

func (o *Object) checkGrant(fence format.Fence) error {
	switch grant, held := o.Sessions.GrantOf(fence); {
	case !o.Exists() || o.Meta.UID != fence.UID:
		return outcome.NotHeld(fmt.Errorf("the grant with token %d is of an AppState that has been deleted, or of another one", fence.Term))
	case !held:
		return outcome.NotHeld(fmt.Errorf("the grant with token %d is over", fence.Term))
	case grant.Broken:
		return outcome.NotHeld(fmt.Errorf("the grant with token %d is over, since its lock was broken", fence.Term))
	}
	return nil
}
