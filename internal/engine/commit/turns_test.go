package commit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

const writeTime = 10 * time.Millisecond

// line returns an object whose last writer had waited for so many commits.
func line(sequence int64, waited int) *state.Object {
	o := &state.Object{}
	o.Ledger.Commits.Sequence, o.Meta.Waited = sequence, waited
	return o
}

func TestAWriterHoldsBackForThoseWhoHaveWaitedLonger(t *testing.T) {
	const slot = 3 * writeTime
	paused := line(101, 0)
	paused.Ledger.Pause = time.Second
	for name, c := range map[string]struct {
		turns  turns
		object *state.Object
		want   time.Duration
	}{
		"alone":                    {turns{since: 101}, line(101, 0), 0},
		"alone, at a gap":          {turns{since: gapEvery}, line(gapEvery, 0), slot},
		"at a gap, after a loss":   {turns{since: gapEvery, losses: 1}, line(gapEvery, 0), 0},
		"the head of a line":       {turns{since: 94}, line(101, 7), 0},
		"the second":               {turns{since: 95}, line(101, 7), slot},
		"the last":                 {turns{since: 101}, line(101, 7), 7 * slot},
		"the last of more":         {turns{since: 101}, line(101, 15), maxAhead * slot},
		"the last of a crowd":      {turns{since: 101}, line(101, 31), 5 * 4 * slot},
		"the head of a crowd":      {turns{since: 81}, line(101, 20), 0},
		"the head of a large one":  {turns{since: 31}, line(101, 70), slot / 3},
		"late in a large one":      {turns{since: 20}, line(101, 70), 0},
		"the second of a crowd":    {turns{since: 82}, line(101, 20), 4 * slot},
		"during another's pause":   {turns{since: 101}, paused, time.Second},
		"during the pause it asks": {turns{since: 101, asked: true}, paused, 0},
	} {
		c.turns.measure(writeTime)
		assert.InDelta(t, c.want, c.turns.delay(c.object), float64(time.Microsecond), name)
	}
}

func TestALineHoldsBackOnceForAHeadThatWasPassed(t *testing.T) {
	passed, next := turns{latency: writeTime, since: 93}, turns{latency: writeTime, since: 95}
	for _, o := range []*state.Object{line(100, 7), line(101, 6), line(101, 6)} {
		passed.observe(o)
		next.observe(o)
	}
	assert.Zero(t, passed.delay(line(101, 6)))
	assert.Equal(t, next.slot(), next.delay(line(101, 6)))

	next.observe(line(102, 7))
	assert.Zero(t, next.delay(line(102, 7)), "the head has had its turn")
}

func TestAWriterKeepsItsPlaceUntilItHasComeUp(t *testing.T) {
	for name, c := range map[string]struct {
		turns turns
		want  int
	}{
		"back early":        {turns{hasWon: true, since: 98}, 2},
		"back at its turn":  {turns{hasWon: true, since: 93}, 7},
		"back too late":     {turns{hasWon: true, since: 92}, 0},
		"before any commit": {turns{since: 98}, 0},
	} {
		c.turns.resume(line(100, 7))
		assert.Equal(t, c.want, c.turns.waited(line(100, 7)), name)
	}
}

func TestACommitChangesTheLineByLittle(t *testing.T) {
	assert.Equal(t, 3, (&turns{latency: writeTime, since: 97}).note(line(100, 7)), "those ahead have gone")
	assert.Equal(t, 8, (&turns{latency: writeTime, since: 50}).note(line(100, 7)), "it has slept past its turn")
	assert.Equal(t, 6, (&turns{since: 100}).note(line(100, 7)), "a first write")
	assert.Equal(t, 0, (&turns{since: 100}).note(line(100, 0)), "a first write, with no line")
}

