package commit

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// A writer that has just committed is the first to know the new state, so it would win
// every race. And a write that loses costs the server as much as one that wins, so a crowd
// that all try at once gets nothing done. Writers therefore take turns, which safety does
// not depend on:
//
//   - Whoever has waited longest goes first. Each commit says for how many commits the head
//     of the line has waited, and those who have waited less hold back. A writer that is idle
//     keeps its place until its turn has gone by.
//   - A commit that shortens the line may have passed its head, so the line holds back once for it.
//   - A writer that loses sleeps for a random time. Among a few writers that starts at nothing,
//     and doubles with each loss. In a crowd it is long at once, unless the writer has a place in
//     line. A writer that has yet to commit cannot tell, and assumes a crowd.
//   - A writer that is passed again and again asks the others to pause.
const (
	// Writers that have not lost leave a gap after each commit whose sequence is a multiple
	// of gapEvery. That lets in status writes, and clients that know nothing of turns.
	gapEvery = 64
	// askEvery is after how many losses a new writer may ask for a pause. A crowd that starts
	// together has many of those, so they ask less often than one that has lost its place.
	askEvery = 4

	// crowd is the length from which a line counts as a crowd.
	crowd = 16
	// largeCrowd is the length of a line in which even the head lets latecomers go first.
	largeCrowd = 64
	// maxAhead is for how many others a writer in a shorter line holds back, since they may have gone.
	maxAhead = 8

	maxSlot    = time.Second
	maxBackoff = 10 * time.Second
	// These leave a release, which by default has four seconds, the time to be sent.
	maxUrgentDelay   = time.Second
	maxUrgentBackoff = 2 * time.Second
)

// turns is what a committer remembers to follow those rules.
type turns struct {
	// latency is how long a write takes when none is queued before it. last is how long the
	// last one took, and filling how long its batch took to fill.
	latency, last, filling time.Duration
	// queued is the shorter of the last two writes, since one slow write may be a passing trouble.
	// A new writer has only its last to go by.
	queued time.Duration
	// hasWon is whether a write has landed. Until then, latency may be that of a crowd.
	hasWon bool
	// since is the ledger's sequence when this writer took its place in line.
	since  int64
	losses int
	asked  bool
	// window is the most that the last sleep could have been.
	window time.Duration
	// sequence and line are those of the last commit seen, and shortened is whether it shortened the line.
	sequence  int64
	line      int
	shortened bool
}

func (t *turns) measure(latency time.Duration) {
	if t.queued = latency; t.hasWon {
		t.queued = min(latency, t.last)
	}
	t.last = latency
	t.latency = min(latency, cmp.Or(t.latency, latency)*5/4)
}

// begin starts a new wait.
func (t *turns) begin(o *state.Object) {
	t.since = o.Ledger.Commits.Sequence
	t.forgetLosses()
}

// resume begins a wait after an idle time. If all who work between their writes joined the line
// afresh, several would often have waited equally long, and would write at once.
func (t *turns) resume(o *state.Object) {
	if !t.hasWon || t.waited(o) > o.Meta.Waited {
		t.since = o.Ledger.Commits.Sequence
	}
	t.forgetLosses()
}

func (t *turns) forgetLosses() { t.losses, t.asked, t.window = 0, false, 0 }

// observe follows the line from one commit to the next.
func (t *turns) observe(o *state.Object) {
	sequence := o.Ledger.Commits.Sequence
	// The sequence falls if the AppState is created again, or etcd is restored.
	t.since = min(t.since, sequence)
	if sequence != t.sequence {
		t.shortened = sequence == t.sequence+1 && o.Meta.Waited < t.line
		t.sequence, t.line = sequence, o.Meta.Waited
	}
}

// waited returns how many commits have gone ahead of this writer's.
func (t *turns) waited(o *state.Object) int {
	return int(min(max(o.Ledger.Commits.Sequence-t.since, 0), format.MaxWaited))
}

// note returns what this writer's commit on o says of the line. One that has not waited its
// turn, since it has slept past it or has yet to time a write, must not upset the others' order.
// The latter shortens the line by one, or one-shot commands would keep up a line that has gone.
func (t *turns) note(o *state.Object) int {
	if t.latency == 0 {
		return max(o.Meta.Waited-1, 0)
	}
	return min(t.waited(o), o.Meta.Waited+1)
}

// overdue reports whether this writer has waited much longer than the last winner. In a crowd
// that takes twice as long, since each request for a pause adds to the load.
func (t *turns) overdue(o *state.Object) bool {
	leeway := o.Meta.Waited
	if t.hasWon && o.Meta.Waited < crowd {
		leeway = min(leeway, 3)
	}
	return t.waited(o) > o.Meta.Waited+leeway
}

// slot is enough time for another writer to learn of a state and commit on it.
func (t *turns) slot() time.Duration { return min(3*t.latency, maxSlot) }

