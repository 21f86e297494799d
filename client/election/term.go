package election

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// Term is one period of leadership. It has the methods of [store.Handle], which
// fail with [store.ErrNotLeader] once the term is over, even if the same process
// leads again. It is safe for concurrent use.
type Term struct {
	*handle

	st        *store.Store
	config    Config
	record    *record
	token     int64
	holder    *lease.Holder
	heartbeat *lease.Heartbeat
	// whyOver may be called once the heartbeat has ended. It returns the same error each time.
	whyOver func() error

	resigned context.Context
	resign   context.CancelFunc
	// resignedAtWork tells whether Resign came before the work returned.
	resignedAtWork bool
	publishing     chan struct{}
}

// handle lets Term have the methods of store.Handle without an exported field.
type handle = store.Handle

func newTerm(config Config, r *record, holder *lease.Holder, heartbeat *lease.Heartbeat) *Term {
	t := &Term{st: r.st, config: config, record: r, holder: holder, heartbeat: heartbeat, publishing: make(chan struct{}, 1)}
	t.handle = t.st.Fenced(t.Fence())
	engine.Of(t.handle).Guard = t.Err
	t.whyOver = sync.OnceValue(func() error {
		err := heartbeat.Err()
		if errors.Is(err, store.ErrNotLeader) {
			return err
		}
		return fmt.Errorf("%w: term %d is over: %w", store.ErrNotLeader, t.Number(), err)
	})
	t.resigned, t.resign = context.WithCancel(context.Background())
	return t
}

// Number returns the term's number, for people to read. It starts at 1 in each new
// AppState, so give outside systems [Term.Token].
func (t *Term) Number() int64 { return t.record.Fence.Term }

// Token returns a number above that of every earlier term under this AppState's name, even
// if the AppState has been deleted or restored as a new object since. An outside system that
// refuses tokens below the highest that it has seen is fenced too.
func (t *Term) Token() int64 { return t.token }

// Fence returns the term's fence. Another process can parse its string, and write
// through [store.Store.Fenced].
func (t *Term) Fence() store.Fence { return store.Fence(t.record.Fence) }

// Done returns a channel that is closed when the term is over. After a shutdown or
// [Term.Resign] that is later than the end of the work's context, since the term
// lasts until the work returns.
func (t *Term) Done() <-chan struct{} { return t.heartbeat.Context().Done() }

// Err returns nil during the term, and then an error that matches
// [store.ErrNotLeader] and gives the reason. It makes no request.
func (t *Term) Err() error {
	if err := t.st.Snapshot().CheckFence(t.Fence()); err != nil {
		t.heartbeat.End(err)
	}
	return t.heartbeatErr()
}

// heartbeatErr is Err without a look at the leader record.
func (t *Term) heartbeatErr() error {
	if t.heartbeat.Err() == nil {
		return nil
	}
	return t.whyOver()
}

// Expiry returns the earliest time at which a successor may start, unless the work
// returns first. Each renewal moves it on.
func (t *Term) Expiry() time.Time { return t.heartbeat.LastRenewal().Add(t.config.LeaseDuration) }

// Resign ends the work's context. Once the work has returned, [Run] releases the
// term, gives others one RenewInterval to take over, and campaigns again.
func (t *Term) Resign() { t.resign() }

// Publish shows observers an address of this leader until the term ends. Call it
// once the address is ready to serve. A term has up to 16, of up to 1,024 bytes,
// each named by up to 63 letters, digits, "-", "_" and ".". After an error the
// address may or may not be published, and calling again is safe.
func (t *Term) Publish(ctx context.Context, name, address string) error {
	if err := t.publish(ctx, name, address); err != nil {
		return fmt.Errorf("publish address %.70q of appstate %s/%s: %w", name, t.st.Namespace(), t.st.Name(), err)
	}
	return nil
}

func (t *Term) publish(ctx context.Context, name, address string) error {
	if err := format.CheckAddress(name, address); err != nil {
		return outcome.Invalid(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.heartbeat.Context(), cancel)()

	err := t.Err()
	if err != nil {
		return err
	}
	select {
	case t.publishing <- struct{}{}:
		defer func() { <-t.publishing }()
		err = retry(ctx, func() error { return t.record.publish(ctx, name, address) })
		if err == nil || kube.Refused(err) {
			// This shows the address in our snapshot, or else whether the fence was the cause.
			_, refreshErr := engine.Of(t.st).Confirm(ctx)
			err = errors.Join(err, refreshErr)
		} else if ctx.Err() != nil {
			err = outcome.WithLastFailure(ctx.Err(), err)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	if over := t.Err(); over != nil {
		return over
	}
	return err
}

// serve runs the work, and reports whether the term ended before it returned.
func (t *Term) serve(parent context.Context, work Work) (over, err error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	config, returned, watched := t.config, make(chan struct{}), make(chan struct{})
	defer func() {
		close(returned)
		<-watched
		config.Health.set(nil)
	}()

	go func() {
		defer close(watched)
		tellToStop := sync.OnceFunc(func() {
			cancel(t.Err())
			config.Health.set(&stopping{term: t.Number(), since: time.Now(), grace: config.LeaseDuration - config.RenewDeadline})
		})
		for resigned, ended := t.resigned.Done(), ctx.Done(); ; {
			outdated := t.st.Snapshot().Outdated()
			if t.Err() != nil {
				tellToStop()
				return
			}
			select {
			case <-outdated:
			case <-t.Done():
			case <-t.st.Done():
				t.heartbeat.End(errors.New("the store was closed"))
			case <-resigned:
				tellToStop()
				resigned = nil
			case <-ended:
				tellToStop()
				ended = nil
			case <-returned:
				return
			}
		}
	}()

	err = work(ctx, t)
	t.resignedAtWork = t.resigned.Err() != nil
	if errors.Is(err, store.ErrNotLeader) && t.Err() == nil {
		// Another holder of the fence may have seen the loss before our watch.
		_, _ = engine.Of(t.st).Confirm(ctx)
	}
	return t.Err(), err
}
