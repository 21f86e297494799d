package pack

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/waiting"
)

// startDelay is how long a store that has written only once waits before it starts to work in
// the background. One that closes by then, as a one-shot command does, leaves no work half done.
const startDelay = time.Second

// labelSpread is the time over which stores spread their tries at passing on a new label, so
// that the first saves the others the trouble.
const labelSpread = 4 * time.Second

// Run does tasks in the background until ctx ends, once the store has written. Merges have
// a worker of their own, so that the journal stays short while a large one takes its time.
func (p *Packer) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { p.followLabels(ctx) })
	select {
	case <-p.flushDue:
	case <-ctx.Done():
	}
	for start := time.Now(); p.committed.Load() <= 1 && time.Since(start) < startDelay && ctx.Err() == nil; {
		await(ctx, p.flushDue, startDelay-time.Since(start))
	}
	workers.Go(func() {
		for await(ctx, p.mergeDue, uploadTimeout) {
			p.doAll(ctx, merging)
		}
	})
	for running := ctx.Err() == nil; running; running = await(ctx, p.flushDue, uploadTimeout) {
		p.doAll(ctx, repacking, flushing, adopting, collecting)
		p.mergeDue.Notify()
	}
}

// followLabels passes the AppState's labels on to its segments. It does not wait for the store
// to write, since a quiet AppState is backed up too.
func (p *Packer) followLabels(ctx context.Context) {
	for waiting.Sleep(ctx, startDelay+rand.N(labelSpread)) {
		p.doIfDue(ctx, adopting)
		await(ctx, p.replica.Relabelled, longRetryDelay)
	}
}

// await waits for a signal, for some time at most. It reports false if ctx has ended.
func await(ctx context.Context, signal waiting.Signal, limit time.Duration) bool {
	select {
	case <-signal:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// doAll does each task that is due once.
func (p *Packer) doAll(ctx context.Context, tasks ...task) {
	for _, t := range tasks {
		if p.doIfDue(ctx, t) {
			p.flushDue.Notify() // it may have left more to do
		}
	}
}

// doIfDue reports whether it has done a task. It starts none while the packer is finishing.
func (p *Packer) doIfDue(ctx context.Context, t task) bool {
	p.mu.Lock()
	if p.finished.Load() {
		p.mu.Unlock()
		return false
	}
	p.busy.Add(1)
	p.mu.Unlock()
	defer p.busy.Done()
	return p.due(t, p.replica.Current().Object) && p.do(ctx, t) == nil
}

// Finish starts no more tasks in the background, and waits a while for those that are
// running. A flush that is cut off holds up the next one until its reservation lapses.
func (p *Packer) Finish() {
	const limit = 2 * time.Second
	p.mu.Lock()
	again := p.finished.Swap(true)
	p.mu.Unlock()
	if again {
		return
	}
	idle := waiting.NewSignal()
	go func() {
		p.busy.Wait()
		idle.Notify()
	}()
	await(context.Background(), idle, limit)
}
