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

// turns is what a writer remembers of its own writes and of other writers, for [Writer.decide].
type turns struct {
	// last is how long the writer's last write took. latency estimates a write that is not queued
	// behind others: it falls to any quicker write at once, and rises by at most a quarter with each write.
	last, latency time.Duration
	// filling is how long its last batch took to fill.
	filling time.Duration

	// seasoned is whether the writer has ever lost a conflict or made a proposal.
	seasoned bool
	// bypassing is whether the writer last decided to commit for itself although another is the
	// committer, because the AppState was quiet. A lost conflict clears it.
	bypassing bool
	// committed is the ledger's sequence after its last commit.
	committed int64
	// sequence and generation are the AppState's when the writer's present wait began. heldUp is whether
	// the writer has since lost a conflict or waited for the budget, and losses counts those conflicts.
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

	// committer and list are the AppState's committer and its list of turns, as last seen. named and
	// listedAt are when each of the two last changed.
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
	latency = min(latency, maxMeasured)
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
	t.heldUp, t.asked, t.seasoned, t.bypassing = true, false, true, false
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

// backoffFactor returns for how many times its last write's duration a writer may hold back after a
// loss. The factor is large only for writers that all commit for themselves.
func (w *Writer) backoffFactor(current *replica.Published) time.Duration {
	switch {
	case current.Meta.Committer == w.id:
		return 0
	case w.besideCommitter(current), w.turns.losses == 0 && w.mayShare() && w.mayBeNamed(current.Object):
		return 1
	}
	return crowdBackoff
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

// passed reports whether other writers have committed several times while this one was held up.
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

// committerAfter returns whom the commit of a batch names.
func (w *Writer) committerAfter(b *batch) format.WriterID {
	// A live committer that had been idle for so long would have resigned, so a dead one's name is removed.
	if receipts := b.base.Receipts; w.turns.bypassing && receipts.Exist() && receipts.SinceUsed(w.replica.Now()) > crowdPeriod {
		return ""
	}
	return b.base.Meta.Committer
}
