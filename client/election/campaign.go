package election

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/presence"
	"github.com/appstate-dev/appstate/internal/waiting"
)

const (
	// maxRefusals is how many refusals in a row make a candidate that has never led give
	// up. An API server that has just started may refuse for a moment.
	maxRefusals = 5
	// standbyPatience is how long they must also go on if the candidate has been a standby,
	// since a restart of the server is just when a standby is needed.
	standbyPatience = time.Minute
)

// candidate campaigns in two steps.
//
// The Lease is the lock on doing the work. It is taken by a write conditional on
// the very resourceVersion that was seen released or standing still, so a healthy
// leader is never displaced, however stale the candidate's watch.
//
// The leader record is the fence. It is claimed next, on the condition that the
// term is still the one read before taking the Lease, so a candidate that was
// paused in between cannot depose one that overtook it.
type candidate struct {
	st     *store.Store
	config Config
	leases *kube.Client
	log    logr.Logger

	// nonce is that of this candidate's last try at the Lease. During a campaign no work
	// runs under it, so a Lease that has it is free.
	nonce string
	// leave ends this process's presence under that nonce.
	leave func()
	// predecessor is the nonce in the leader record whose holder that try had waited out.
	predecessor string
	// dead is a state of the Lease whose holder need not be waited out.
	dead         *format.Lease
	stoodBy, led bool
}

func newCandidate(ctx context.Context, st *store.Store, config Config) (_ *candidate, err error) {
	c := &candidate{st: st}
	if c.config, err = config.complete(); err != nil {
		return nil, err
	}
	if c.leases, err = leaseClient(st); err != nil {
		return nil, err
	}
	c.log = logr.FromContextOrDiscard(ctx).WithValues("appstate", st.Namespace()+"/"+st.Name(), "identity", c.config.Identity)
	return c, nil
}

// campaign waits for a term. With once, it gives up when a rival shows signs of life.
func (c *candidate) campaign(ctx context.Context, once bool) (*Term, error) {
	ctx, cancel := whileOpen(ctx, c.st)
	defer cancel()
	m := lease.NewMonitor(c.leases)
	defer m.Stop()

	var (
		backoff      waiting.Backoff
		refusals     int
		firstRefusal time.Time
	)
	for {
		term, err := c.round(ctx, m, once)
		switch {
		case err == nil:
			c.led = true
			return term, nil
		case ctx.Err() != nil:
			return nil, whyEnded(ctx)
		case errors.Is(err, ErrTaken), errors.Is(err, store.ErrNoAppState):
			return nil, err
		case errors.Is(err, errLostRace), !kube.Refused(err):
			refusals = 0
		case !c.led:
			if refusals++; refusals == 1 {
				firstRefusal = time.Now()
			}
			if refusals >= maxRefusals && (!c.stoodBy || time.Since(firstRefusal) >= standbyPatience) {
				return nil, err
			}
		}
		if errors.Is(err, errLostRace) {
			backoff = waiting.Backoff{}
		}
		c.log.V(1).Info("Campaigning again", "err", err)
		backoff.Wait(ctx, err)
	}
}

