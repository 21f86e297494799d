package commit

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// This file decides what a writer does next, by the rules in docs/proposals.md. Safety rests on none of it.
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

// turns is what a writer remembers to follow the rules.
type turns struct {
	// last is how long its last write took, and latency how long one takes that is not queued behind others.
	last, latency time.Duration
	// filling is how long its last batch took to fill.
	filling time.Duration

	// seasoned is whether it has ever lost or proposed. alone is whether it has decided to commit for itself
	// beside a committer, and has done neither since.
	seasoned, alone bool
	// committed is the ledger's sequence after its last commit.
	committed int64
	// sequence and generation are the AppState's when its present wait began. heldUp is whether it has since
	// lost, or waited for the budget.
	sequence, generation int64
	heldUp               bool
	losses               int
	// asked is whether it has asked for a pause since its last loss.
	asked bool
	// lostAt is when that loss was, and backoff for how long it then holds back.
	lostAt  time.Time
	backoff time.Duration
	// luck is drawn from [0, 1) for each wait.
	luck float64

	// committer and list are the AppState's notes, with the times when they were first seen.
	committer       format.WriterID
	list            string
	named, listedAt time.Time
	// heard is the committer's last sign, or when this writer began to wait for one. served is the
	// sequence of the last commit that took a proposal.
	heard  moment
	served int64
}

// moment is a time, and the AppState's generation then.
type moment struct {
	time       time.Time
	generation int64
}

func (t *turns) measure(latency time.Duration) {
	t.last, t.latency = latency, min(latency, cmp.Or(t.latency, latency)*5/4)
}

// begin starts a new wait. A backoff goes on, since a crowd whose callers give up and call again would swamp the server.
func (t *turns) begin(o *state.Object) {
	t.sequence, t.generation = o.Ledger.Commits.Sequence, o.Meta.Generation
	t.heard = moment{time.Now(), o.Meta.Generation}
	t.heldUp, t.losses, t.asked, t.luck = false, 0, false, rand.Float64()
}

// lose notes that another writer was first, and draws a backoff of up to some times the last write's
// latency. In a crowd writes are slow, so that is long.
func (t *turns) lose(times time.Duration) {
	t.heldUp, t.asked, t.seasoned, t.alone = true, false, true, false
	t.losses++
	t.lostAt, t.backoff, t.luck = time.Now(), rand.N(min(times*t.last, maxBackoff)+1), rand.Float64()
}

// afterConflict follows a write on base that lost. A loss to status or metadata is no reason to hold back.
func (w *Writer) afterConflict(base *replica.Published) {
	if now := w.replica.Current(); now.Meta.Generation == base.Meta.Generation {
		w.turns.lose(0)
	} else {
		w.turns.lose(w.backoffFactor(now))
	}
}

// backoffFactor is large only for writers that all commit for themselves.
func (w *Writer) backoffFactor(current *replica.Published) time.Duration {
	switch {
	case current.Meta.Committer == w.id:
		return 0
	case w.besideCommitter(current), w.turns.losses == 0 && w.mayShare() && w.mayBeNamed(current.Object):
		return 1
	}
	return crowdBackoff
}

// besideCommitter reports whether another writer is named, and has committed lately.
func (w *Writer) besideCommitter(current *replica.Published) bool {
	named := current.Meta.Committer
	return named != "" && named != w.id && current.Receipts.SinceUsed(w.now()) < minPatience+aloneAfter
}

// untilRested returns what is left of the backoff.
func (t *turns) untilRested(urgent bool) time.Duration {
	if urgent {
		return min(t.backoff, maxUrgentDelay) - time.Since(t.lostAt)
	}
	return t.backoff - time.Since(t.lostAt)
}

func (t *turns) observe(o *state.Object) {
	meta, sequence, served := &o.Meta, o.Ledger.Commits.Sequence, o.Receipts.LastSequence()
	if meta.Committer != t.committer || meta.Turns != t.list || served != t.served {
		t.heard, t.served = moment{time.Now(), meta.Generation}, served
	}
	// These fall if the AppState is created again, or etcd is restored.
	t.sequence, t.generation = min(t.sequence, sequence), min(t.generation, meta.Generation)
	if meta.Committer != t.committer {
		t.committer, t.named, t.luck = meta.Committer, time.Now(), rand.Float64()
	}
	if meta.Turns != t.list {
		t.list, t.listedAt = meta.Turns, time.Now()
	}
}

