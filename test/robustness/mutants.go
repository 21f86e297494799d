//go:build robustness

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/test/robustness/check"
	"github.com/appstate-dev/appstate/test/robustness/mutant"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// trial is a mutant, the faults that expose it, and the check that must then fail.
type trial struct {
	mutant mutant.Mutant
	faults []traffic.Fault
	check  check.Check
}

var trials = []trial{
	// Every round lasts until a deposed leader and a former holder of the lock have tried to write.
	{mutant.NoFence, nil, check.Fenced},
	{mutant.NoGrantCheck, nil, check.Guarded},
	{mutant.NoCollectionRule, slices.Repeat([]traffic.Fault{traffic.LostReply}, 2), check.Segments},
	{mutant.NoCommitID, slices.Repeat([]traffic.Fault{traffic.LostReply}, 2), check.ExactlyOnce},
	{mutant.NoConfirmingRead, slices.Repeat([]traffic.Fault{traffic.StalledWatch}, 2), check.Linearizable},
	{mutant.NoReceiptCheck, slices.Repeat([]traffic.Fault{traffic.LostReply, traffic.ExpiredWatch}, 2), check.Linearizable},
	{mutant.NoReadCheck, nil, check.Linearizable},
}

const maxReplays = 4

// catch fails unless the trial's check finds a violation.
func (t *test) catch(ctx context.Context, trial trial) error {
	program, err := t.buildClient(ctx, &trial.mutant)
	if err != nil {
		return err
	}
	s := scenario{actors: libraryActors(program), faults: trial.faults}
	h, err := t.play(ctx, s)
	// A broken client may trip over its own fault, such as a checkpoint that it adds twice. That
	// ends the round before the check has been put to the test, so another is played.
	for replays := 0; replays < maxReplays && errors.Is(err, errCrashed) && h.LostSegments == nil; replays++ {
		t.printf("without %s: playing another round, since %v", trial.mutant.Name, err)
		h, err = t.play(ctx, s)
	}
	// Clients stop when they miss a segment, which cuts the round short.
	if err != nil && h.LostSegments == nil {
		return t.save(h, err)
	}
	switch violation := trial.check(h); {
	case violation == nil:
		return t.save(h, fmt.Errorf("a client without %s passed the checks", trial.mutant.Name))
	case errors.Is(violation, check.ErrUndecided):
		return t.save(h, violation)
	default:
		t.printf("without %s: caught: %v", trial.mutant.Name, violation)
		return nil
	}
}
