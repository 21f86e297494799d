// Package proposal makes the requests about the AppStateProposals of one AppState.
package proposal

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
)

// deleters is how many deletions a sweep has under way.
const deleters = 8

// Client is safe for concurrent use, but calls of Send and Withdraw must not overlap.
type Client struct {
	api      *kube.Client
	appState string

	// name is that of this store's object, if it may have one. resourceVersion is empty unless it is known.
	name, resourceVersion string
}

// New returns a client on the connection of an AppState's.
func New(appState *kube.Client) *Client {
	return &Client{api: appState.Of(kube.Proposals), appState: appState.Name()}
}

// Send stores this store's proposal in place of its last, and notes its size in it.
// After any failure the next goes into a new object, so a request that arrives late cannot replace it.
func (c *Client) Send(ctx context.Context, p *format.Proposal) error {
	name, version, send := c.name, c.resourceVersion, (*kube.Client).Put
	c.resourceVersion = ""
	if version == "" {
		name, send = format.ProposalName(c.appState), (*kube.Client).Create
	}
	body := p.Seal(c.appState, name, version)
	reply, err := send(c.api.Named(name), ctx, body)
	if apierrors.IsNotFound(err) && version != "" {
		return c.Send(ctx, p) // a sweep has taken the last one
	}
	if version != "" || !kube.NotApplied(err) {
		c.name, c.resourceVersion = name, format.MetadataOf(reply.Body).ResourceVersion
	}
	if p.StoredBytes = len(body); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// This is no refusal, since it may answer a proxy's second copy.
		return errors.New("store a proposal: " + err.Error())
	}
	return err
}

// Withdraw makes one try at deleting this store's proposal, if it has one. A sweep finds what it leaves.
func (c *Client) Withdraw(ctx context.Context) {
	if c.name != "" {
		_ = c.api.Named(c.name).Delete(ctx, metav1.Preconditions{})
	}
	if ctx.Err() == nil {
		c.name, c.resourceVersion = "", ""
	}
}

// MayList fails unless the proposals can be read.
func (c *Client) MayList(ctx context.Context) error {
	_, err := c.api.List(ctx, format.ProposalSelector(c.appState))
	return err
}

// Follow reports each stored proposal and each later one, until a request fails or ctx ends.
func (c *Client) Follow(ctx context.Context, report func(object string)) error {
	selector := format.ProposalSelector(c.appState)
	list, err := c.api.List(ctx, selector)
	if err != nil {
		return err
	}
	offer := func(object string, deleted bool) {
		if !deleted && format.IsProposalName(c.appState, format.NameOf(object)) {
			report(object)
		}
	}
	for _, object := range list.Objects {
		offer(object, false)
	}
	return c.api.WatchSelected(ctx, selector, list.ResourceVersion, offer)
}

// Sweep deletes the proposals that are of no more use, unless they have been replaced meanwhile.
func (c *Client) Sweep(ctx context.Context, useless func(object string) bool) error {
	list, err := c.api.List(ctx, format.ProposalSelector(c.appState))
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(deleters)
	for _, object := range list.Objects {
		if name := format.NameOf(object); format.IsProposalName(c.appState, name) && useless(object) {
			group.Go(func() error {
				err := c.api.Named(name).Delete(ctx, metav1.Preconditions{ResourceVersion: new(format.MetadataOf(object).ResourceVersion)})
				if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
					return nil
				}
				return err
			})
		}
	}
	return group.Wait()
}
