package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/textfile"
)

// This file has the writes that users ask for. One that fails has changed nothing.

// Condition is what a write demands of its key. The zero value demands nothing.
type Condition struct {
	// Versions must all be the key's.
	Versions []string `json:"versions,omitempty"`
	// Absent demands that no app has written the key.
	Absent bool `json:"absent,omitempty"`
}

func (c Condition) check(keys *Keys, current *format.Record) error {
	if slices.ContainsFunc(c.Versions, func(version string) bool { return current == nil || keys.Version(current) != version }) {
		return outcome.ErrVersionMismatch
	}
	if c.Absent && current != nil && !current.IsDefault() {
		return outcome.ErrExists
	}
	return nil
}

// Lifetime says when a key that is put ends. The zero value is never.
type Lifetime struct {
	// TTL and Session are nil unless they are given.
	TTL     *time.Duration `json:"ttl,omitempty"`
	Session *string        `json:"session,omitempty"`
	// Keep leaves the key its session, and its expiry if it has one.
	Keep bool `json:"keep,omitempty"`
}

func (l Lifetime) check(sessions locks.Sessions) error {
	switch {
	case l.TTL != nil && *l.TTL <= 0:
		return fmt.Errorf("%w: the TTL is %v, and must be positive", outcome.ErrInvalid, *l.TTL)
	case l.Session != nil && *l.Session == "":
		return outcome.Invalid(errors.New("the session's ID is empty"))
	case l.Session != nil && sessions.Get(*l.Session) == nil:
		return outcome.NotHeld(locks.ErrSessionEnded)
	}
	return nil
}

// Put sets a key, after checking the key, the condition, the lifetime, the value's type, and
// whether the value could fit. [Draft.CheckLimits] has the last word on that.
func (d *Draft) Put(key string, data []byte, condition Condition, lifetime Lifetime) (*format.Record, error) {
	if err := format.CheckKey(key); err != nil {
		return nil, outcome.ForKey(key, outcome.Invalid(err))
	}
	current, err := d.Keys.Find(key)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(lifetime.check(d.Sessions), condition.check(&d.Keys, current), d.checkGrowth(key, len(data))); err != nil {
		return nil, outcome.ForKey(key, err)
	}
	value := string(data)
	if err := d.Types().CheckWrite(key, value); err != nil {
		return nil, outcome.ForKey(key, outcome.Invalid(err))
	}
	return d.put(key, value, current, lifetime), nil
}

// put replaces a key's present record, which may be nil, and keeps the attributes that outlive a write.
func (d *Draft) put(key, value string, current *format.Record, lifetime Lifetime) *format.Record {
	var a format.Attributes
	if current != nil {
		a = current.Lasting()
	}
	if lifetime.TTL != nil {
		a.Expires = d.TTLFrom.Add(*lifetime.TTL).UnixMilli() + 1
	}
	if lifetime.Session != nil {
		a.Ephemeral = *lifetime.Session
	}
	if lifetime.Keep && current != nil {
		a.Expires, a.Ephemeral = cmp.Or(current.Expires, a.Expires), current.Ephemeral
	}
	return d.Set(key, value, a)
}

// Delete removes what an app wrote to a key. It fails if the key has no value at all.
func (d *Draft) Delete(key string, condition Condition) error {
	current, err := d.Keys.Find(key)
	if err != nil {
		return err
	}
	if err := condition.check(&d.Keys, current); err != nil {
		return outcome.ForKey(key, err)
	} else if current = d.Keys.Written().Get(key); current == nil {
		return outcome.ForKey(key, outcome.ErrNotFound)
	}
	d.Remove(current)
	return nil
}

// DeletePrefix deletes the keys under a prefix, and returns how many of them an app had written.
func (d *Draft) DeletePrefix(prefix string) (deleted int) {
	for _, current := range slices.Collect(d.Keys.Written().List(prefix)) {
		if d.Remove(current) {
			deleted++
		}
	}
	return deleted
}

// Increment adds to the integer in a key, and returns the sum. The key keeps its session and its
// expiry. If it has no expiry it gets ttl, which may be nil.
func (d *Draft) Increment(key string, by int64, ttl *time.Duration) (n int64, err error) {
	if current := d.Keys.Get(key); current != nil {
		if n, err = ParseInt(current.Value); err != nil {
			return 0, outcome.ForKey(key, outcome.Invalid(err))
		}
	}
	sum := n + by
	if (sum > n) != (by > 0) {
		return 0, outcome.ForKey(key, fmt.Errorf("%w: adding %d would overflow 64 bits", outcome.ErrInvalid, by))
	}
	if _, err := d.Put(key, strconv.AppendInt(nil, sum, 10), Condition{}, Lifetime{TTL: ttl, Keep: true}); err != nil {
		return 0, err
	}
	return sum, nil
}

// ParseInt reads a counter. It keeps the stored value out of its error, as strconv would not.
func ParseInt(text string) (int64, error) {
	n, err := strconv.ParseInt(textfile.TrimNewline(text), 10, 64)
	if err != nil {
		return 0, errors.New("the value is not a decimal 64-bit integer")
	}
	return n, nil
}
