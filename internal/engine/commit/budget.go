package commit

import (
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
)

const (
	budgetRemedy = "write less often, put large or many keys under a prefix in spec.packed, or raise spec.writeBudget"
	// logEvery spaces out the log's messages about the budget.
	logEvery = 10 * time.Second
	// longAgo is a wait that is over, and leaves room for sums.
	longAgo time.Duration = math.MinInt64 / 2
)

// budget keeps a writer within the write budget. The balance is stored in the
// AppState, so all writers share it.
type budget struct {
	// serverTime is a lower bound on the API server's time, or zero.
	serverTime func() time.Time
	queue      *queue
	observer   Observer
	log        logr.Logger

	// counted is up to when the observer knows of the present wait. It is zero if there is none.
	counted time.Time
	logged  time.Time
}

// stored returns the AppState's balance, and the present time on the balance's clock. That
// clock is the server's, so no writer's own can give it credit. Since the server tells its
// time only to the second, the time for which we have seen the balance counts too.
func (b *budget) stored(s *replica.Published) (balance format.Balance, now time.Time) {
	balance, server := s.Meta.Balance, b.serverTime()
	switch {
	case balance.Time.IsZero() && server.IsZero():
		return balance, time.Now()
	case !server.IsZero() && balance.Time.After(server.Add(format.BurstPeriod)):
		// A clock was wrong. Otherwise nothing could be saved up until that time.
		balance.Time = server.Add(-time.Since(s.LedgerChanged))
	}
	if now = balance.Time.Add(time.Since(s.LedgerChanged)); server.After(now) {
		now = server
	}
	return balance, now
}

// wait returns how long it is until the debt is paid off, or for urgent work until it is within the
// overdraft. If that is past, it is negative.
func (b *budget) wait(s *replica.Published, urgency Urgency) time.Duration {
	balance, now := b.stored(s)
	if urgency == Urgent {
		balance.Bytes += format.Overdraft(s.StoredBytes())
	}
	debt := balance.Wait(format.BudgetOf(&s.Spec))
	if debt == 0 {
		return longAgo
	}
	return balance.Time.Add(debt).Sub(now)
}

// waitInOverdraft is wait for urgent work that has waited since a generation. The more writes have passed it, the
// sooner it may go, by up to one write's time, so that the oldest goes first. luck, from [0, 1), breaks ties.
func (b *budget) waitInOverdraft(s *replica.Published, since int64, luck float64) time.Duration {
	const maxPassed = 16
	passed := float64(min(max(s.Meta.Generation-since, 0), maxPassed-1)) + luck
	return b.wait(s, Urgent) - time.Duration(passed/maxPassed*float64(timeToPay(s)))
}

// timeToPay returns how long the budget takes to earn one write of s.
func timeToPay(s *replica.Published) time.Duration {
	return format.Balance{Bytes: -int64(s.StoredBytes())}.Wait(format.BudgetOf(&s.Spec))
}

// overdrawn reports whether the last write used up the overdraft.
func overdrawn(s *replica.Published) bool {
	return s.Meta.Balance.Bytes < -format.Overdraft(s.StoredBytes())
}

// payment returns what a patch of s pays. It is exact if s may be stale, and when the budget is spent, since commits are then rare.
func (b *budget) payment(s *replica.Published, mayBeStale bool) format.Payment {
	if !s.Meta.HasRoomForNotes() {
		return format.Payment{}
	}
	after := b.after(s, s.StoredBytes())
	return format.Payment{Before: &s.Meta, After: after, Exact: (mayBeStale || after.Bytes < 0) && !s.Meta.Balance.Time.IsZero()}
}

// after returns the balance that is left after a write on s. It is zero if there is no limit.
func (b *budget) after(s *replica.Published, bytes int) format.Balance {
	limit := format.BudgetOf(&s.Spec)
	if limit == 0 {
		return format.Balance{}
	}
	balance, now := b.stored(s)
	return balance.At(now, limit).Spend(bytes)
}

func waitReason(s *replica.Published) error {
	return fmt.Errorf("waiting for the write budget of %v a second, where a commit adds %d bytes: %s", format.BudgetOf(&s.Spec), s.StoredBytes(), budgetRemedy)
}

// reportWait tells the log, the metrics and callers who give up that commits wait.
func (b *budget) reportWait(s *replica.Published, wait time.Duration) {
	limit := format.BudgetOf(&s.Spec)
	b.count(time.Now())
	b.queue.setWaitReason(waitReason(s))
	if time.Since(b.logged) >= logEvery {
		b.logged = time.Now()
		b.log.Info("Waiting for the write budget", "budget", limit.String()+"/s", "wait", wait.Round(time.Millisecond).String(), "remedy", budgetRemedy)
	}
}

func (b *budget) endWait() {
	if !b.counted.IsZero() {
		b.count(time.Time{})
		b.queue.setWaitReason(nil)
	}
}

func (b *budget) count(next time.Time) {
	if !b.counted.IsZero() {
		b.observer.WaitedForBudget(time.Since(b.counted))
	}
	b.counted = next
}
