package election_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

func Example() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "example", store.CreateIfMissing())
	if err != nil {
		log.Fatal(err)
	}
	defer st.Close()

	err = election.Run(ctx, st, election.Config{Identity: "shop-0"},
		func(ctx context.Context, term *election.Term) error {
			if err := term.Publish(ctx, "rest", "http://shop-0:8080"); err != nil {
				return err
			}
			_, err := term.Increment(ctx, "runs", 1) // fails once the term is over
			return err
		})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleObserve() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "observed", store.CreateIfMissing())
	if err != nil {
		log.Fatal(err)
	}
	defer st.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_ = election.Run(ctx, st, election.Config{Identity: "shop-0"}, func(ctx context.Context, term *election.Term) error {
			err := term.Publish(ctx, "rest", "http://shop-0:8080")
			<-ctx.Done()
			return err
		})
	}()

	for leader, err := range election.Observe(ctx, st) {
		if err != nil {
			log.Print(err)
			break
		}
		if address, ok := leader.Addresses["rest"]; ok {
			fmt.Println(leader.Identity, "serves at", address)
			break
		}
	}
	// Output: shop-0 serves at http://shop-0:8080
}

func TestADeposedLeaderCannotWrite(t *testing.T) {
	st := storetest.New(t)
	err := election.Try(t.Context(), st, election.Config{}, func(_ context.Context, term *election.Term) error {
		storetest.Depose(t, st)
		_, err := term.Put(t.Context(), "cursor", []byte("17"))
		return err
	})
	require.ErrorIs(t, err, store.ErrNotLeader)
	require.Empty(t, st.Snapshot().List(""))
}