// round stands by until the Lease is free, and then makes one try at a term.
func (c *candidate) round(ctx context.Context, m *lease.Monitor, once bool) (*Term, error) {
	first := m.Latest()
	if err := <-m.Restart(ctx); err != nil {
		return nil, err
	}
	first = cmp.Or(first, m.Latest())
	for {
		seen, snapshot := m.Latest(), engine.Of(c.st).Snapshot()
		if !c.vacant(seen.Lease) && c.provesDead(ctx, seen) {
			c.dead = seen.Lease
		}
		if c.vacant(seen.Lease) || c.remaining(seen, snapshot.Object().Leader) <= 0 {
			var err error
			if snapshot, err = engine.Of(c.st).Confirm(ctx); err != nil {
				return nil, err
			}
		} else if once && seen != first && seen.Lease.Nonce() != "" {
			return nil, ErrTaken
		}

		var expired <-chan time.Time
		if snapshot.Object().Exists() {
			remaining := c.remaining(seen, snapshot.Object().Leader)
			if wait := snapshot.UntilTokens(); remaining <= 0 && wait > 0 {
				if !waiting.Sleep(ctx, wait) {
					return nil, ctx.Err()
				}
				continue
			} else if remaining <= 0 {
				return c.take(ctx, seen, snapshot)
			}
			expired = time.After(remaining)
		} else if once {
			return nil, store.ErrNoAppState
		}
		// Without an AppState there is nothing to time: wait for one to appear.
		var outdated <-chan struct{}
		if expired == nil {
			outdated = snapshot.Outdated()
		}
		c.stoodBy = true
		select {
		case <-m.Changed:
		case <-expired:
		case <-outdated:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// take takes the Lease from the state seen, and claims the term after snapshot's.
func (c *candidate) take(ctx context.Context, seen *lease.Observation, snapshot *engine.Snapshot) (*Term, error) {
	l, previous := seen.Lease, snapshot.Object().Leader
	if l == nil {
		l = format.NewLease(c.st.Namespace(), c.st.Name())
		if format.HadElection(previous) || seen.DeletedDuration > 0 {
			// It was deleted, perhaps under a leader who has not noticed. One that
			// names no holder gives every candidate something to time.
			_, err := c.write(ctx, l.WithDuration(cmp.Or(max(seen.DeletedDuration, recordedDuration(previous)), c.config.LeaseDuration)))
			return nil, cmp.Or(err, errLostRace)
		}
	}

	c.nonce, c.predecessor = rand.Text(), previous.Nonce
	claim := format.Claim{
		Fence:  format.Fence{Namespace: c.st.Namespace(), Name: c.st.Name(), UID: snapshot.Object().Meta.UID, Term: previous.Term + 1, Nonce: c.nonce},
		Holder: c.config.Identity, LeaseDuration: c.config.LeaseDuration,
	}
	claim.Presence, c.leave = presence.Announce(ctx, c.nonce, c.config.Identity)
	sent := time.Now()
	taken, err := c.write(ctx, l.HeldBy(claim))
	if err != nil {
		c.leave()
		return nil, err
	}
	holder := lease.NewHolder(c.leases, taken, claim, c.config.timing().AttemptTimeout())
	term := newTerm(c.config, &record{st: c.st, Claim: claim}, holder,
		lease.StartHeartbeat(c.config.timing(), sent, holder.Renew, c.log))
	term.token = snapshot.Object().Meta.TokenOfTerm(claim.Fence.Term)

	claiming, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term.heartbeat.Context(), cancel)()
	if err = term.heartbeatErr(); err == nil {
		err = term.record.claim(claiming)
	}
	if err = cmp.Or(err, term.heartbeatErr(), ctx.Err()); err != nil {
		c.release(ctx, term)
		return nil, err
	}
	return term, nil
}

// write writes the Lease, and reports errLostRace if another candidate was first. It
// waits for the reply even if ctx ends, so that a Lease taken can be released.
func (c *candidate) write(ctx context.Context, l *format.Lease) (*format.Lease, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.config.timing().AttemptTimeout())
	defer cancel()
	written, err := lease.Write(ctx, c.leases, l)
	// A PUT without a resourceVersion is invalid once the Lease exists.
	_, exists := apierrors.StatusCause(err, "FieldValueInvalid")
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || l.ResourceVersion == "" && exists {
		return nil, errLostRace
	}
	return written, err
}

// release ends a term under which no work runs. What it cannot write expires.
func (c *candidate) release(ctx context.Context, t *Term) {
	t.heartbeat.Stop()
	c.leave()
	for _, step := range []func(context.Context) error{t.record.release, t.holder.Release} {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.config.timing().ReleaseTimeout())
		if err := retry(ctx, func() error { return step(ctx) }); err != nil {
			c.log.V(1).Info("Could not release the term", "term", t.Number(), "err", err)
		}
		cancel()
	}
}

func leaseClient(st *store.Store) (*kube.Client, error) {
	return kube.New(engine.Of(st).Config(), kube.Leases, st.Namespace(), format.LeaseName(st.Name()))
}

// whileOpen returns a context that also ends when the store is closed.
func whileOpen(ctx context.Context, st *store.Store) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-st.Done():
			cancel(store.ErrClosed)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// whyEnded is the error of a context from whileOpen.
func whyEnded(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), store.ErrClosed) {
		return store.ErrClosed
	}
	return ctx.Err()
}
