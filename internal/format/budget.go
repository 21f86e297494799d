package format

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Budget is how many bytes a second an AppState may add to etcd. Zero is no limit.
type Budget int64

const (
	// DefaultBudget applies where spec.writeBudget is not set.
	DefaultBudget Budget = 256 << 10
	// BurstPeriod is for how long an unused budget adds up.
	BurstPeriod = 1024 * time.Second

	// maxBudget is more than any etcd takes. It keeps the arithmetic within 64 bits.
	maxBudget = 1 << 40
	// maxDebt is above the overdraft and the largest commit, with the segments and proposals that it pays for.
	maxDebt = 10 << 20
)

// BalanceAnnotation holds an AppState's [Balance], as "BYTES MILLISECONDS".
const BalanceAnnotation = "appstate.dev/write-balance"

// Overdraft returns the debt at which urgent work waits too, for an object of this size. It has room for a change of leader.
func Overdraft(bytes int) int64 { return int64(max(2<<20, 4*bytes)) }

// BudgetOf returns the budget that a spec sets.
func BudgetOf(spec *v1alpha1.AppStateSpec) Budget {
	if spec.WriteBudget == nil {
		return DefaultBudget
	}
	return Budget(min(max(spec.WriteBudget.AsApproximateFloat64(), 0), maxBudget))
}

// Burst returns the most bytes that can be saved up.
func (b Budget) Burst() int64 { return int64(b) * int64(BurstPeriod/time.Second) }

func (b Budget) String() string { return resource.NewQuantity(int64(b), resource.BinarySI).String() }

// Balance is what is left of a budget at one time. A write may go whenever the balance is
// not negative, and take it into debt, so that small writes cannot starve a large one.
// The zero value is a budget that has never been used.
type Balance struct {
	Bytes int64
	Time  time.Time
}

// BalanceOf returns the balance in an AppState's annotations.
func BalanceOf(annotations map[string]string) Balance {
	return parseBalance(annotations[BalanceAnnotation])
}

// parseBalance takes any text. A malformed one is a budget that has never been used.
func parseBalance(text string) Balance {
	var bytes, millis int64
	if _, err := fmt.Sscanf(text, "%d %d", &bytes, &millis); err != nil || millis <= 0 {
		return Balance{}
	}
	return Balance{Bytes: max(bytes, -maxDebt), Time: time.UnixMilli(millis)}
}

func (b Balance) String() string { return fmt.Sprintf("%d %d", b.Bytes, b.Time.UnixMilli()) }

// At returns the balance at a later time, with what the budget has added since.
func (b Balance) At(now time.Time, budget Budget) Balance {
	if b.Time.IsZero() {
		return Balance{Bytes: budget.Burst(), Time: now}
	}
	earned := max(now.Sub(b.Time), 0).Seconds() * float64(budget)
	return Balance{Bytes: int64(min(float64(b.Bytes)+earned, float64(budget.Burst()))), Time: now}
}

// Spend returns the balance after a write.
func (b Balance) Spend(bytes int) Balance {
	return Balance{Bytes: max(b.Bytes-int64(bytes), -maxDebt), Time: b.Time}
}

// Wait returns how long after b.Time the debt is paid off.
func (b Balance) Wait(budget Budget) time.Duration {
	if budget == 0 || b.Bytes >= 0 {
		return 0
	}
	return time.Duration(float64(-b.Bytes) / float64(budget) * float64(time.Second))
}
