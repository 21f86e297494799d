//go:build robustness

package main

import (
	"context"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// scenario is what a round does.
type scenario struct {
	name   string
	actors []actor
	// faults hit each client but the outside writer.
	faults []traffic.Fault
	// outages hit the servers, and recreate the AppState itself.
	outages, recreate bool
	// shortcuts makes clients succeed dead ones without waiting, in both ways.
	shortcuts bool
	// once leaves it out of a long run after its first turn, since it is slow and adds few operations.
	once bool
	// length, unless it is 0, ends the round whatever its traffic has covered.
	length time.Duration
	settings
}

// settings is what differs between the AppStates of rounds.
type settings struct {
	packing packing
	// budget leaves the default write budget in force.
	budget bool
}

// packing says which keys are packed.
type packing int

const (
	somePrefixes packing = iota
	folders
	nothing
)

// actor is a client to run.
type actor struct {
	role    traffic.Role
	program string
	// keysOnly keeps a writer out of elections and sessions. It meets faults only as the committer.
	keysOnly bool
}

func actors(program string, roles ...traffic.Role) (all []actor) {
	for _, role := range roles {
		all = append(all, actor{role: role, program: program})
	}
	return all
}

// libraryActors is the least that a round needs.
func libraryActors(program string) []actor {
	return actors(program, traffic.Writer, traffic.Writer, traffic.Writer, traffic.Reader, traffic.Outsider)
}

const minRounds = 2

// scenarios returns what the rounds play in turn. The shortest run plays the first minRounds.
func (t *test) scenarios(ctx context.Context) ([]scenario, error) {
	full := func(name, program string) scenario {
		return scenario{
			name: name, actors: append(libraryActors(program), actors(program, traffic.Consul, traffic.Consul)...), faults: clientFaults, outages: true,
		}
	}
	program, err := t.buildClient(ctx, nil)
	if err != nil {
		return nil, err
	}
	recreated := full("the AppState is created again", program)
	recreated.recreate = true
	wrongClock, err := t.buildWithWrongClock(ctx)
	shortcuts := scenario{name: "the dead are succeeded at once, by clients whose clocks are wrong", actors: libraryActors(wrongClock), shortcuts: true, once: true}
	unpacked, defaults, crowd := full("no key is packed", program), full("the budget is in force, and folders pack themselves", program), full("32 processes write", program)
	unpacked.packing, defaults.settings = nothing, settings{packing: folders, budget: true}
	crowd.once = true
	crowd.actors = append(crowd.actors, slices.Repeat([]actor{{role: traffic.Writer, program: program, keysOnly: true}}, 29)...)
	return []scenario{recreated, shortcuts, defaults, crowd, full("the clients' clocks are wrong", wrongClock), unpacked}, err
}
