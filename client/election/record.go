package election

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/waiting"
)

var errLostRace = errors.New("the term changed before it could be claimed")

// record writes one term's leader record. It uses patches, so writes of data neither
// conflict with it nor queue before it. They are urgent work for the write budget.
type record struct {
	format.Claim
	st *store.Store
}

// counted returns the claim for the next patch.
func (r *record) counted() format.Claim {
	claim := r.Claim
	claim.Patches = engine.Of(r.st).Snapshot().Object().Leader.Patches
	return claim
}

// claim raises the term to the fence's. Afterwards the store's snapshot has all
// that earlier leaders wrote.
func (r *record) claim(ctx context.Context) error {
	var lost error
	err := retry(ctx, func() error {
		sendErr := engine.Of(r.st).Patch(ctx, r.counted().TakePatch)
		// Even a refusal proves nothing, since an earlier copy may have landed.
		snapshot, err := engine.Of(r.st).Confirm(ctx)
		switch {
		case err != nil:
			return err
		case snapshot.Object().CheckFence(r.Fence) == nil:
		case sendErr == nil || snapshot.Object().Meta.UID != r.Fence.UID || snapshot.Object().Leader.Term != r.Fence.Term-1:
			lost = errLostRace
		default:
			return sendErr
		}
		return nil
	})
	return errors.Join(err, lost)
}

// release makes one try at removing the holder, unless the term is over already.
func (r *record) release(ctx context.Context) error {
	err := engine.Of(r.st).Patch(ctx, r.counted().ReleasePatch())
	if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) {
		return nil // one of the patch's tests failed
	}
	return err
}

// publish makes one try at setting an address.
func (r *record) publish(ctx context.Context, name, address string) error {
	err := engine.Of(r.st).Patch(ctx, r.counted().AddAddressPatch(name, address))
	if apierrors.IsInvalid(err) && len(r.st.Snapshot().Leader().Addresses) == 0 {
		// Another writer may have dropped the empty map.
		err = engine.Of(r.st).Patch(ctx, r.counted().OnlyAddressPatch(name, address))
	}
	if apierrors.IsInvalid(err) {
		return outcome.Invalid(err)
	}
	return err
}

// retry calls try until it works, ctx ends, or the server refuses for a reason
// other than a conflict. It returns the last error.
func retry(ctx context.Context, try func() error) error {
	var backoff waiting.Backoff
	for {
		err := try()
		if err == nil || errors.Is(err, store.ErrClosed) || kube.Refused(err) && !apierrors.IsConflict(err) || !backoff.Wait(ctx, err) {
			return err
		}
	}
}