func TestAWriterIsOverdueSoonerInAShortLine(t *testing.T) {
	for name, c := range map[string]struct {
		hasWon       bool
		line, within int
	}{
		"behind a lone writer": {true, 0, 0},
		"in a short line":      {true, 7, 10},
		"in a crowd":           {true, crowd, 2 * crowd},
		"before any commit":    {false, 7, 14},
	} {
		writer := turns{hasWon: c.hasWon}
		assert.False(t, writer.overdue(line(int64(c.within), c.line)), name)
		assert.True(t, writer.overdue(line(int64(c.within+1), c.line)), name)
	}
}

func TestTheSleepAfterALossIsLongOnlyWhereACrowdMayBe(t *testing.T) {
	const slow = 20 * writeTime
	for name, c := range map[string]struct {
		turns  turns
		writes []time.Duration
		waited int
		want   time.Duration
	}{
		"a first loss":       {turns{hasWon: true, losses: 1}, nil, 7, 0},
		"a second":           {turns{hasWon: true, losses: 2}, nil, 7, writeTime},
		"a third":            {turns{hasWon: true, losses: 3}, nil, 7, 3 * writeTime},
		"one slow write":     {turns{hasWon: true, losses: 2}, []time.Duration{slow}, 7, writeTime},
		"two slow writes":    {turns{hasWon: true, losses: 2}, []time.Duration{slow, slow}, 7, 2 * crowd * slow},
		"a long line":        {turns{hasWon: true, losses: 1}, nil, crowd, 2 * crowd * writeTime},
		"before any commit":  {turns{losses: 1}, nil, 0, 2 * crowd * writeTime},
		"a very slow server": {turns{losses: 1}, []time.Duration{time.Minute}, 0, maxBackoff},
	} {
		for _, latency := range append([]time.Duration{writeTime, writeTime}, c.writes...) {
			c.turns.measure(latency)
		}
		assert.Equal(t, c.want, c.turns.nextWindow(line(101, c.waited)), name)
	}
}

// fixedReplica always holds the same object.
type fixedReplica struct {
	Replica
	object  *state.Object
	changed time.Time
}

func (r fixedReplica) Current() *replica.Published {
	return &replica.Published{Object: r.object, LedgerChanged: r.changed, Snapshot: &replica.Snapshot{}}
}
func (r fixedReplica) ServerTime() time.Time { return time.Time{} }

// submitIdle leaves a transaction in the queue until ctx ends.
func submitIdle(ctx context.Context, c *Committer, urgency Urgency) {
	_ = c.Apply(ctx, urgency, func(*state.Draft) error { return nil })
}

func TestAnUrgentTransactionCutsALongSleepShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := New(fixedReplica{}, "test", nil, logr.Discard()), time.Now()
		time.AfterFunc(time.Second, func() { submitIdle(t.Context(), c, Urgent) })
		c.sleepWithin(t.Context(), 1000*time.Hour)
		assert.LessOrEqual(t, time.Since(start), maxUrgentBackoff)
	})
}

func TestAnUrgentTransactionWaitsLittleForALineThatHasGone(t *testing.T) {
	for name, debt := range map[string]int64{"no debt": 0, "a debt that is soon paid": int64(format.DefaultBudget) / 2} {
		synctest.Test(t, func(t *testing.T) {
			gone, start := line(101, 7), time.Now()
			gone.Meta.Balance = format.Balance{Bytes: -debt, Time: start}
			c := New(fixedReplica{object: gone, changed: start}, "test", nil, logr.Discard())
			c.turns.begin(gone)
			c.turns.measure(time.Minute)
			go submitIdle(t.Context(), c, Urgent)
			synctest.Wait()
			assert.True(t, c.awaitTurn(t.Context()), name)
			assert.Equal(t, maxUrgentDelay, time.Since(start), name)
		})
	}
}

func TestAWaitIsCountedAfreshWhenTheSequenceFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(fixedReplica{object: line(3, 0)}, "test", nil, logr.Discard())
		c.turns.begin(line(50_000, 0))
		go submitIdle(t.Context(), c, Ordinary)
		synctest.Wait()
		assert.True(t, c.awaitTurn(t.Context()))
		assert.Equal(t, 2, c.turns.waited(line(5, 0)))
	})
}
