package kube

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"
)

// An API server that has just started, or a token that is being replaced, causes a 401
// or a 403 that passes. So these count as refusals only after a grace period, which is
// short for a method that has never worked, where the likely cause is a missing right.
const (
	graceAtFirst      = 2 * time.Second
	graceAfterSuccess = 10 * time.Second
	// forgetDenials is how long after the last denial a new one starts a new grace period.
	forgetDenials = time.Minute
)

// passingDenial is a 401 or a 403 within its grace period.
type passingDenial struct{ error }

func (d passingDenial) Unwrap() error { return d.error }

// MayPass reports whether the server has asked for patience, could not count a request against
// a quota, or has denied it for too short a time to be believed.
func MayPass(err error) bool {
	_, passing := errors.AsType[passingDenial](err)
	return passing || errors.Is(err, errQuotaRace) || code(err) == http.StatusTooManyRequests
}

// denials remembers, for each kind of request, since when the server has denied it.
type denials struct {
	mu     sync.Mutex
	byVerb map[string]denial
}

type denial struct {
	first, last time.Time
	hasWorked   bool
}

func (d *denials) succeeded(verb string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byVerb[verb] = denial{hasWorked: true}
}

// judge returns err, marked as passing if it is a denial within its grace period.
func (d *denials) judge(verb string, err error) error {
	byAdmission := strings.Contains(err.Error(), "denied request") || strings.Contains(err.Error(), "denied the request") ||
		strings.Contains(err.Error(), "exceeded quota")
	if code(err) != http.StatusUnauthorized && code(err) != http.StatusForbidden || byAdmission {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	record, now := d.byVerb[verb], time.Now()
	if now.Sub(record.last) > forgetDenials {
		record.first = now
	}
	record.last = now
	d.byVerb[verb] = record

	grace := graceAtFirst
	if record.hasWorked {
		grace = graceAfterSuccess
	}
	if now.Sub(record.first) < grace {
		return passingDenial{err}
	}
	return err
}
