// Package store reads and writes the keys of one AppState, with transactions.
//
//	st, err := store.Open(ctx, restConfig, "default", "shop")
//	defer st.Close()
//	err = st.Update(ctx, func(tx *store.Tx) error {
//		if _, err := tx.Increment("stock", -1); err != nil {
//			return err
//		}
//		return tx.Put("orders/17", []byte("paid"), store.IfAbsent())
//	})
//
// # Guarantees
//
// Every call that takes a context is linearizable, and [Handle.Update] is
// serializable. Conflicts, throttling and outages are retried until the context
// ends. A write is applied at most once, even if its reply is lost: a nil error
// means committed, [ErrOutcomeUnknown] means either, and every other error means
// not committed.
//
// Admission must not change the data or the ledger of a commit. If a proxy resends
// writes by itself, and the server forbids the copy, a write that
// landed can be taken for one that did not.
//
// [Store.Snapshot] and [Store.Watch] are served from memory. They show only
// committed states, in order, and include this store's own finished writes, but
// may trail the writes of others.
//
// # Keys and values
//
// A key is 1 to 512 bytes of UTF-8 without control characters. Its value is any
// bytes: what an app wrote, or else its entry in spec.defaults. Keys under
// ".appstate/" are reserved, and a prefix covers them only if it starts with
// ".appstate/" itself. An AppState holds 10,000 keys and 1.4 MiB, and another
// 100,000 keys and 64 MiB of packed keys. By default those are the keys that have a "/",
// once they pass 32 KiB together. A key can be made to
// expire with [TTL], or to end with a session with [Ephemeral].
//
// Package storetest has a store for unit tests that needs no cluster.
package store
