// Package segment creates, fetches and deletes the AppStateSegments of one AppState. Which
// of them may be created or deleted is decided by commits: see client/internal/pack.
package segment

import (
	"context"
	"errors"
	"iter"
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
	// attempts is how often a request is sent before its failure is reported.
	attempts = 8
)

// Client reaches the segments of one AppState.
type Client struct {
	segments *kube.Client
	appState string
}

// New returns the client for the segments of the AppState that appState is for.
func New(appState *kube.Client) *Client {
	return &Client{segments: appState.Of(kube.Segments), appState: appState.Name()}
}

// Owner returns the AppState with this metadata as the owner of its segments.
func (c *Client) Owner(meta format.Metadata) format.SegmentOwner {
	return format.SegmentOwner{Name: c.appState, UID: meta.UID, Labels: meta.Labels}
}

func (c *Client) name(id format.RunID, segment int) string {
	return c.appState + "." + id.Suffix(segment)
}

// Fetch returns the content of a block, and does not retry. An error that matches
// [format.ErrSegmentMissing] is damage only if a later read of the AppState still lists the
// block, since a merge may just have replaced it.
func (c *Client) Fetch(ctx context.Context, b format.Block) (*format.Entries, error) {
	var data []byte
	for i := range b.Segments {
		reply, err := c.segments.Named(c.name(b.Run, b.First+i)).Get(ctx)
		if apierrors.IsNotFound(err) {
			return nil, b.Damaged(format.ErrSegmentMissing)
		} else if err != nil {
			return nil, err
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

// Upload creates the segments of a run. before is called ahead of each segment, with its
// number and what it adds to etcd.
func (c *Client) Upload(ctx context.Context, owner format.SegmentOwner, id format.RunID, records iter.Seq2[*format.Record, error],
	before func(segment, cost int) error,
) (*format.Upload, error) {
	upload, err := format.BuildRun(id, records, func(segment int, data []byte) error {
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
	})
	if err == nil {
		upload.Labels = owner.Labels
	}
	return upload, err
}

// MayCreate tries, as a dry run, to create a segment.
func (c *Client) MayCreate(ctx context.Context) error {
	body := format.NewSegment(format.SegmentOwner{Name: c.appState}, c.name(format.NewRunID(), 0), nil)
	return kube.PastQuota(ctx, func() error { return c.segments.TryCreate(ctx, body) })
}

// Delete deletes the segments of runs, as far as they exist. Admission tells it from a
// deletion by hand by its preconditions, which it sends although they are empty.
func (c *Client) Delete(ctx context.Context, runs ...format.Names) error {
	return c.each(ctx, runs, func(ctx context.Context, segment *kube.Client) error {
		if err := segment.Delete(ctx, metav1.Preconditions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// Adopt gives the segments of runs their owner, and its labels.
func (c *Client) Adopt(ctx context.Context, owner format.SegmentOwner, runs ...format.Names) error {
	return c.each(ctx, runs, func(ctx context.Context, segment *kube.Client) error {
		_, err := segment.Patch(ctx, types.JSONPatchType, format.AdoptionPatch(owner))
		return err
	})
}

func (c *Client) each(ctx context.Context, runs []format.Names, request func(context.Context, *kube.Client) error) error {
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
	for attempt := 1; ; attempt++ {
		err := request()
		if err == nil || kube.Refused(err) || errors.Is(err, format.ErrCorrupt) || attempt >= attempts && !kube.MayPass(err) || !backoff.Wait(ctx, err) {
			return err
		}
	}
}