// delay returns for how long this writer lets others go first.
func (t *turns) delay(o *state.Object) time.Duration {
	if t.asked {
		return 0
	}
	return max(time.Duration(t.slots(o)*float64(t.slot())), o.Ledger.Pause)
}

func (t *turns) slots(o *state.Object) float64 {
	line, waited := o.Meta.Waited, t.waited(o)
	ahead := max(line-waited, 0)
	slots := float64(min(ahead, maxAhead))
	if line >= crowd {
		// The logarithm keeps the wait short when those ahead have gone away. The factor
		// is there because many watches must hear of a commit before the next one can be made.
		slots = math.Log2(float64(1+ahead)) * min(float64(line)/4-1, 4)
	}
	if line >= largeCrowd && waited <= line+1 {
		slots += 1.0 / 3
	}
	gap := o.Ledger.Commits.Sequence%gapEvery == 0 && line == 0 && t.losses == 0
	if gap || t.shortened && waited <= line {
		slots++
	}
	return slots
}

// awaitTurn returns when the budget allows a commit and it is this writer's turn. It reports
// false if no one is left to commit for. The delay counts from when a commit became possible, so a
// writer with pauses of its own is not held up.
func (c *Committer) awaitTurn(ctx context.Context) bool {
	defer c.budget.endWait()
	for ctx.Err() == nil && c.queue.length() > 0 {
		current := c.replica.Current()
		c.turns.observe(current.Object)
		budgetWait, delay := c.budget.wait(current), c.turns.delay(current.Object)
		if c.pause.Load() != nil {
			delay = 0 // the others are waiting for this store
		}
		elapsed := time.Since(current.LedgerChanged)
		wait := max(budgetWait, -elapsed) + delay
		if wait > 0 && c.queue.hasUrgent() {
			budgetWait, wait = 0, min(delay, maxUrgentDelay)-elapsed
		}
		if wait <= 0 {
			return true
		}
		if budgetWait > 0 {
			c.budget.reportWait(current, budgetWait)
			if c.answerReads(ctx) {
				continue
			}
		}
		select {
		case <-time.After(wait):
		case <-current.Snapshot.Outdated():
		case <-c.queue.changed:
		case <-ctx.Done():
		}
	}
	return false
}

// backOffAfterConflict follows a write on base that lost to another writer's.
func (c *Committer) backOffAfterConflict(ctx context.Context, base *replica.Published) {
	t, now := &c.turns, c.replica.Current()
	t.losses++
	passed := now.Ledger.Commits.Sequence > base.Ledger.Commits.Sequence && t.overdue(now.Object)
	mayAsk := t.losses%askEvery == 0 || t.hasWon && t.losses > 1
	if t.asked = mayAsk && passed && now.Ledger.Pause == 0 && c.askForPause(ctx, 4*t.latency+2*t.filling); t.asked {
		return
	}
	if t.hasWon && now.Meta.Waited >= crowd && t.losses <= 2 && t.waited(now.Object) <= now.Meta.Waited+2 {
		return // it is not late for its turn, and if it slept the whole line would wait at its place
	}
	t.window = max(t.nextWindow(now.Object), t.window/2)
	c.sleepWithin(ctx, t.window)
	if t.hasWon && t.window > 0 {
		// In a line some write is nearly always on its way, except just after a commit.
		select {
		case <-c.replica.Current().Snapshot.Outdated():
		case <-time.After(2 * t.slot()):
		case <-ctx.Done():
		}
	}
}

// sleepWithin sleeps for a random part of the window, which an urgent transaction narrows. It
// goes on if all callers give up, since a crowd that calls again at once would swamp the server.
func (c *Committer) sleepWithin(ctx context.Context, window time.Duration) {
	for start, part := time.Now(), rand.Float64(); ; {
		if c.queue.hasUrgent() {
			window = min(window, maxUrgentBackoff)
		}
		select {
		case <-c.queue.changed:
		case <-time.After(time.Duration(part*float64(window)) - time.Since(start)):
			return
		case <-ctx.Done():
			return
		}
	}
}

// nextWindow returns for how long, at most, a writer sleeps after a loss. In a crowd that must be
// long enough for all the others' writes, which shows in how long its own were queued.
func (t *turns) nextWindow(o *state.Object) time.Duration {
	if t.hasWon && o.Meta.Waited < crowd && t.queued < 4*t.slot() {
		return min(t.queued*(1<<min(t.losses-1, 5)-1), maxBackoff)
	}
	return min(2*crowd*t.queued, maxBackoff)
}

// askForPause uses a patch, which cannot conflict: the server retries it until it lands.
func (c *Committer) askForPause(ctx context.Context, pause time.Duration) bool {
	pause = min(max(pause, 10*time.Millisecond), format.MaxPause)
	err := c.replica.Patch(ctx, format.PausePatch(c.replica.Current().Meta.UID, pause))
	if err != nil {
		c.log.V(1).Info("Could not ask other writers to pause", "err", err)
	}
	return err == nil
}
