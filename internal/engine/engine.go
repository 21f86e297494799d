// Package engine reads and writes one AppState, for the client library and the plugin.
//
// An [Engine] has a replica of the AppState, a writer that commits or proposes, and a packer that looks
// after its segments. Calls go through a [Handle]. transaction.go has the way of every transaction.
// The packer submits its own requests to the writer, and an election patches the AppState.
// committer.go is what an engine does while it commits for other processes too.
package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/engine/pack"
	"github.com/appstate-dev/appstate/internal/engine/proposal"
	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// openTries is low, so that a wrong address is reported quickly.
const openTries = 4

// Options is what [Open] needs beside the cluster.
type Options struct {
	Namespace, Name string
	// Create makes Open create the AppState if there is none.
	Create bool
	// Scope is nil for all keys.
	Scope    *state.Scope
	Resync   time.Duration
	Observer commit.Observer
	Log      logr.Logger
}

// Engine is an open AppState. It is safe for concurrent use.
type Engine struct {
	namespace, name string
	config          *rest.Config
	server          *kube.Client
	log             logr.Logger

	replica   *replica.Replica
	reader    *replica.SharedReader
	follower  *replica.Follower
	writer    *commit.Writer
	proposals *proposal.Client
	packer    *pack.Packer
	priority  priority

	// Reapers counts those who time the heartbeats of sessions through this engine.
	Reapers atomic.Int32
	// RefusedFences counts the calls that have failed because their term or grant was over.
	RefusedFences atomic.Int64

	// expiryRefused is when the server last refused to let this store remove expired keys.
	expiryRefused atomic.Pointer[time.Time]
	// expiring is held by the one caller who is removing all expired keys.
	expiring chan struct{}

	// running ends when the engine is closed.
	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open reads an AppState and starts to watch it. ctx bounds only the opening. The caller closes the engine.
func Open(ctx context.Context, config *rest.Config, o Options) (*Engine, error) {
	e := &Engine{namespace: o.Namespace, name: o.Name, log: o.Log.WithValues("appstate", o.Namespace+"/"+o.Name)}
	if err := e.open(ctx, config, o); err != nil {
		return nil, e.Wrap("open", err)
	}
	return e, nil
}

func (e *Engine) open(ctx context.Context, config *rest.Config, o Options) (err error) {
	if len(e.name) > 63 {
		return fmt.Errorf("%w: the name is longer than 63 characters", outcome.ErrInvalid)
	}
	if o.Resync <= 0 {
		return fmt.Errorf("%w: the resync interval must be positive", outcome.ErrInvalid)
	}
	if e.server, err = kube.New(config, kube.AppStates, e.namespace, e.name); err != nil {
		return outcome.Invalid(err)
	}
	segments := segment.New(e.server)
	e.config, e.replica = rest.CopyConfig(config), replica.New(e.server, segments, o.Scope)
	if err := e.loadPatiently(ctx, o.Create); err != nil {
		e.replica.Close()
		return err
	}

	e.running, e.stop = context.WithCancel(context.Background())
	e.reader = replica.NewSharedReader(e.replica)
	e.follower = replica.NewFollower(e.replica, o.Resync, e.log)
	e.proposals = proposal.New(e.server)
	e.writer = commit.New(e.replica, watchedProposals{e.proposals, e.follower}, writerName(), o.Observer, e.log)
	e.packer = pack.New(e.writer, e.replica, segments, e.log)
	e.priority.turn, e.expiring = make(chan struct{}, 1), make(chan struct{}, 1)
	e.hideExpired()
	for _, work := range []func(context.Context){e.follower.Run, e.write, e.commitForOthers, e.packer.Run, e.expireKeys} {
		e.Go(work)
	}
	return nil
}

// write runs the writer, and then deletes the proposal that it leaves.
func (e *Engine) write(ctx context.Context) {
	e.writer.Run(ctx)
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	e.proposals.Withdraw(ctx)
}

// writerName is how an AppState's history names this store's commits. In a pod, the host's
// name is the pod's.
func writerName() string {
	program, _ := os.Executable()
	host, _ := os.Hostname()
	return filepath.Base(program) + "@" + host
}

func (e *Engine) loadPatiently(ctx context.Context, create bool) error {
	var backoff waiting.Backoff
	for try := 1; ; try++ {
		err := e.load(ctx, create)
		if err == nil || kube.Refused(err) || errors.Is(err, outcome.ErrNoAppState) || errors.Is(err, format.ErrCorrupt) ||
			errors.Is(err, format.ErrUnsupported) || try >= openTries && !kube.MayPass(err) {
			return err
		}
		if !backoff.Wait(ctx, err) {
			return outcome.Interrupted(ctx, err)
		}
	}
}

// load makes the first read, after creating the AppState if it is missing and create is set.
func (e *Engine) load(ctx context.Context, create bool) error {
	current, err := e.replica.Read(ctx)
	switch {
	case err != nil:
		return err
	case current.Exists() || !create:
		return current.Check(nil)
	}
	if _, err := e.server.Create(ctx, format.New(e.name)); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return e.load(ctx, false)
}

// Close ends the watch, and every call in progress. It may be called again.
func (e *Engine) Close() {
	e.packer.Finish()
	e.stop()
	e.workers.Wait()
	e.replica.Close()
}

// Go runs work whose context ends when the engine is closed. Call it before that can happen.
func (e *Engine) Go(work func(context.Context)) { e.workers.Go(func() { work(e.running) }) }

// Server returns the client for the AppState.
func (e *Engine) Server() *kube.Client { return e.server }

// Done returns a channel that is closed when the engine is.
func (e *Engine) Done() <-chan struct{} { return e.running.Done() }

// Namespace returns the AppState's namespace.
func (e *Engine) Namespace() string { return e.namespace }

// Name returns the AppState's name.
func (e *Engine) Name() string { return e.name }

// Config returns a copy of the config that the engine was opened with.
func (e *Engine) Config() *rest.Config { return rest.CopyConfig(e.config) }

// Patch is [commit.Writer.Patch].
func (e *Engine) Patch(ctx context.Context, patch format.Patch) error {
	return e.writer.Patch(ctx, patch)
}

// Compact is [pack.Packer.Compact].
func (e *Engine) Compact(ctx context.Context) error {
	return e.Wrap("compact", classify(e.packer.Compact(ctx)))
}

// DropDamaged is [pack.Packer.DropDamaged]. Open the engine with an empty scope for it, since
// Open fails if it must load a damaged segment.
func (e *Engine) DropDamaged(ctx context.Context) ([]format.Block, error) {
	dropped, err := e.packer.DropDamaged(ctx)
	return dropped, e.Wrap("compact", classify(err))
}

// Backlog is what waits inside an engine.
type Backlog struct {
	// Transactions counts those in the queue, and Retrying is the failure that holds them up, if any.
	Transactions int
	Retrying     error
	// Snapshots and SnapshotBytes are what watchers have yet to see.
	Snapshots, SnapshotBytes int
}

// Backlog returns what waits at this moment. Only the tests of package store call it.
func (e *Engine) Backlog() (l Backlog) {
	l.Transactions, l.Retrying = e.writer.Waiting()
	l.Snapshots, l.SnapshotBytes = e.replica.Backlog()
	return l
}

// Wrap names the operation and the object in err, unless err is nil.
func (e *Engine) Wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s appstate %s/%s: %w", operation, e.namespace, e.name, err)
}

// classify gives the server's refusal of a commit the error to match it by.
func classify(err error) error {
	refusal, ok := errors.AsType[*commit.RefusedError](err)
	switch {
	case errors.Is(err, format.ErrUnsupported):
	case ok && kube.TooLarge(err):
		return fmt.Errorf("%w, but the server's is lower: %w", outcome.TooLarge(refusal.Size), err)
	case ok && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		return outcome.Invalid(err)
	}
	return err
}
