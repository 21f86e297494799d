package session

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/liveness"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// Member is one session in a group.
type Member struct {
	// Session is the member's [Session.ID].
	Session string
	// Identity is from the member's [Config].
	Identity string
	// Value is what it joined with. The caller owns it.
	Value []byte
}

// Join makes the session a member of a group until it leaves or ends. The value, such as
// an address, has up to 1,024 bytes, and joining again replaces it. A group is named as a
// lock is. After [store.ErrOutcomeUnknown], calling Join or [Session.Leave] is safe.
func (s *Session) Join(ctx context.Context, group string, value []byte) error {
	join := &state.Join{Member: locks.Member{Group: group, Session: s.ID(), Value: value}}
	err := join.Check()
	if err == nil {
		join.Value = bytes.Clone(value)
		_, err = s.update(ctx, join)
	}
	return s.wrap(fmt.Sprintf("join %.260q", group), err)
}

// Leave takes the session out of a group, if it is a member. If ctx ends first, that goes
// on in the background.
func (s *Session) Leave(ctx context.Context, group string) error {
	return s.wrap(fmt.Sprintf("leave %.260q", group), await(ctx, s.free(&state.Leave{Group: group, Session: s.ID()})))
}

// Members yields a group's present members, in the order in which they joined, and again
// after each change. A slow consumer gets only the latest. It ends with an error when ctx
// does, or the store is closed.
//
// It only reads. A member that has crashed is left out within two leases, which takes get and
// list on appstateheartbeats unless some process that may write is left.
func Members(ctx context.Context, st *store.Store, group string) iter.Seq2[[]Member, error] {
	return func(yield func([]Member, error) bool) {
		var (
			snapshot *engine.Snapshot
			last     []Member
			census   = liveness.New(engine.Of(st).Server(), liveness.Prompt)
		)
		err := outcome.Invalid(format.CheckName(group))
		if err == nil {
			snapshot, err = engine.Of(st).Confirm(ctx)
		}
		for first, look := true, true; err == nil; snapshot = engine.Of(st).Snapshot() {
			all := snapshot.Object().Sessions
			// With a session of its own, this process sees to it that the dead are ended.
			if look && engine.Of(st).Reapers.Load() > 0 {
				census.Skip()
			} else if look {
				_ = census.Look(ctx, all) // what it cannot read passes for alive
			}
			dead, settled := census.Dead(all)
			if members := membersOf(all, group, dead); first && settled || !first && !slices.EqualFunc(members, last, Member.equal) {
				if first, last = false, members; !yield(membersOf(all, group, dead), nil) {
					return
				}
			}
			look = false
			select {
			case <-census.Due(all):
				look = true
			case <-snapshot.Outdated():
			case <-st.Done():
				err = store.ErrClosed
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		yield(nil, fmt.Errorf("follow the members of %.260q in appstate %s/%s: %w", group, st.Namespace(), st.Name(), err))
	}
}

func membersOf(all locks.Sessions, group string, dead map[string]bool) (members []Member) {
	for _, m := range all.Members {
		if m.Group == group && !dead[m.Session] {
			members = append(members, Member{Session: m.Session, Identity: all.Get(m.Session).Identity, Value: bytes.Clone(m.Value)})
		}
	}
	return members
}

func (m Member) equal(other Member) bool {
	return m.Session == other.Session && bytes.Equal(m.Value, other.Value)
}
