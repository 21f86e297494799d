package session_test

import (
	"context"
	"fmt"
	"log"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

func openStore(ctx context.Context) *store.Store {
	st, err := store.Open(ctx, storetest.Config(), "default", "test")
	if err != nil {
		log.Fatal(err)
	}
	return st
}

func reindex(ctx context.Context, st *store.Store) error {
	s, err := session.Open(ctx, st, session.Config{Identity: "shop-0"})
	if err != nil {
		return err
	}
	defer s.Close()

	lock, err := s.Lock(ctx, "reindex")
	if err != nil {
		return err
	}
	if _, err := lock.Increment(ctx, "runs", 1); err != nil { // fails once the lock is lost
		return err
	}
	return lock.Unlock(ctx)
}

func Example() {
	ctx := context.Background()
	st := openStore(ctx)
	defer st.Close()
	fmt.Println(reindex(ctx, st), reindex(ctx, st))
	fmt.Println(store.IntKey("runs").Read(st.Snapshot()))
	// Output:
	// <nil> <nil>
	// 2 <nil>
}

func ExampleMembers() {
	ctx := context.Background()
	st := openStore(ctx)
	defer st.Close()
	err := session.Run(ctx, st, session.Config{Identity: "shop-0"}, func(ctx context.Context, s *session.Session) error {
		if err := s.Join(ctx, "workers", []byte("10.0.0.7:8080")); err != nil {
			return err
		}
		for members, err := range session.Members(ctx, st, "workers") {
			if err != nil {
				return err
			}
			for _, member := range members {
				fmt.Printf("%s is at %s\n", member.Identity, member.Value)
			}
			break
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// shop-0 is at 10.0.0.7:8080
	// <nil>
}

func ExampleSession_ID() {
	ctx := context.Background()
	st := openStore(ctx)
	defer st.Close()
	err := session.Run(ctx, st, session.Config{}, func(ctx context.Context, s *session.Session) error {
		_, err := st.Put(ctx, "online/shop-0", []byte("yes"), store.Ephemeral(s.ID()))
		return err
	})
	fmt.Println(err, len(st.Snapshot().List("online/")))
	// Output: <nil> 0
}
