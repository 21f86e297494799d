package history

import "time"

// GuardedKey is written only under the one lock. Its value is a token, a space, and a text
// that is never used twice.
const GuardedKey = "guarded"

// ConsulLockKey is a lock of Consul's, whose value is the session that acquired it last, until
// that releases it. ConsulGuardedKey is written under it as GuardedKey is, with a session for a token.
const (
	ConsulLockKey    = "consul.lock"
	ConsulGuardedKey = "consul.guarded"
)

// The names and sizes of what sessions contend for.
const (
	Lock           = "lock"
	Semaphore      = "semaphore"
	SemaphoreSlots = 2
	Partitions     = 4
)

// Holding says that at some moment a client believed that it held a grant.
type Holding struct {
	// Name is Lock, Semaphore, or that of one partition.
	Name   string
	Client string
	Token  int64
	At     Time
	// Recreated is whether the lock is of the AppState that was created again.
	Recreated bool `json:",omitempty"`
}

// Expiry is the life of one key with a TTL. Its times are the true wall clock's, which the servers share.
type Expiry struct {
	Key string
	TTL time.Duration
	// Put is when the put was called, and Expires what the key's entry said, if it was seen.
	Put, Expires time.Time
	// LastSeen is when the last read was called that found the key, and Missed when the first
	// one returned that did not.
	LastSeen, Missed time.Time
	// ClockError is how far the client's own clock was off at the put.
	ClockError time.Duration `json:",omitempty"`
}
