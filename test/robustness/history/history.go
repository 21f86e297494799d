// Package history is the record of one round of the robustness test: what the
// clients asked and were told, and what etcd stored meanwhile.
package history

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// Time is a reading of the machine's monotonic clock, which all processes share.
type Time = time.Duration

// History is one round, on one AppState that starts with only its defaults.
type History struct {
	Seed  uint64
	Round int

	Operations  []Operation
	Watches     []Watch
	Tenures     []Tenure
	Holdings    []Holding
	Expiries    []Expiry
	Checkpoints []Checkpoint
	Faults      []Fault
	// Recreation is when the AppState was deleted and created again, if it was.
	Recreation *Interval

	// Revisions is every state of the AppState, as read from etcd.
	Revisions []Revision
	// Blocks counts the blocks of packed keys that were ever listed, and LostSegments names
	// the segments that did not exist while they were.
	Blocks       int
	LostSegments []string
	// Projections is every state of its ConfigMap, read in the same way.
	Projections []map[string]string
}

// Revision is one stored state of the AppState.
type Revision struct {
	Number int64
	// Data has the defaults too.
	Data    map[string]string
	Deleted bool `json:",omitempty"`
	Term    int64
	// Holder is empty once the term has been released.
	Holder string
	// Tokens are those of the stored grants of Lock.
	Tokens []int64 `json:",omitempty"`
}

// Watch is all that one client's watch of KeyPrefix delivered.
type Watch struct {
	Client string
	Steps  [][]Event
	// Killed excuses the watch from reaching the last state.
	Killed bool
}

// Event is a change of one key. An empty value stands for an absent key.
type Event struct {
	Key      string
	Old, New string `json:",omitempty"`
	// Version is that of New.
	Version string `json:",omitempty"`
}

// Tenure says that at some moment a client believed that it led.
type Tenure struct {
	Client string
	Term   int64
	At     Time
}

// Fault is one fault that took effect.
type Fault struct {
	Name, Victim string
	From, Until  Time
}

// Save writes the history as gzipped JSON.
func (h *History) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	return errors.Join(json.NewEncoder(zipped).Encode(h), zipped.Close(), file.Close())
}

// Load reads what Save wrote.
func Load(path string) (*History, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	h := &History{}
	zipped, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(zipped).Decode(h)
	}
	if err != nil {
		return nil, fmt.Errorf("read the history %s: %w", path, err)
	}
	return h, nil
}
