package consulapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/state"
)

// transaction is the operations of one call of /v1/txn. If none of them writes, it is served
// as a view of one snapshot.
type transaction []operation

func parseTransaction(c call) (request, error) {
	t, err := decodeOperations(c.body)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(t, func(op operation) bool { return op.Verb.writes() }) {
		return t, nil
	}
	c.query.Del("index") // a transaction never blocks
	return parseRead(c, t)
}

// decodeOperations stops at the first operation that is too many.
func decodeOperations(body []byte) (t transaction, err error) {
	malformed := func(err error) error {
		return refuse(http.StatusBadRequest, "the body is not a list of operations: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	// A misspelt Index or Session must not be taken for an absent one.
	decoder.DisallowUnknownFields()
	first, err := decoder.Token()
	switch {
	case err != nil:
		return nil, malformed(err)
	case first != nil && first != json.Delim('['):
		return nil, malformed(errors.New(`it does not start with "["`))
	}
	for count := 1; first != nil && decoder.More(); count++ {
		if count > maxOperations {
			return nil, refuse(http.StatusRequestEntityTooLarge, "the transaction has too many operations: the limit is %d", maxOperations)
		}
		var step struct {
			KV                            *operation
			Node, Service, Check, Session *json.RawMessage
		}
		switch err := decoder.Decode(&step); {
		case err != nil:
			return nil, malformed(err)
		case step.Node != nil || step.Service != nil || step.Check != nil || step.Session != nil:
			return nil, refuse(http.StatusNotImplemented, "only the KV operations of a transaction are served")
		case step.KV == nil:
			continue
		}
		if err := checkScope(url.Values{"ns": {step.KV.Namespace}, "partition": {step.KV.Partition}}); err != nil {
			return nil, err
		}
		t = append(t, *step.KV)
	}
	if first != nil {
		// A body that was cut short after an operation must not run without the rest.
		if _, err := decoder.Token(); err != nil {
			return nil, malformed(err)
		}
	}
	return t, nil
}

// outcome is the answer to a transaction. Only one of its lists is not null.
type outcome struct {
	Results []result
	Errors  []operationError

	// shown has what each operation shows. A [listing] writes that in place of Results.
	shown []iter.Seq[entry]
}

type result struct{ KV entry }

type operationError struct {
	OpIndex int
	What    string
}

// reply shows each entry as adjust leaves it.
func (o outcome) reply(adjust func(*entry)) reply {
	if o.Errors != nil {
		return reply{status: http.StatusConflict, value: outcome{Errors: o.Errors}}
	}
	return listingReply(listing{ofTransaction: true, entries: func(yield func(entry) bool) {
		for _, entries := range o.shown {
			for e := range entries {
				if adjust(&e); !yield(e) {
					return
				}
			}
		}
	}})
}

// each runs a step for every operation, even after one has failed, so that all failures are reported.
func (t transaction) each(step func(operation) (iter.Seq[entry], error)) outcome {
	var o outcome
	for i, op := range t {
		entries, err := step(op)
		if err != nil {
			o.Errors = append(o.Errors, operationError{OpIndex: i, What: err.Error()})
		} else if entries != nil {
			o.shown = append(o.shown, entries)
		}
	}
	return o
}

// run applies the operations only if each has a key and passes check.
func (t transaction) run(check func(operation) error, apply func(operation) (iter.Seq[entry], error)) outcome {
	checked := t.each(func(op operation) (iter.Seq[entry], error) {
		if op.Key == "" && op.Verb != verbDeleteTree {
			return nil, unmet("Must provide key")
		}
		return nil, check(op)
	})
	if checked.Errors != nil {
		return checked
	}
	return t.each(apply)
}

func (t transaction) reads() state.Reads { return readsOf(t) }

func (transaction) index(o *state.Object) uint64 { return o.Index() }

func (transaction) changed(_, _ *state.Object) bool { return true }

func (t transaction) render(_ *server, o *state.Object) reply {
	return t.run(func(operation) error { return nil }, keyspace{o}.inspect).reply(func(*entry) {})
}

func (transaction) writes() bool { return true }

const errRolledBack = unmet("an operation failed")

func (t transaction) serve(ctx context.Context, s *server) (reply, error) {
	var (
		o       outcome
		drafted uint64
	)
	index, err := s.update(ctx, engine.Ordinary, t, func(e edit) error {
		drafted = e.draft.Index()
		if o = t.run(func(op operation) error { return s.checkLockDelay(e.draft, op) }, e.apply); o.Errors != nil {
			return errRolledBack
		}
		return nil
	})
	if err != nil && !errors.Is(err, errRolledBack) {
		return reply{}, err
	}
	// Another process may have committed the transaction, under a later index.
	return o.reply(func(e *entry) {
		for _, shown := range []*uint64{&e.CreateIndex, &e.ModifyIndex} {
			if *shown == drafted {
				*shown = index
			}
		}
	}), nil
}
