package store_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
)

// Without a wait, all of these lives would start within one second.
func TestTokensRiseThroughDeletionsAndRestores(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(*testing.T, *store.Store) int64{
		"of terms": func(t *testing.T, st *store.Store) (token int64) {
			require.NoError(t, election.Try(patient(t), st, election.Config{}, func(_ context.Context, term *election.Term) error {
				assert.Less(t, term.Number(), int64(10))
				token = term.Token()
				return nil
			}))
			return token
		},
		"of locks": func(t *testing.T, st *store.Store) int64 {
			s, err := session.Open(patient(t), st, session.Config{})
			require.NoError(t, err)
			defer s.Close()
			lock, err := s.Lock(patient(t), "l")
			require.NoError(t, err)
			return lock.Token()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, tokens := noShop(t), []int64{0}
			var backup v1alpha1.AppState
			for life := range 4 {
				if life < 2 {
					s.create(v1alpha1.AppState{})
				} else {
					s.create(backup)
				}
				st := s.open()
				tokens = append(tokens, next(t, st))
				if life == 0 {
					stored := s.stored()
					backup = v1alpha1.AppState{Leader: stored.Leader, Ledger: stored.Ledger, Extensions: stored.Extensions}
				}
				tokens = append(tokens, next(t, st))
				s.remove()
			}
			assert.IsIncreasing(t, tokens)
			assert.Less(t, tokens[len(tokens)-1], int64(1)<<53, "JSON holds it exactly")
		})
	}
}
