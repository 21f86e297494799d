package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

func lockHistory() *history.History {
	guarded, start := func(value string) map[string]string { return map[string]string{history.GuardedKey: value} }, time.Unix(1000, 0)
	return &history.History{
		Revisions: []history.Revision{
			{Number: 1, Tokens: []int64{1}},
			{Number: 2, Tokens: []int64{2}, Data: guarded("1 a")},
			{Number: 3, Data: guarded("2 b")},
			{Number: 4, Tokens: []int64{3}, Data: guarded("2 b")},
		},
		Holdings: []history.Holding{{Client: "b", Token: 2, At: 30}, {Client: "a", Token: 1, At: 10}, {Client: "a", Token: 1, At: 20}},
		Expiries: []history.Expiry{{
			TTL: time.Second, Put: start, Expires: start.Add(time.Second), LastSeen: start.Add(2 * time.Second), Missed: start.Add(3 * time.Second),
		}},
	}
}

func TestBadHistoriesOfLocksAndExpiryFail(t *testing.T) {
	for name, c := range map[string]struct {
		check Check
		want  string
		spoil func(h spoiled)
	}{
		"two grants at once":           {Exclusive, "two grants", func(h spoiled) { h.Revisions[1].Tokens = []int64{1, 2} }},
		"a token that comes back":      {Exclusive, "does not rise", func(h spoiled) { h.Revisions[3].Tokens = []int64{2} }},
		"a holder after its successor": {Exclusive, "two holders", func(h spoiled) { h.Holdings[2].At = 40 }},
		"three in a semaphore for two": {Exclusive, "too many holders", func(h spoiled) {
			for i, at := range []history.Time{1, 2, 3, 4, 5, 6} {
				h.Holdings = append(h.Holdings, history.Holding{Name: history.Semaphore, Token: int64(i % 3), At: at})
			}
		}},
		"two holders of one token":       {Exclusive, "two holders", func(h spoiled) { h.Holdings[0].Token = 1 }},
		"a write under an earlier token": {Guarded, "without its grant", func(h spoiled) { h.Revisions[2].Data[history.GuardedKey] = "1 c" }},
		"a write while the lock is free": {Guarded, "without its grant", func(h spoiled) { h.Revisions[3].Data[history.GuardedKey] = "2 c" }},
		"a write under another session's lock": {Guarded, "without its grant", func(h spoiled) {
			h.Revisions[2].Data[history.ConsulLockKey], h.Revisions[3].Data[history.ConsulGuardedKey] = "next", "former 1"
		}},
		"a key that goes before its time": {Expiring, "early", func(h spoiled) { h.Expiries[0].TTL = 4 * time.Second }},
		"a key that stays":                {Expiring, "late", func(h spoiled) { h.Expiries[0].LastSeen = h.Expiries[0].Put.Add(time.Minute) }},
	} {
		t.Run(name, func(t *testing.T) {
			h := lockHistory()
			require.NoError(t, c.check(h))
			c.spoil(h)
			require.ErrorContains(t, c.check(h), c.want)
		})
	}
}
