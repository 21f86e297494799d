package consulapi

import (
	"context"
)

// Clients ask these at their start. Every server of an AppState describes the same cluster: one
// node, which has the AppState's name.

const (
	// protocolVersion is the release of Consul whose answers the tests compare ours with.
	protocolVersion = "1.7.3"
	// leaderAddress has the form that clients parse. Nothing listens there.
	leaderAddress = "127.0.0.1:8300"
)

// description is a request whose answer depends on no stored state.
type description func(*server) reply

func describe(d description) func(call) (request, error) {
	return func(call) (request, error) { return d, nil }
}

func (description) writes() bool { return false }

func (d description) serve(_ context.Context, s *server) (reply, error) { return d(s), nil }

func (s *server) node() string { return s.Store.Name() }

func agentSelf(s *server) reply {
	type config struct {
		Datacenter, NodeName, Version string
		Server                        bool
	}
	type member struct{ Name, Addr string }
	return jsonReply(struct {
		Config config
		Member member
		Stats  map[string]map[string]string
	}{
		config{Datacenter: datacenter, NodeName: s.node(), Version: protocolVersion}, member{Name: s.node(), Addr: "127.0.0.1"},
		map[string]map[string]string{"appstate": {"namespace": s.Store.Namespace(), "name": s.Store.Name()}, "build": {"version": protocolVersion}},
	})
}

// statusLeader is empty out of contact, as Consul's is without a quorum.
func statusLeader(s *server) reply {
	if s.contactLost() {
		return jsonReply("")
	}
	return jsonReply(leaderAddress)
}

func statusPeers(*server) reply { return jsonReply([]string{leaderAddress}) }

func datacenters(*server) reply { return jsonReply([]string{datacenter}) }

// services is for clients that take this list as a sign of health. Looking up a service still fails.
func services(*server) reply { return jsonReply(struct{}{}) }
