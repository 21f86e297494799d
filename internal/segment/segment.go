// Package segment creates, fetches and deletes the AppStateSegments of one AppState. Which
// of them may be created or deleted is decided by commits: see internal/engine/pack.
package segment

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/waiting"
)

const (
	// parallel is how many requests one call has in flight.
	parallel = 4
	// maxTries is how often a request is sent, unless its failure may pass: that is retried until ctx ends.
	maxTries = 8
)

// Client reaches the segments of one AppState.
type Client struct {
	segments, owner *kube.Client
	appState        string
}

// New returns the client for the segments of the AppState that appState is for.
func New(appState *kube.Client) *Client {
	return &Client{segments: appState.Of(kube.Segments), owner: appState, appState: appState.Name()}
}

// Owner returns the AppState with this metadata as the owner of its segments.
func (c *Client) Owner(meta format.Metadata) format.SegmentOwner {
	return format.SegmentOwner{Name: c.appState, UID: meta.UID, Labels: meta.Labels}
}

func (c *Client) name(id format.RunID, segment int) string {
	return c.appState + "." + id.Suffix(segment)
}

// ErrReplaced means that a segment is gone because the AppState has moved on, as after a merge. The
// reader should start again from a newer state.
var ErrReplaced = errors.New("the packed keys have been merged or deleted since the AppState was read")

// failure is the one rule for a failed read of a block's segment. A missing segment is damage only
// if the AppState lists the block even after that.
func (c *Client) failure(ctx context.Context, b format.Block, err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	reply, err := c.owner.Get(ctx)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case slices.Contains(slices.Collect(format.ManifestOf(reply.Body).Blocks()), b):
		return b.Damaged(errors.New("is missing"))
	}
	return ErrReplaced
}

// Probe is [Client.Fetch] for a caller who only asks whether the block's segments exist.
func (c *Client) Probe(ctx context.Context, b format.Block) error {
	for i := range b.Segments {
		if _, err := c.segments.Named(c.name(b.Run, b.First+i)).GetMetadata(ctx); err != nil {
			return c.failure(ctx, b, err)
		}
	}
	return nil
}

// Fetch returns the content of a block, and does not retry. It fails with [format.ErrCorrupt] if a
// segment is altered or missing, and with [ErrReplaced] if the AppState no longer lists the block.
func (c *Client) Fetch(ctx context.Context, b format.Block) (*format.Entries, error) {
	var data []byte
	for i := range b.Segments {
		reply, err := c.segments.Named(c.name(b.Run, b.First+i)).Get(ctx)
		if err != nil {
			return nil, c.failure(ctx, b, err)
		}
		if data, err = b.AppendSegmentData(data, reply.Body); err != nil {
			return nil, err
		}
	}
	return b.Decode(data)
}

// FetchPatiently is Fetch, but retries a failure that may pass.
func (c *Client) FetchPatiently(ctx context.Context, b format.Block) (e *format.Entries, err error) {
	err = retry(ctx, func() error {
		e, err = c.Fetch(ctx, b)
		return err
	})
	return e, err
}

// BlockError is the failure to fetch a block.
type BlockError struct {
	Block format.Block
	Err   error
}

func (e *BlockError) Error() string { return e.Err.Error() }
func (e *BlockError) Unwrap() error { return e.Err }

// FetchAll fetches blocks in order, a few at a time. It starts no more after a failure,
// which is a [BlockError], and returns those that it has either way.
func (c *Client) FetchAll(ctx context.Context, blocks []format.Block) (map[format.Block]*format.Entries, error) {
	var mu sync.Mutex
	fetched := make(map[format.Block]*format.Entries, len(blocks))
	group, healthy := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, b := range blocks {
		group.Go(func() error {
			if healthy.Err() != nil {
				return ctx.Err()
			}
			e, err := c.Fetch(ctx, b)
			if err != nil {
				return &BlockError{Block: b, Err: err}
			}
			mu.Lock()
			defer mu.Unlock()
			fetched[b] = e
			return nil
		})
	}
	return fetched, group.Wait()
}

// Creator returns what creates the segments of a run. before is called ahead of each segment, with its
// number and what it adds to etcd.
func (c *Client) Creator(ctx context.Context, owner format.SegmentOwner, id format.RunID, before func(segment, cost int) error) format.CreateSegment {
	return func(segment int, data []byte) error {
		if err := before(segment, format.SegmentCost(len(data))); err != nil {
			return err
		}
		body := format.NewSegment(owner, c.name(id, segment), data)
		return retry(ctx, func() error {
			// No one else knows the name yet, so one that exists is from an earlier try.
			if _, err := c.segments.Create(ctx, body); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		})
	}
}

// MayCreate tries, as a dry run, to create a segment.
func (c *Client) MayCreate(ctx context.Context) error {
	body := format.NewSegment(format.SegmentOwner{Name: c.appState}, c.name(format.NewRunID(), 0), nil)
	return kube.PastQuota(ctx, func() error {
		_, err := c.segments.DryRun().Create(ctx, body)
		return err
	})
}

// Delete deletes the segments of runs, as far as they exist. Admission tells it from a
// deletion by hand by its preconditions, which it sends although they are empty.
func (c *Client) Delete(ctx context.Context, runs ...format.RunSegments) error {
	return c.each(ctx, runs, func(ctx context.Context, segment *kube.Client) error {
		if err := segment.Delete(ctx, metav1.Preconditions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// Adopt gives the segments of runs their owner, and its labels.
func (c *Client) Adopt(ctx context.Context, owner format.SegmentOwner, runs ...format.RunSegments) error {
	return c.each(ctx, runs, func(ctx context.Context, segment *kube.Client) error {
		_, err := segment.Patch(ctx, types.JSONPatchType, format.AdoptionPatch(owner))
		return err
	})
}

func (c *Client) each(ctx context.Context, runs []format.RunSegments, request func(context.Context, *kube.Client) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, names := range runs {
		for i := 0; i < names.Segments && ctx.Err() == nil; i++ {
			group.Go(func() error {
				return retry(ctx, func() error { return request(ctx, c.segments.Named(c.name(names.ID, i))) })
			})
		}
	}
	group.Go(ctx.Err)
	return group.Wait()
}

// retry is for requests that are safe to send again.
func retry(ctx context.Context, request func() error) error {
	var backoff waiting.Backoff
	for try := 1; ; try++ {
		err := request()
		if err == nil || kube.Refused(err) || errors.Is(err, format.ErrCorrupt) || errors.Is(err, ErrReplaced) || try >= maxTries && !kube.MayPass(err) || !backoff.Wait(ctx, err) {
			return err
		}
	}
}
