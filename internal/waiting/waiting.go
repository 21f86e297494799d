// Package waiting has the ways in which goroutines wait here: for a time, between
// retries, and for a wake-up.
package waiting

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Sleep waits for d. It reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Exponential returns the delay after some failures in a row: first after one, and
// twice as long after each further one, up to limit.
func Exponential(first, limit time.Duration, failures int) time.Duration {
	return min(first<<min(failures-1, 16), limit)
}

// maxRetryAfter keeps one answer of a confused proxy from stopping a client for an hour.
const maxRetryAfter = 10 * time.Second

// Backoff spaces out the retries of a request to the API server. The zero value is ready.
type Backoff struct{ failures int }

// Next returns how long to wait after err: a jittered delay that doubles from 10 ms
// up to two seconds, plus the server's Retry-After, up to [maxRetryAfter].
func (b *Backoff) Next(err error) time.Duration {
	b.failures++
	delay := wait.Jitter(Exponential(10*time.Millisecond, time.Second, b.failures), 1)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		delay += min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	return delay
}

// Wait sleeps for Next(err). It reports false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context, err error) bool { return Sleep(ctx, b.Next(err)) }

// Signal wakes one goroutine. Notifications that it has not received yet count as one.
type Signal chan struct{}

// NewSignal returns a signal with no notification pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Earliest returns the earlier of two times, of which zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later of two times. Unlike in [Earliest], zero is long ago.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
