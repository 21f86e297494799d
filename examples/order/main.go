// Command order records one order in the AppState shop, and counts it.
package main

import (
	"context"
	"log"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/appstate-dev/appstate/client/store"
)

func main() {
	if err := order(context.Background(), config.GetConfigOrDie()); err != nil {
		log.Fatal(err)
	}
}

func order(ctx context.Context, restConfig *rest.Config) error {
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
