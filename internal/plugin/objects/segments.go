package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/metadata"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
)

// Progress is told how many bytes of a transfer are done, by one call at a time.
type Progress func(done, total int)

// Segments returns the client for an AppState's segments.
func (c *Client) Segments(name string) (*segment.Client, error) {
	server, err := kube.New(c.Config, kube.AppStates, c.Namespace, name)
	if err != nil {
		return nil, err
	}
	return segment.New(server), nil
}

// getDecoded reads an AppState that this build knows all of, without its segments.
func (c *Client) getDecoded(ctx context.Context, name string) (*unstructured.Unstructured, *state.Object, error) {
	untyped, err := c.GetUntyped(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	text, err := untyped.MarshalJSON()
	if err != nil {
		return nil, nil, err
	}
	object, err := state.Decode(string(text))
	if err == nil {
		err = object.Unwritable
	}
	if err != nil {
		return nil, nil, c.Fail("read", name, err)
	}
	return untyped, object, nil
}

// GetWhole reads one state of an AppState, both as it is stored and with all its packed keys.
// If a merge deletes segments meanwhile, it moves on to a later state, and keeps what it has.
func (c *Client) GetWhole(ctx context.Context, name string, progress Progress) (*unstructured.Unstructured, *state.Object, error) {
	segments, err := c.Segments(name)
	if err != nil {
		return nil, nil, err
	}
	var blocks map[format.Block]*format.Entries
	for {
		untyped, object, err := c.getDecoded(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		if blocks, err = fetch(ctx, segments, object.WithBlocks(blocks), progress); err == nil {
			return untyped, object.WithBlocks(blocks), nil
		} else if !errors.Is(err, segment.ErrReplaced) {
			return nil, nil, c.Fail("read", name, err)
		}
	}
}

// fetch returns the blocks that an object has, and as many of the others as it could get.
// The newest come first, since they are merged away soonest.
func fetch(ctx context.Context, segments *segment.Client, object *state.Object, progress Progress) (map[format.Block]*format.Entries, error) {
	var (
		mu          sync.Mutex
		blocks      = map[format.Block]*format.Entries{}
		done, total = 0, object.Keys.Packed.Bytes()
	)
	add := func(b format.Block, entries *format.Entries) {
		mu.Lock()
		defer mu.Unlock()
		blocks[b], done = entries, done+b.Bytes
		progress(done, total)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for b := range object.Keys.Packed.Blocks() {
		if entries, err := object.Keys.Packed.Loaded(b); err == nil {
			add(b, entries)
			continue
		}
		group.Go(func() error {
			entries, err := segments.FetchPatiently(ctx, b)
			if err != nil {
				return err
			}
			add(b, entries)
			return nil
		})
	}
	return blocks, group.Wait()
}

// DeleteStrays deletes the segments that bear an AppState's name, but of which it knows nothing,
// as a failed restore leaves them. It returns how many there were.
func (c *Client) DeleteStrays(ctx context.Context, name string) (deleted int, _ error) {
	client, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return 0, err
	}
	segments := client.Resource(kube.Segments).Namespace(c.Namespace)
	list, err := segments.List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelOwner + "=" + name})
	if err != nil {
		return 0, fmt.Errorf("list the segments of appstate %s/%s: %w", c.Namespace, name, err)
	}
	// A run is reserved before its segments are created, so this read must come after the list.
	_, object, err := c.getDecoded(ctx, name)
	if err != nil {
		return 0, err
	}
	for _, item := range list.Items {
		run, ours := format.RunOfSegment(name, item.Name)
		foreign := slices.ContainsFunc(item.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID != object.Meta.UID })
		if !ours || foreign || object.Keys.Packed.Knows(run) {
			continue
		}
		// A restore may have put back one of the same name since.
		switch err := segments.Delete(ctx, item.Name, *metav1.NewPreconditionDeleteOptions(string(item.UID))); {
		case err == nil:
			deleted++
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			return deleted, fmt.Errorf("delete segment %s/%s: %w", c.Namespace, item.Name, err)
		}
	}
	return deleted, nil
}
