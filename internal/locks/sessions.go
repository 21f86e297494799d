// Package locks has the sessions of an AppState, with the locks and groups that end with them. It
// makes no request and reads no clock: each change is a [Transition] from one [Sessions] to the next.
package locks

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

const (
	// MaxSessions is how many sessions may be open.
	MaxSessions = 1000
	// maxSessionsBytes is the length of the stored text past which nothing may be added to it.
	maxSessionsBytes = 256 << 10
	// MaxMemberBytes is the length of the longest value of a member.
	MaxMemberBytes = 1024
	// MaxDetailsBytes bounds ConsulSession.Details.
	MaxDetailsBytes = 1024
	// MaxSessionDuration is twice the longest TTL that Consul allows.
	MaxSessionDuration = 48 * time.Hour
	// EndlessMillis is the Millis of a session that no one times.
	EndlessMillis = 1<<53 - 1

	maxLockDelay = time.Minute
	// maxDelayedBytes bounds the names in all lock delays, since ending a session cannot be refused.
	maxDelayedBytes = 8 << 10
)

var (
	// ErrSessionEnded means that a session is not open.
	ErrSessionEnded = errors.New("the session has ended")
	// ErrSessionsFull means that an addition would pass one of the limits on sessions.
	ErrSessionsFull = errors.New("the sessions are at their limit")
)

// Sessions is the open sessions of an AppState, and all that ends with them. It never
// changes, and its zero value is empty.
type Sessions struct {
	// Open has the oldest first.
	Open    []Session   `json:"open,omitempty"`
	Locks   []Lock      `json:"locks,omitempty"`
	Members []Member    `json:"members,omitempty"`
	Delays  []LockDelay `json:"delays,omitempty"`
	// Index is that of the last transaction that opened or ended a Consul session.
	Index uint64 `json:"revision,omitempty"`

	// text is the stored form, and size its length within a JSON string. places has each session's position in Open.
	text   string
	size   int
	places map[string]int
}

// Session is one open session.
type Session struct {
	// ID is a UUID in lower case.
	ID       string `json:"id"`
	Identity string `json:"identity,omitempty"`
	// Millis is how long its heartbeat must stand still before anyone may end it.
	Millis int64 `json:"millis"`
	// Passive is true if no process stands behind it: a client asks for each renewal, and
	// it times no other session.
	Passive bool `json:"passive,omitempty"`
	// Presence is the mark by which a later process in the same pod can tell that this one has gone, or empty.
	Presence string `json:"presence,omitempty"`
	// Consul is nil unless the session was made through Consul's protocol.
	Consul *ConsulSession `json:"consul,omitempty"`
}

// Duration is Millis as a duration.
func (s *Session) Duration() time.Duration { return format.BoundedMillis(s.Millis, MaxSessionDuration) }

// IsEndless reports whether the session lives until it is destroyed.
func (s *Session) IsEndless() bool { return s.Consul != nil && s.Millis >= EndlessMillis }

// ConsulSession is what Consul's protocol adds to a session.
type ConsulSession struct {
	// Created is the index of the transaction that opened the session.
	Created uint64 `json:"created"`
	// DeleteKeys says that the keys which it holds are deleted when it ends, and not released.
	DeleteKeys bool `json:"deleteKeys,omitempty"`
	// LockDelayMillis is for how long no one may then acquire those keys. A minute is the most that counts.
	LockDelayMillis int64 `json:"lockDelayMillis,omitempty"`
	// Details is what else the protocol must repeat to its clients.
	Details string `json:"details,omitempty"`
}

// LockDelay keeps the keys that an ended session held from being acquired. It has no end
// time: whoever has seen it for its duration may lift it.
type LockDelay struct {
	Session string `json:"session"`
	Millis  int64  `json:"millis"`
	// Keys is empty if there were too many to list. The delay then covers every key.
	Keys []string `json:"keys,omitempty"`
}

// Duration is Millis as a duration.
func (l LockDelay) Duration() time.Duration { return format.BoundedMillis(l.Millis, maxLockDelay) }

// Covers reports whether the delay is one of this key.
func (l LockDelay) Covers(key string) bool { return len(l.Keys) == 0 || slices.Contains(l.Keys, key) }

// Member is one session's place in a group.
type Member struct {
	Group   string `json:"group"`
	Session string `json:"session"`
	Value   []byte `json:"value,omitempty"`
}

// Parse reads the stored form.
func Parse(text string) (s Sessions, err error) {
	if text == "" {
		return s, nil
	}
	if err = json.Unmarshal([]byte(text), &s); err == nil {
		s.text = strings.Clone(text)
		s.derive()
		err = s.check()
	}
	if err != nil {
		return Sessions{}, fmt.Errorf("read extensions.sessions: %w", err)
	}
	return s, nil
}

// check refuses what no transition makes, and no later one could clear away.
func (s Sessions) check() error {
	for i, session := range s.Open {
		if !format.IsSessionID(session.ID) || s.places[session.ID] != i {
			return fmt.Errorf("the id %.40q is no UUID, or is used twice", session.ID)
		}
	}
	for _, member := range s.Members {
		if s.Get(member.Session) == nil {
			return fmt.Errorf("a member of %.260q has no session", member.Group)
		}
	}
	for _, lock := range s.Locks {
		if err := lock.check(s); err != nil {
			return fmt.Errorf("the lock %.260q %w", lock.Name, err)
		}
	}
	return nil
}

// derive sets size and places.
func (s *Sessions) derive() {
	s.size = format.QuotedLength(s.text) - len(`""`)
	s.places = make(map[string]int, len(s.Open))
	for i, session := range s.Open {
		s.places[session.ID] = i
	}
}

// String returns the stored form.
func (s Sessions) String() string { return s.text }

// ExtensionBytes returns the sessions' part of [format.Usage.ExtensionBytes].
func (s Sessions) ExtensionBytes() int { return s.size }

// Get returns an open session, or nil.
func (s Sessions) Get(id string) *Session {
	if i, ok := s.places[id]; ok {
		return &s.Open[i]
	}
	return nil
}

// GetConsul is Get for the sessions that were made through Consul's protocol.
func (s Sessions) GetConsul(id string) *Session {
	if session := s.Get(id); session != nil && session.Consul != nil {
		return session
	}
	return nil
}

func (m Member) samePlace(other Member) bool {
	return m.Group == other.Group && m.Session == other.Session
}
