package reconciling

import (
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// headStart is how much sooner a spender may write than the one that wrote last, so that they take turns while the budget is spent.
const headStart = 100 * time.Millisecond

// Spender is a controller that writes for AppStates.
type Spender uint8

// The two spenders.
const (
	Projector Spender = iota + 1
	History
)

// Account keeps all that the controllers write for one AppState within its write budget. Its zero
// value has no debt. It is safe for concurrent use.
type Account struct {
	mutex   sync.Mutex
	balance format.Balance
	last    Spender
}

// UntilAffordable returns how long it is until the writes so far are paid for.
func (a *Account) UntilAffordable(by Spender, budget format.Budget) time.Duration {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if budget == 0 {
		a.balance = format.Balance{} // a budget that is set later starts full
		return 0
	}
	a.balance = a.balance.At(time.Now(), budget)
	owed := a.balance
	if by == a.last {
		owed.Bytes -= int64(headStart.Seconds() * float64(budget))
	}
	return owed.Wait(budget)
}

// Spend notes a write. Unlike [format.Balance.Spend] it forgives no debt, since a pass may write 16 ConfigMaps.
func (a *Account) Spend(by Spender, bytes int) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.balance.Bytes, a.last = a.balance.Bytes-int64(bytes), by
}
