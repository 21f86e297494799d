package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	// In a cluster, a manifest creates the AppState, and not the app.
	ctx, restConfig := context.Background(), storetest.Config(storetest.WithName("default", "shop"))
	sell := func() error {
		st, err := store.Open(ctx, restConfig, "default", "shop")
		if err != nil {
			return err
		}
		defer st.Close()
		return st.Update(ctx, func(tx *store.Tx) error { // both writes or neither, exactly once
			if _, err := tx.Increment("sold", 1); err != nil {
				return err
			}
			return tx.Put("orders/17", []byte("paid"), store.IfAbsent())
		})
	}
	fmt.Println(sell())
	fmt.Println(sell())
	// Output:
	// <nil>
	// "orders/17": key exists
}

func ExampleIfVersion() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "conditions", store.CreateIfMissing())
	check(err)
	defer st.Close()

	version, err := st.Put(ctx, "mode", []byte("blue"), store.IfAbsent())
	check(err)
	_, err = st.Put(ctx, "mode", []byte("green"), store.IfVersion(version))
	check(err)
	_, err = st.Put(ctx, "mode", []byte("red"), store.IfVersion(version))
	fmt.Println(errors.Is(err, store.ErrVersionMismatch))
	// Output: true
}

func ExampleJSONKey() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "typed", store.CreateIfMissing())
	check(err)
	defer st.Close()

	type Quota struct{ Used, Limit int }
	quota := store.JSONKey[Quota]("quota")
	_, err = quota.Update(ctx, st, func(q Quota) (Quota, error) {
		q.Used++
		return q, nil
	})
	check(err)
	q, err := quota.Read(st.Snapshot()) // no request
	fmt.Println(q.Used, err)
	// Output: 1 <nil>
}

func ExampleStore_Watch() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "watched", store.CreateIfMissing())
	check(err)
	defer st.Close()
	_, err = st.Put(ctx, "jobs/7", []byte("running"))
	check(err)

	for changes, err := range st.Watch(ctx, "jobs/") {
		check(err)
		for _, event := range changes.Events {
			fmt.Printf("%s %s %q %q\n", event.Type, event.Key, event.Old.Value, event.New.Value)
		}
		if len(changes.Snapshot.List("jobs/")) == 0 {
			break
		}
		check(st.Delete(ctx, "jobs/7"))
	}
	// Output:
	// Created jobs/7 "" "running"
	// Deleted jobs/7 "running" ""
}

func TestReplicasShareACounter(t *testing.T) {
	st := storetest.New(t, storetest.WithSpec(v1alpha1.AppStateSpec{Defaults: map[string]string{"sold": "41"}}))
	_, err := st.Increment(t.Context(), "sold", 1)
	require.NoError(t, err)

	sold, _, err := store.IntKey("sold").Get(t.Context(), storetest.Peer(t, st))
	require.NoError(t, err)
	require.EqualValues(t, 42, sold)
}

func ExampleTTL() {
	ctx := context.Background()
	st, err := store.Open(ctx, storetest.Config(), "default", "test")
	check(err)
	defer st.Close()
	_, err = st.Put(ctx, "codes/7", []byte("4711"), store.TTL(time.Minute))
	check(err)
	entry, err := st.Get(ctx, "codes/7")
	check(err)
	fmt.Println(time.Until(entry.Expires) > 30*time.Second)
	// Output: true
}

func ExampleOnly() {
	ctx, restConfig := context.Background(), storetest.Config(storetest.WithName("default", "shop"))
	st, err := store.Open(ctx, restConfig, "default", "shop", store.Only("jobs/"), store.OnlyKeys("mode"))
	check(err)
	defer st.Close()
	_, err = st.Get(ctx, "models/large")
	fmt.Println(errors.Is(err, store.ErrInvalid))
	// Output: true
}
