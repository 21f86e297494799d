package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

// maxLateness is how long after its expiry a key may still be shown.
const maxLateness = 2 * time.Second

// Exclusive checks that the lock is stored with one holder at a time and rising tokens, and
// that no client believes that it holds the lock or a partition once a later holder does. Nor may more
// believe that they hold the semaphore than it has slots.
func Exclusive(h *history.History) error {
	var highest, before int64
	for _, revision := range h.Revisions {
		if len(revision.Tokens) > 1 {
			return fmt.Errorf("two grants: revision %d has the tokens %v", revision.Number, revision.Tokens)
		}
		token := heldIn(revision)
		if token != 0 && token != before && token <= highest {
			return fmt.Errorf("a token that does not rise: revision %d grants %d after %d", revision.Number, token, highest)
		}
		highest, before = max(highest, token), token
	}

	// A holder may work on for a while after its AppState has been replaced.
	type contest struct {
		name      string
		recreated bool
	}
	latest, spans := map[contest]history.Holding{}, map[contest]map[int64]history.Interval{}
	for _, holding := range slices.SortedFunc(slices.Values(h.Holdings), func(a, b history.Holding) int { return cmp.Compare(a.At, b.At) }) {
		of := contest{holding.Name, holding.Recreated}
		if holding.Name == history.Semaphore {
			if spans[of] == nil {
				spans[of] = map[int64]history.Interval{}
			}
			spans[of][holding.Token] = history.Interval{From: cmp.Or(spans[of][holding.Token].From, holding.At), Until: holding.At}
		} else if last := latest[of]; holding.Token < last.Token || holding.Token == last.Token && holding.Client != last.Client {
			return fmt.Errorf("two holders of %s: %s held token %d %v after %s held token %d",
				holding.Name, holding.Client, holding.Token, holding.At-last.At, last.Client, last.Token)
		}
		latest[of] = holding
	}
	for _, grants := range spans {
		for token, span := range grants {
			holders := 0
			for _, other := range grants {
				if other.From <= span.From && span.From <= other.Until {
					holders++
				}
			}
			if holders > history.SemaphoreSlots {
				return fmt.Errorf("too many holders: the semaphore had %d when token %d began", holders, token)
			}
		}
	}
	return nil
}

func heldIn(revision history.Revision) int64 {
	if len(revision.Tokens) == 0 {
		return 0
	}
	return revision.Tokens[0]
}

// Guarded checks that each write under a lock was made on a revision that had its grant.
func Guarded(h *history.History) error {
	var before history.Revision
	for _, revision := range h.Revisions {
		for key, granted := range map[string]string{
			history.GuardedKey: strconv.FormatInt(heldIn(before), 10), history.ConsulGuardedKey: before.Data[history.ConsulLockKey],
		} {
			value := revision.Data[key]
			if token, _, _ := strings.Cut(value, " "); value != before.Data[key] && token != granted && !revision.Deleted {
				return fmt.Errorf("written without its grant: revision %d has %q, and the one before it the grant %q", revision.Number, value, granted)
			}
		}
		before = revision
	}
	return nil
}

// Expiring checks that no key was missed before its TTL was over, or found long after its expiry.
func Expiring(h *history.History) error {
	for _, e := range h.Expiries {
		if lived := e.Missed.Sub(e.Put); lived < e.TTL {
			return fmt.Errorf("expired early: %s was gone after %v of its %v", e.Key, lived, e.TTL)
		}
		if late := e.LastSeen.Sub(e.Expires); late > maxLateness {
			return fmt.Errorf("expired late: %s was found %v after its expiry", e.Key, late)
		}
	}
	return nil
}
