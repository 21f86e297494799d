package consulapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

const (
	minTTL, maxTTL   = time.Second, 24 * time.Hour
	defaultLockDelay = 15 * time.Second

	behaviorRelease, behaviorDelete = "release", "delete"
	// nodeCheck is the one health check that Consul gives every node. It always passes here.
	nodeCheck = "serfHealth"
)

// sessionEntry is a session as Consul shows it.
type sessionEntry struct {
	ID, Name  string
	LockDelay time.Duration
	Behavior  string
	details
	ServiceChecks            []struct{}
	CreateIndex, ModifyIndex uint64
}

// details is what a session shows as it was given, and has no effect. It is stored as JSON.
type details struct {
	// Node is empty in what is stored if it is the one node.
	Node       string `json:",omitempty"`
	TTL        string
	NodeChecks []string
}

func (s *server) describeSession(session locks.Session) sessionEntry {
	stored := session.Consul
	e := sessionEntry{
		ID: session.ID, Name: session.Identity, Behavior: behaviorRelease,
		LockDelay: time.Duration(stored.LockDelayMillis) * time.Millisecond, CreateIndex: stored.Created, ModifyIndex: stored.Created,
	}
	if stored.DeleteKeys {
		e.Behavior = behaviorDelete
	}
	_ = json.Unmarshal([]byte(stored.Details), &e.details) // the session works without them
	e.Node = cmp.Or(e.Node, s.node())
	return e
}

type sessionCreate struct {
	name   string
	ttl    time.Duration
	stored locks.ConsulSession
}

// lockDelay is a duration, or a number: of seconds below 1,000, and else of nanoseconds.
type lockDelay time.Duration

func (d *lockDelay) UnmarshalJSON(data []byte) error {
	var (
		text   string
		number float64
	)
	switch {
	case string(data) == "null":
	case json.Unmarshal(data, &text) == nil:
		parsed, err := time.ParseDuration(text)
		*d = lockDelay(parsed)
		return err
	case json.Unmarshal(data, &number) != nil || number >= 1<<63:
		return errors.New("LockDelay is not a duration such as 15s")
	case number < 1000:
		*d = lockDelay(time.Duration(max(number, 0)) * time.Second)
	default:
		*d = lockDelay(number)
	}
	return nil
}

func parseSessionCreate(c call) (request, error) {
	var body struct {
		Name, Node, Behavior, TTL string
		LockDelay                 lockDelay
		Checks, NodeChecks        []string
		ServiceChecks             []json.RawMessage
	}
	body.LockDelay = lockDelay(defaultLockDelay)
	if len(c.body) > 0 {
		if err := json.Unmarshal(c.body, &body); err != nil {
			return nil, refuse(http.StatusBadRequest, "the body is not a session: %.200s", err)
		}
	}
	ttl, err := time.ParseDuration(cmp.Or(body.TTL, "0"))
	checks := slices.Concat(body.Checks, body.NodeChecks)
	switch {
	case err != nil || ttl != 0 && (ttl < minTTL || ttl > maxTTL):
		return nil, refuse(http.StatusInternalServerError, "the TTL %.40q is not a duration from 1s to 24h", body.TTL)
	case body.Behavior != "" && body.Behavior != behaviorRelease && body.Behavior != behaviorDelete:
		return nil, refuse(http.StatusInternalServerError, "the Behavior %.40q is neither release nor delete", body.Behavior)
	case len(body.ServiceChecks) > 0 || slices.ContainsFunc(checks, func(check string) bool { return check != nodeCheck }):
		return nil, refuse(http.StatusInternalServerError, "health checks are not served: give the session a TTL, and renew it")
	}

	shown := details{Node: body.Node, TTL: body.TTL, NodeChecks: []string{}}
	if len(checks) > 0 || body.Checks == nil && body.NodeChecks == nil {
		shown.NodeChecks = []string{nodeCheck}
	}
	encoded, _ := json.Marshal(shown) // strings always encode
	return sessionCreate{name: body.Name, ttl: ttl, stored: locks.ConsulSession{
		DeleteKeys: body.Behavior == behaviorDelete, LockDelayMillis: max(time.Duration(body.LockDelay), 0).Milliseconds(), Details: string(encoded),
	}}, nil
}

