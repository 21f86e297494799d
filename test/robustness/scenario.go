//go:build robustness

package main

import (
	"context"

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
	// unpacked keeps all keys plain.
	unpacked bool
}

// actor is a client to run.
type actor struct {
	role    traffic.Role
	program string
}

func actors(program string, roles ...traffic.Role) (all []actor) {
	for _, role := range roles {
		all = append(all, actor{role, program})
	}
	return all
}

// libraryActors is the least that a round needs.
func libraryActors(program string) []actor {
	return actors(program, traffic.Writer, traffic.Writer, traffic.Writer, traffic.Reader, traffic.Outsider)
}

// scenarios returns what the rounds play in turn. A run of one round needs only the first.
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
	if t.operations == 0 && t.faults == 0 {
		return []scenario{recreated}, nil
	}

	wrongClock, err := t.buildWithWrongClock(ctx)
	unpacked := full("no key is packed", program)
	unpacked.unpacked = true
	return []scenario{recreated, full("the clients' clocks are wrong", wrongClock), unpacked}, err
}
