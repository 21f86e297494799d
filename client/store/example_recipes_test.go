package store_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

func placeOrder(ctx context.Context, st *store.Store, requestID string) (number int64, err error) {
	answer := store.IntKey("requests/" + requestID)
	err = st.Update(ctx, func(tx *store.Tx) (err error) {
		if number, err = answer.Read(tx); !errors.Is(err, store.ErrNotFound) {
			return err // nil for a repeated request
		}
		if number, err = tx.Increment("orders", 1); err != nil {
			return err
		}
		return answer.Write(tx, number, store.TTL(24*time.Hour))
	})
	return number, err
}

func Example_idempotencyKeys() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "test")
	check(err)
	defer st.Close()
	for _, requestID := range []string{"a", "b", "a", "c"} {
		number, err := placeOrder(ctx, st, requestID)
		check(err)
		fmt.Println(requestID, number)
	}
	// Output:
	// a 1
	// b 2
	// a 1
	// c 3
}

func allow(ctx context.Context, st *store.Store, user string) (bool, error) {
	calls, err := st.IncrementWithTTL(ctx, "calls/"+user, 1, time.Minute)
	return err == nil && calls <= 3, err
}

func Example_rateLimit() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "test")
	check(err)
	defer st.Close()
	for _, user := range []string{"ada", "ada", "ada", "ada", "bob"} {
		allowed, err := allow(ctx, st, user)
		check(err)
		fmt.Println(user, allowed)
	}
	// Output:
	// ada true
	// ada true
	// ada true
	// ada false
	// bob true
}
