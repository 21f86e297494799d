//go:build robustness

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/test/robustness/check"
	"github.com/appstate-dev/appstate/test/robustness/cluster"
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
	{mutant.NoSocketCheck, nil, check.OneLeader},
	{mutant.NoReadCheck, nil, check.Linearizable},
}

const maxReplays = 16

var errPassed = errors.New("it passed the check")

// catch fails unless the trial's check finds a violation.
func (t *test) catch(ctx context.Context, trial trial) error {
	program, err := t.buildClient(ctx, &trial.mutant)
	if err != nil {
		return err
	}
	s := scenario{actors: libraryActors(program), faults: trial.faults}
	if trial.mutant == mutant.NoSocketCheck {
		s.length = 3 * traffic.Lease // no term lasts long enough for a checkpoint
	}
	for replays := 0; ; replays++ {
		h, err := t.play(ctx, s)
		// Clients stop when they miss a segment, which cuts the round short.
		if err == nil || h.LostSegments != nil {
			violation := trial.check(h)
			if violation != nil && !errors.Is(violation, check.ErrUndecided) {
				t.printf("without %s: caught: %v", trial.mutant.Name, violation)
				return nil
			}
			err = cmp.Or(violation, errPassed)
		}
		// A broken client may trip over its own fault before the check has been put to the test: it adds a
		// checkpoint twice, or keeps a lock that it never learnt of. And which requests a fault hits is a matter of chance.
		if replays == maxReplays || !errors.Is(err, errCrashed) && !errors.Is(err, cluster.ErrGaveUp) && !errors.Is(err, errPassed) {
			return t.save(h, fmt.Errorf("a client without %s: %w", trial.mutant.Name, err))
		}
		t.printf("without %s: playing another round, since %v", trial.mutant.Name, err)
	}
}
