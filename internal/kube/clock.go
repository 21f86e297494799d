package kube

import (
	"net/http"
	"strings"
	"time"
)

// reading is a time on the server's clock, and the local time that it belongs to.
type reading struct{ server, local time.Time }

// now is zero for the zero reading.
func (r reading) now() time.Time {
	if r.server.IsZero() {
		return time.Time{}
	}
	return r.server.Add(time.Since(r.local))
}

// DateOf returns the API server's time in a response, or zero. Only a success in JSON counts,
// since any other may be a proxy's own page, with the proxy's time.
func DateOf(response *http.Response) (date time.Time) {
	if response.StatusCode/100 == 2 && strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		date, _ = http.ParseTime(response.Header.Get("Date"))
	}
	return date
}

// noteDate keeps the best bounds on the server's time. A Date header is cut to the second,
// so an earlier one may give a better bound than this one. A bound that this one
// contradicts is replaced, since a clock was set or another server answered.
func (c *connection) noteDate(date, sent time.Time) {
	if date.IsZero() {
		return
	}
	earliest, latest := reading{date, time.Now()}, reading{date.Add(time.Second), sent}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.earliest.now(); known.Before(earliest.now()) || !known.Before(latest.now()) {
		c.earliest = earliest
	}
	if known := c.latest.now(); known.After(latest.now()) || known.Before(earliest.now()) {
		c.latest = latest
	}
}

// Now returns a lower bound on the server's time, which trails it by about a second at
// most. It is zero if no response has had a date.
func (c *connection) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.earliest.now()
}

// NowAtLatest is like Now, but returns an upper bound.
func (c *connection) NowAtLatest() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest.now()
}