func (sessionCreate) writes() bool { return true }

func (c sessionCreate) serve(ctx context.Context, s *server) (reply, error) {
	session, err := s.sessions.Create(ctx, c.name, c.ttl, c.stored)
	return jsonReply(struct{ ID string }{session.ID}), err
}

func (c call) sessionID() (string, error) {
	id := strings.ToLower(c.argument)
	switch {
	case id == "":
		return "", refuse(http.StatusBadRequest, "Missing session")
	case !format.IsSessionID(id):
		return "", refuse(http.StatusInternalServerError, "the session id %.80q is not a UUID", c.argument)
	}
	return id, nil
}

type sessionRenew string

func parseSessionRenew(c call) (request, error) {
	id, err := c.sessionID()
	return sessionRenew(id), err
}

func (sessionRenew) writes() bool { return true }

func (id sessionRenew) serve(ctx context.Context, s *server) (reply, error) {
	// Some clients watch no key, and learn only from a failed renewal that they must stop.
	// Once it is too late for that, a renewal may as well wait.
	var stakes []stake
	if session := s.Store.Snapshot().Object().Sessions.GetConsul(string(id)); session != nil && !session.IsEndless() {
		if at := (stake{Session: session}); time.Since(s.deadline(at)) < session.Duration()/4 {
			stakes = append(stakes, at)
		}
	}
	bounded, release := s.bound(ctx, stakes)
	defer release()
	session, err := s.sessions.Renew(bounded, string(id))
	switch {
	case errors.Is(err, locks.ErrSessionEnded):
		return reply{}, refuse(http.StatusNotFound, "Session id '%s' not found", id)
	case err != nil && errors.Is(context.Cause(bounded), errNoContact):
		return reply{}, errNoContact
	case err != nil:
		return reply{}, err
	}
	return jsonReply([]sessionEntry{s.describeSession(session)}), nil
}

type sessionDestroy string

func parseSessionDestroy(c call) (request, error) {
	id, err := c.sessionID()
	return sessionDestroy(id), err
}

func (sessionDestroy) writes() bool { return true }

func (id sessionDestroy) serve(ctx context.Context, s *server) (reply, error) {
	return jsonReply(true), s.sessions.Destroy(ctx, string(id))
}

// sessionsView is all sessions, or those that have the id or the node, if one is set.
type sessionsView struct{ id, node string }

func parseSessionList(c call) (request, error) { return parseRead(c, sessionsView{}) }

func parseSessionInfo(c call) (request, error) {
	id, err := c.sessionID()
	if err != nil {
		return nil, err
	}
	return parseRead(c, sessionsView{id: id})
}

func parseSessionsOfNode(c call) (request, error) {
	if c.argument == "" {
		return nil, refuse(http.StatusBadRequest, "Missing node name")
	}
	return parseRead(c, sessionsView{node: c.argument})
}

func (sessionsView) reads() state.Reads { return state.Reads{} }

func (sessionsView) index(o *state.Object) uint64 { return o.Sessions.Index }

func (v sessionsView) changed(before, after *state.Object) bool {
	if v.id != "" {
		return (before.Sessions.GetConsul(v.id) == nil) != (after.Sessions.GetConsul(v.id) == nil)
	}
	return before.Sessions.Index != after.Sessions.Index
}

func (v sessionsView) render(s *server, o *state.Object) reply {
	found := []sessionEntry{}
	for _, session := range o.Sessions.Open {
		if session.Consul == nil || v.id != "" && v.id != session.ID {
			continue
		}
		if e := s.describeSession(session); v.node == "" || v.node == e.Node {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b sessionEntry) int { return strings.Compare(a.ID, b.ID) })
	return jsonReply(found)
}