func (t *turns) passed(sequence int64) bool {
	return t.heldUp && sequence-t.sequence >= passedBeforeSharing
}

// slot is how long a writer has to take its turn.
func (t *turns) slot() time.Duration { return min(150*time.Millisecond+6*t.last, maxSlot) }

// placeIn returns how many turns come before this writer's next commit, and whether it has one itself.
func (w *Writer) placeIn(meta *format.Metadata) (ahead int, hasTurn bool) {
	list := strings.Fields(meta.Turns)
	if i := slices.Index(list, string(w.id)); i >= 0 {
		return i, true
	}
	return len(list), false
}

// turnsAfter returns the turns that this writer's commit leaves: those behind its own, or those that it grants.
func (w *Writer) turnsAfter(b *batch) string {
	var list []string
	if ahead, hasTurn := w.placeIn(&b.base.Meta); hasTurn {
		list = strings.Fields(b.base.Meta.Turns)[ahead+1:]
	}
	for _, r := range b.requests {
		if r.wrote && r.asksForTurn() {
			list = append(list, string(r.proposal.Writer))
		}
	}
	return strings.Join(list, " ")
}

// decide returns this writer's next move, and how long it must wait for that if nothing changes.
func (w *Writer) decide(current *replica.Published) (move, time.Duration) {
	t, meta, sequence := &w.turns, &current.Meta, current.Ledger.Commits.Sequence
	t.observe(current.Object)
	inDebt, urgent := w.budget.wait(current, Ordinary) > 0, w.queue.hasUrgent()
	t.heldUp = t.heldUp || inDebt
	_, hasTurn := w.placeIn(meta)
	mayShare := w.mayShare() && w.pause.Load() == nil && !hasTurn && current.Check(nil) == nil

	follows := mayShare && meta.Committer != "" && meta.Committer != w.id
	t.alone = follows && !t.heldUp && w.proposed == nil && w.isQuiet(current)

	switch {
	case t.alone:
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
		return takeOver, max(time.Duration(t.luck*float64(spread))-time.Since(later(t.named, t.lostAt)), w.untilAffordable(current, true))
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
	return !t.seasoned || t.alone && current.Ledger.Commits.Sequence == t.committed ||
		time.Since(current.LedgerChanged) > 2*(t.last+w.spacing(current))
}

// committerAfter returns whom the commit of a batch names.
func (w *Writer) committerAfter(b *batch) format.WriterID {
	// One that was alive would have resigned.
	if receipts := b.base.Receipts; w.turns.alone && receipts.Exist() && receipts.SinceUsed(w.now()) > crowdPeriod {
		return ""
	}
	return b.base.Meta.Committer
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

// crowd returns how many writers have proposed lately.
func (w *Writer) crowd(current *replica.Published) int {
	return current.Receipts.WritersSince(w.now().Add(-crowdPeriod))
}

// spacing returns about how long the crowd takes to learn of a commit.
func (w *Writer) spacing(current *replica.Published) time.Duration {
	return min(time.Duration(w.crowd(current))*(perWatcher+time.Duration(current.StoredBytes())*perWatchedByte), minPatience/2)
}

// untilOverdue returns how much longer a writer waits for the committer.
func (w *Writer) untilOverdue(current *replica.Published) time.Duration {
	t, p := &w.turns, w.proposed
	patience := time.Duration((1 + t.luck) * float64(minPatience+8*t.last))
	silent, urgency := time.Since(t.heard.time), Urgency(p != nil && p.Urgent)
	switch {
	case p != nil && w.now().After(p.Deadline):
		return patience - time.Since(p.made)
	case current.Meta.Generation-t.heard.generation > maxIgnored:
		return patience - silent
	}
	ahead, _ := w.placeIn(&current.Meta)
	return max(w.budget.wait(current, urgency), -silent) + current.Ledger.Pause + time.Duration(ahead)*t.slot() + patience
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
