package commit

import (
	"time"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// This file decides what a writer does next, by the rules in docs/design/proposals.md. Safety rests on none of it.
const (
	// passedBeforeSharing is how many commits of others may go ahead before a writer names itself.
	passedBeforeSharing = 2
	// lossesBeforePause is from how many losses in a row a writer asks the others to pause.
	// After each askEvery it tries without, since it may lack the right to ask.
	lossesBeforePause, askEvery = 2, 5
	// A writer that has not lost leaves a gap after each commit whose sequence is a multiple of gapEvery.
	// That lets in status writes, and clients that know none of these rules.
	gapEvery = 64

	// A receipt is overdue once the committer has given no sign for minPatience and some times the latency.
	// A wait for the budget does not count, unless maxIgnored other writes have found room in it.
	minPatience = time.Second
	maxIgnored  = 8
	// proposalLifetime counts from when the budget allows a commit.
	proposalLifetime = 30 * time.Second
	// namingSpread is the time, for each writer, over which those who may name themselves spread their tries.
	namingSpread = 5 * time.Millisecond

	// crowdPeriod is for how long a writer that has proposed counts as one of the crowd.
	crowdPeriod = 5 * time.Second
	// These are about what it takes to send a commit to one writer, and for that one to decode it.
	perWatcher     = 500 * time.Microsecond
	perWatchedByte = 30 * time.Nanosecond

	// crowdBackoff is for how many writes, at most, a writer holds back that cannot share commits.
	crowdBackoff = 16

	// maxMeasured bounds the times that a writer learns from. Its waits are multiples of
	// them, and a longer one most likely spans a freeze of the process or an outage.
	maxMeasured = 2 * time.Second

	maxSlot    = 2 * time.Second
	maxBackoff = 10 * time.Second
	// maxUrgentDelay leaves a release, which by default has four seconds, the time to be sent.
	maxUrgentDelay = time.Second
)

// move is what a writer does next.
type move int

const (
	commitBatch move = iota
	proposeBatch
	sendAgain
	// takeOver names this writer as the committer. One that cannot be named removes the name instead.
	takeOver
	askForPause
)

// decide returns this writer's next move, and how long it must wait for that if nothing changes.
func (w *Writer) decide(current *replica.Published) (move, time.Duration) {
	t, meta, sequence := &w.turns, &current.Meta, current.Ledger.Commits.Sequence
	t.observe(current.Object)
	inDebt, urgent := w.budget.wait(current, Ordinary) > 0, w.queue.hasUrgent()
	t.heldUp = t.heldUp || inDebt
	_, hasTurn := w.placeIn(meta)
	mayShare := w.mayShare() && w.pause.Load() == nil && !hasTurn && current.Check(nil) == nil

	follows := mayShare && meta.Committer != "" && meta.Committer != w.id
	t.bypassing = follows && !t.heldUp && w.proposed == nil && w.isQuiet(current)

	switch {
	case t.bypassing:
	case follows && w.proposed == nil && current.Receipts.Exist():
		return proposeBatch, 0
	case follows && inDebt && urgent && (w.proposed == nil || !w.proposed.Urgent):
		// The committer does not know that it may use the overdraft.
	case follows:
		overdue := w.untilOverdue(current)
		if overdue > 0 && w.proposed != nil && !w.proposed.stored {
			return sendAgain, 0
		}
		return takeOver, max(overdue, w.untilAffordable(current, true))
	case mayShare && meta.Committer == "" && w.mayBeNamed(current.Object) && (t.passed(sequence) || w.proposed != nil):
		spread := t.last + time.Duration(w.crowd(current))*namingSpread
		return takeOver, max(time.Duration(t.luck*float64(spread))-time.Since(waiting.Latest(t.named, t.lostAt)), w.untilAffordable(current, true))
	}
	if t.losses >= lossesBeforePause && t.losses%askEvery != askEvery-1 && !t.asked && !hasTurn && current.Ledger.Pause == 0 && t.passed(sequence) && !overdrawn(current) {
		return askForPause, max(w.untilAffordable(current, urgent), t.untilRested(urgent))
	}
	return commitBatch, w.untilCommit(current, urgent)
}

// isQuiet reports whether a commit of this writer's own would most likely be in no one's way. That
// saves a write, and the wait for a committer that has died.
func (w *Writer) isQuiet(current *replica.Published) bool {
	t := &w.turns
	if current.Meta.Turns != "" || current.Ledger.Pause > 0 {
		return false
	}
	return !t.seasoned || t.bypassing && current.Ledger.Commits.Sequence == t.committed ||
		time.Since(current.LedgerChanged) > 2*(t.last+w.spacing(current))
}

// untilAffordable returns how long this writer waits for the budget.
func (w *Writer) untilAffordable(current *replica.Published, urgent bool) time.Duration {
	// Urgent work that keeps the overdraft used up would otherwise starve it. Patches raise only the generation.
	if t := &w.turns; urgent || overdrawn(current) && current.Meta.Generation-t.generation >= passedBeforeSharing {
		return w.budget.waitInOverdraft(current, t.generation, t.luck)
	}
	return w.budget.wait(current, Ordinary)
}

// untilCommit returns how long this writer lets the budget and the others go first. The time
// counts from when a commit became possible, so a writer with pauses of its own is not held up.
func (w *Writer) untilCommit(current *replica.Published, urgent bool) time.Duration {
	t, sequence := &w.turns, current.Ledger.Commits.Sequence
	budgetWait := w.untilAffordable(current, urgent)
	if overdrawn(current) {
		return max(budgetWait, t.untilRested(urgent)) // the budget has put the writers in order
	}
	if t.asked || w.pause.Load() != nil {
		return budgetWait // the others are waiting for this writer
	}
	after := func(start time.Time, delay time.Duration) time.Duration {
		if urgent {
			delay = min(delay, maxUrgentDelay)
		}
		return max(budgetWait, -time.Since(start)) + delay
	}
	ahead, hasTurn := w.placeIn(&current.Meta)
	wait := max(after(current.LedgerChanged, current.Ledger.Pause), after(t.listedAt, time.Duration(ahead)*t.slot()))
	switch {
	case hasTurn:
	case t.losses == 0 && sequence%gapEvery == 0,
		// It is the first to know of its own commit, and so would always beat the committer.
		sequence == t.committed && w.besideCommitter(current):
		wait = max(wait, after(current.LedgerChanged, min(3*t.latency, maxUrgentDelay)))
	default:
		wait = max(wait, after(t.lostAt, t.backoff))
	}
	// Commits that came as fast as they could would leave the crowd ever further behind its receipts.
	if current.Meta.Committer == w.id && !urgent && 2*w.queue.length() < w.crowd(current) {
		wait = max(wait, w.spacing(current)-time.Since(current.LedgerChanged))
	}
	return wait
}

// untilOverdue returns how much longer a writer waits for the committer.
func (w *Writer) untilOverdue(current *replica.Published) time.Duration {
	t, p := &w.turns, w.proposed
	patience := time.Duration((1 + t.luck) * float64(minPatience+8*t.last))
	silent, urgency := time.Since(t.heard.time), Urgency(p != nil && p.Urgent)
	switch {
	case p != nil && w.replica.Now().After(p.Deadline):
		return patience - time.Since(p.made)
	case current.Meta.Generation-t.heard.generation > maxIgnored:
		return patience - silent
	}
	ahead, _ := w.placeIn(&current.Meta)
	return max(w.budget.wait(current, urgency), -silent) + current.Ledger.Pause + time.Duration(ahead)*t.slot() + patience
}

// crowd returns how many writers have proposed lately.
func (w *Writer) crowd(current *replica.Published) int {
	return current.Receipts.WritersSince(w.replica.Now().Add(-crowdPeriod))
}

// spacing returns about how long the crowd takes to learn of a commit.
func (w *Writer) spacing(current *replica.Published) time.Duration {
	return min(time.Duration(w.crowd(current))*(perWatcher+time.Duration(current.StoredBytes())*perWatchedByte), minPatience/2)
}

// besideCommitter reports whether another writer is named, and has committed lately.
func (w *Writer) besideCommitter(current *replica.Published) bool {
	named := current.Meta.Committer
	return named != "" && named != w.id && current.Receipts.SinceUsed(w.replica.Now()) < minPatience+unneededAfter
}
