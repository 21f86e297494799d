// Package sessions keeps sessions alive, and ends those that are dead. Package
// client/session and Consul's protocol are built on it.
//
// A session is state in the AppState, so every decision about it is a commit. Its heartbeat
// is an object of its own, which is created once, before the session, and never again.
package sessions

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

var (
	errHeartbeatDeleted = errors.New("its heartbeat was deleted")
	errRemoved          = errors.New("the AppState no longer has it")
)

// heartbeats makes the requests about the heartbeats of one store's AppState.
type heartbeats struct {
	engine        *engine.Engine
	api, appState *kube.Client
}

func newHeartbeats(e *engine.Engine) (*heartbeats, error) {
	if e.Snapshot().Object().Keys.Scoped() {
		return nil, outcome.Invalid(errors.New("the store was opened for only some keys, so it could not delete those of a session that ends"))
	}
	return heartbeatsOf(e), nil
}

func heartbeatsOf(e *engine.Engine) *heartbeats {
	return &heartbeats{engine: e, api: e.Server().Of(kube.Heartbeats), appState: e.Server()}
}

func (h *heartbeats) of(id string) *kube.Client {
	return h.api.Named(format.HeartbeatName(h.engine.Name(), id))
}

// created is a new heartbeat.
type created struct {
	id string
	// owner is the AppState's UID.
	owner types.UID
	// sent is when the request was sent, which is before anyone could see the heartbeat.
	sent time.Time
}

// create makes the heartbeat of a session that is yet to be committed. Each try has a new
// id, so that a request which arrives late cannot bring a deleted heartbeat back.
func (h *heartbeats) create(ctx context.Context) (c created, err error) {
	if c.owner = h.engine.Snapshot().Object().Meta.UID; c.owner == "" {
		snapshot, err := h.engine.Confirm(ctx)
		if err != nil {
			return c, err
		} else if c.owner = snapshot.Object().Meta.UID; c.owner == "" {
			return c, outcome.ErrNoAppState
		}
	}
	err = h.retry(ctx, func() error {
		c.id, c.sent = string(uuid.NewUUID()), time.Now()
		_, err := h.of(c.id).Create(ctx, format.NewHeartbeat(h.engine.Name(), c.owner, c.id))
		return err
	})
	return c, err
}

// renew makes one try. A patch needs no earlier read, so any process can send it.
func (h *heartbeats) renew(ctx context.Context, id string, stamped bool) error {
	_, err := h.of(id).Patch(ctx, types.MergePatchType, format.RenewalPatch(stamped))
	if apierrors.IsNotFound(err) {
		return errHeartbeatDeleted
	}
	return err
}

// remove makes one try at deleting a heartbeat whose session is over. A sweep finds what it leaves.
func (h *heartbeats) remove(ctx context.Context, id string) {
	_ = h.of(id).Delete(ctx, metav1.Preconditions{})
}

// errMoved means that a heartbeat is not in the state that was timed.
var errMoved = errors.New("the heartbeat has changed")

// expire ends a session whose heartbeat has had this resourceVersion for long enough, or has been
// missing if that is empty. The server checks that it still has, and the deletion makes every later
// renewal fail. With errMoved it returns the version to time next, or nil if that is unknown.
func (h *heartbeats) expire(ctx context.Context, id, version string) (next *string, _ error) {
	if version == "" {
		// One that has only lost its labels looks missing too.
		if reply, err := h.of(id).Get(ctx); err == nil {
			return new(format.DecodeHeartbeat(h.engine.Name(), reply.Body).ResourceVersion), errMoved
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	} else if err := h.of(id).Delete(ctx, metav1.Preconditions{ResourceVersion: &version}); apierrors.IsNotFound(err) {
		// It may have been renewed just before someone else deleted it.
		return new(""), errMoved
	} else if apierrors.IsConflict(err) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	return nil, Free(ctx, h.engine, &state.EndSession{ID: id})
}

// confirm makes sure that the store's snapshot has every commit that finished before the
// call, whatever has become of its watch. It reads the whole AppState only if it has not.
func (h *heartbeats) confirm(ctx context.Context) error {
	before := h.engine.Snapshot().Object().Meta
	reply, err := h.appState.GetMetadata(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	stored, after := format.MetadataOf(reply.Body), h.engine.Snapshot().Object().Meta
	sameObject := before.UID == after.UID && stored.UID == after.UID
	if sameObject && before.Generation <= stored.Generation && stored.Generation <= after.Generation {
		return nil
	}
	_, err = h.engine.Confirm(ctx)
	return err
}

// retry calls try until it works, the server refuses, the store is closed or ctx ends.
func (h *heartbeats) retry(ctx context.Context, try func() error) error {
	var backoff waiting.Backoff
	for {
		err := try()
		if err == nil || kube.Refused(err) || errors.Is(err, errHeartbeatDeleted) || errors.Is(err, format.ErrCorrupt) {
			return err
		}
		select {
		case <-time.After(backoff.Next(err)):
		case <-h.engine.Done():
			return outcome.ErrClosed
		case <-ctx.Done():
			return outcome.WithLastFailure(ctx.Err(), err)
		}
	}
}
