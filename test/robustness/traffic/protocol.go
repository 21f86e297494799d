//go:build robustness

// Package traffic is what a client process of the robustness test does. The process
// reads a Setup and then Commands, and writes Reports, all as lines of JSON.
package traffic

import (
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/test/robustness/history"
)

// Lease is the lease duration of every candidate and session, except in a crowd.
const Lease = 2 * time.Second

// Lease returns the client's lease duration. Every store reads heartbeats several times in a
// lease, so with short ones a crowd would leave a small machine no time to write.
func (s Setup) Lease() time.Duration {
	if s.Crowded {
		return 4 * Lease
	}
	return Lease
}

// Role is the kind of traffic that a client makes.
type Role string

const (
	// Writer makes every kind of call, watches, campaigns, keeps checkpoints and takes the lock.
	Writer Role = "writer"
	// Reader watches, and runs only transactions that write nothing, so that no
	// commit of its own keeps its cache fresh.
	Reader Role = "reader"
	// Consul runs the sidecar that speaks Consul's API, and uses its keys and a lock.
	Consul Role = "consul"
	// Outsider sends plain patches, without the library.
	Outsider Role = "outsider"
)

// Workers returns how many calls a client has in progress at once. A commit has at most
// one client's writes of history.JournalKey, so it must stay below history.JournalLength.
func (s Setup) Workers() int {
	if s.Crowded {
		return 1
	}
	return map[Role]int{Writer: 96, Consul: 16, Reader: 2, Outsider: 1}[s.Role]
}

// identity is that of every candidate and session. Since they also share a network, they are as the processes of one pod.
const identity = "pod"

// Shortcuts has what the library logs when it succeeds a leader or a holder without waiting.
var Shortcuts = struct{ Restart, LongAgo []string }{
	Restart: []string{"The last leader has gone from this pod", "Ending a session that has gone from this pod"},
	LongAgo: []string{"The last leader stopped renewing long ago", "Sessions stopped renewing long ago"},
}

// Setup starts a client.
type Setup struct {
	// Name is unique in the round.
	Name string
	Role Role
	Seed uint64

	Namespace, AppState string
	// FirstUID is that of the AppState with which the round began.
	FirstUID types.UID
	// Ballast makes it write large values, and Crowded says that it is one of very many.
	Ballast, Crowded bool
	// KeysOnly makes a writer do no more than call the store and watch.
	KeysOnly bool
	// Blobs is the directory for checkpoints.
	Blobs string
	// Servers are the addresses of the API servers that are ready.
	Servers []string
	CA      []byte
	Token   string
}

// Command has one field set.
type Command struct {
	// Servers replaces those of the Setup.
	Servers []string `json:",omitempty"`
	// Fault is reported as done when it has taken effect and is over.
	Fault Fault `json:",omitempty"`
	// Stop ends the traffic, which is reported as done. The process exits once its
	// watch has delivered history.EndKey.
	Stop bool `json:",omitempty"`
}

// Report has one field set.
type Report struct {
	// Called is written before the call, so that a killed client leaves a record.
	Called     *history.Operation  `json:",omitempty"`
	Returned   *history.Operation  `json:",omitempty"`
	Watched    *[]history.Event    `json:",omitempty"`
	Tenure     *history.Tenure     `json:",omitempty"`
	Holding    *history.Holding    `json:",omitempty"`
	Expired    *history.Expiry     `json:",omitempty"`
	Checkpoint *history.Checkpoint `json:",omitempty"`
	// Committing is a time at which the client was the committer.
	Committing history.Time `json:",omitempty"`
	// Proposed says that a committer has applied a change of this client's.
	Proposed bool `json:",omitempty"`
	// WroteUnlocked says that a write under a released lock has been answered.
	WroteUnlocked bool `json:",omitempty"`
	// Shortcut is one of Shortcuts.
	Shortcut string `json:",omitempty"`
	Done     bool   `json:",omitempty"`
}

// Now reads the clock that all processes share.
func Now() history.Time { return history.Time(readClock(unix.CLOCK_MONOTONIC)) }

// trueTime reads the servers' wall clock, even in a client whose own is wrong.
func trueTime() time.Time { return time.Unix(0, readClock(unix.CLOCK_REALTIME)) }

func readClock(id int32) int64 {
	var now unix.Timespec
	if err := unix.ClockGettime(id, &now); err != nil {
		panic(err)
	}
	return now.Nano()
}
