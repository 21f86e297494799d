// Package election elects one leader among the processes that share an AppState,
// and fences its writes.
//
//	err := election.Run(ctx, st, election.Config{Identity: podName},
//		func(ctx context.Context, term *election.Term) error {
//			_, err := term.Increment(ctx, "runs", 1) // fails once the term is over
//			return err
//		})
//
// # Guarantees
//
// A write through a [Term] commits only while that term is the current one. The
// leader record is in the same object as the data, so this holds whatever clocks
// and networks do.
//
// A leader's context ends before its successor's work starts, provided that the
// leader's process is running and that clocks tick at about the same rate. A
// frozen process cannot be told, so guard effects outside the AppState with
// [Term.Token]. Do not delete both the AppState and its Lease under a leader: a
// candidate that starts afterwards finds no trace of it, and does not wait.
//
// The heartbeat is in the Lease NAME.appstate.dev. A candidate needs the verbs
// get, list, watch, create and update on it, beside a writer's rights on the
// AppState. An observer needs list and watch.
package election
