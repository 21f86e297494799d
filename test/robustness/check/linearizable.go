package check

import (
	"errors"
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

const searchLimit = 5 * time.Minute

var (
	// ErrNotLinearizable means that Porcupine has ruled out every order.
	ErrNotLinearizable = errors.New("not linearizable: no order of the operations explains their results")
	// ErrUndecided fails a history that may be sound, since nothing shows that it is.
	ErrUndecided = errors.New("undecided: the search for an order of the operations timed out")
)

// Linearizable checks that each operation took effect at one moment between its
// call and its return, and that together they lead to what etcd holds in the end.
func Linearizable(h *history.History) error { return linearizable(h, searchLimit) }

func linearizable(h *history.History, limit time.Duration) error {
	switch porcupine.CheckOperationsTimeout(model, operations(h), limit) {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return ErrNotLinearizable
	}
	return ErrUndecided
}

// Draw writes Porcupine's web page for the first group of keys that is not shown to
// be linearizable, if there is one. The page marks the operation that fits no order.
func Draw(h *history.History, path string) error {
	for _, ops := range model.Partition(operations(h)) {
		whole := model
		whole.Partition = nil
		if result, info := porcupine.CheckOperationsVerbose(whole, ops, searchLimit/history.Groups); result != porcupine.Ok {
			if err := porcupine.VisualizePath(whole, info, path); err != nil {
				return fmt.Errorf("draw the history: %w", err)
			}
			break
		}
	}
	return nil
}
