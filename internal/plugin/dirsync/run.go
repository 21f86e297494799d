package dirsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// rescanShare bounds the time that rescans take, to one part in so many. maxRescanDelays bounds the
// wait for that, as a multiple of the usual one, since a scan may have spanned a freeze of the process.
const rescanShare, maxRescanDelays = 50, 20

var errWiped = errors.New("the directory or its state was removed")

// syncer is one run. One goroutine does all its passes.
type syncer struct {
	Options
	*directory
	store     *store.Store
	handle    store.Client
	notifier  *notifier
	validator *validator
	monitor   *monitor

	started time.Time
	// shutdownAt is when the final passes began, or zero.
	shutdownAt time.Time
	// inFlightUntil is when the last write of unknown outcome, ours or an earlier run's,
	// can no longer be committed.
	inFlightUntil time.Time
	ready         func()

	// compared is the snapshot of the last pass, or nil if the next must look at all paths.
	compared *store.Snapshot
	// writtenPaths has those that the last pass wrote, on either side. The next pass looks at them,
	// since nothing else may tell of a change: a key can be back as it was in compared, as when it has
	// only a default, and a file in a new directory can come and go before that is watched.
	writtenPaths []string
	// unsettled has the paths that are not in sync.
	unsettled map[string]*status
	// reported has what the log last said of each trouble.
	reported map[string]string
}

// Run syncs until ctx ends, and then publishes what is left, for 20 seconds at most.
// With Once it does only the latter, for as long as ctx lasts. It fails if by then
// some change could not be synced.
func Run(ctx context.Context, o Options) error {
	if err := o.Check(); err != nil {
		return err
	}
	o.Prefix = o.prefix()
	if o.timing == (timing{}) {
		o.timing = defaultTiming
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	d, err := openDirectory(o)
	if err != nil {
		return err
	}
	s := &syncer{Options: o, directory: d, inFlightUntil: time.Now().Add(o.timing.maxInFlight),
		unsettled: map[string]*status{}}
	defer func() { s.close() }() // reopen replaces s.directory
	s.ready = sync.OnceFunc(func() {
		if o.Ready != nil {
			o.Ready()
		}
	})
	if s.volume.Sticky() && !o.Once {
		s.Log.Warn("The directory is sticky, so users cannot replace each other's files: sync a subdirectory of it")
	}

	// grace outlives ctx, so that the final passes can run after a signal.
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if !o.Once {
			waiting.Sleep(grace, o.timing.flush)
		}
		cancel()
	})()

	if s.monitor, err = startMonitor(grace, o); err != nil {
		return err
	}
	defer s.monitor.stop()
	if err := s.connect(ctx, grace); err != nil {
		return err
	}
	defer s.store.Close()
	s.started = time.Now()
	s.notifier = startNotifier(grace, o)
	defer s.notifier.stop()
	s.validator = newValidator(grace, o)
	defer s.validator.stop()
	if !o.Once {
		if err := s.follow(ctx); err != nil {
			return err
		}
	}
	return s.finish(grace)
}

// connect fails at once for a new directory. One that was filled before may hold
// edits and have an app at work in it, so then it keeps trying.
func (s *syncer) connect(ctx, grace context.Context) (err error) {
	if s.Once || !s.state.Synced {
		s.store, s.handle, err = s.Open(ctx)
		return err
	}
	for failures := 1; ; failures++ {
		last := ctx.Err() != nil
		if s.store, s.handle, err = s.Open(grace); err == nil || last {
			return err
		}
		s.Log.Warn("Cannot open the AppState; the files stay as they are until it can be", "err", err)
		s.ready()
		waiting.Sleep(ctx, s.timing.backoff(failures))
	}
}

// follow makes a pass whenever there is a reason to, until ctx ends.
func (s *syncer) follow(ctx context.Context) error {
	rescan := time.After(s.timing.rescan)
	for scope := changedPaths; ctx.Err() == nil; {
		began := time.Now()
		p := s.pass(ctx, scope)
		if errors.Is(p.err, store.ErrNotLeader) {
			return p.err
		}
		if errors.Is(p.err, errWiped) {
			if err := s.reopen(ctx); err != nil {
				return err
			}
			continue
		}
		if scope == allContent {
			rescan = time.After(min(max(s.timing.rescan, rescanShare*p.planning), maxRescanDelays*s.timing.rescan))
			// An idle runtime would keep the heap of the last busy spell.
			debug.FreeOSMemory()
		}
		// Events can be endless. This pause keeps them from taking a whole core.
		waiting.Sleep(ctx, min(time.Since(began), s.timing.edit))

		var due <-chan time.Time
		if next := waiting.Earliest(p.nextSync, p.nextCleanup); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		scope = changedPaths
		select {
		case <-ctx.Done():
		case <-p.snapshot.Outdated():
		case <-s.validator.finished:
		case <-s.volume.Changed():
		case <-due:
		case <-rescan:
			scope = allContent
		}
	}
	return nil
}

// reopen starts afresh in a directory that was wiped.
func (s *syncer) reopen(ctx context.Context) error {
	// Whoever is removing files must finish first, or the rest would count as deleted.
	// An app that keeps saving never finishes, so maxDelays bounds the wait.
	for n := 0; n < maxDelays && waiting.Sleep(ctx, s.timing.remove) && len(s.volume.Changed()) > 0; n++ {
		<-s.volume.Changed()
	}
	s.volume.Close()
	s.state.Journal = "" // There is nothing left to save.
	d, err := openDirectory(s.Options)
	if err != nil {
		return err
	}
	// The state may have been saved again in the middle of the wipe.
	d.state.reset(d.state.UID)
	s.directory = d
	clear(s.unsettled)
	return nil
}

// finish makes the final passes, until no change is pending.
func (s *syncer) finish(ctx context.Context) error {
	s.shutdownAt = time.Now()
	// What has failed gets another try, unless it is waiting for room.
	for _, st := range s.unsettled {
		if st.failure.outdated == nil {
			st.failure = failure{}
		}
	}
	for scope := allContent; ; {
		p := s.pass(ctx, scope)
		if p.err != nil || p.nextSync.IsZero() || !s.awaitPass(ctx, p.nextSync) {
			if err := p.unsyncedError(); err != nil {
				return fmt.Errorf("sync directory %q: %w", s.Dir, err)
			}
			return nil
		}
		if !s.Once {
			scope = allPaths // Events tell which files to read again.
		}
	}
}

// awaitPass waits until a time, or until a file has been validated. It reports whether ctx lasts.
func (s *syncer) awaitPass(ctx context.Context, until time.Time) bool {
	select {
	case <-ctx.Done():
	case <-s.validator.finished:
	case <-time.After(time.Until(until)):
	}
	return ctx.Err() == nil
}
