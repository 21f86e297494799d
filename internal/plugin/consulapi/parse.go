package consulapi

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// datacenter is Consul's default, and the only one here.
const datacenter = "dc1"

// A request is one call of the API, parsed.
type request interface {
	// writes reports whether it needs the right to write.
	writes() bool
	serve(ctx context.Context, s *server) (reply, error)
}

// call is an HTTP request whose endpoint is known.
type call struct {
	method string
	// argument is the rest of the path, unescaped: a key, a session's id or a node.
	argument string
	query    url.Values
	body     []byte
}

// endpoint takes an argument if its path ends in a slash.
type endpoint struct {
	path    string
	methods []string
	parse   func(call) (request, error)
}

var (
	getOnly, putOnly = []string{http.MethodGet}, []string{http.MethodPut}

	endpoints = []endpoint{
		{"/v1/kv/", []string{http.MethodGet, http.MethodPut, http.MethodDelete}, parseKey},
		{"/v1/txn", putOnly, parseTransaction},
		{"/v1/session/create", putOnly, parseSessionCreate},
		{"/v1/session/renew/", putOnly, parseSessionRenew},
		{"/v1/session/destroy/", putOnly, parseSessionDestroy},
		{"/v1/session/info/", getOnly, parseSessionInfo},
		{"/v1/session/node/", getOnly, parseSessionsOfNode},
		{"/v1/session/list", getOnly, parseSessionList},
		{"/v1/agent/self", getOnly, describe(agentSelf)},
		{"/v1/status/leader", getOnly, describe(statusLeader)},
		{"/v1/status/peers", getOnly, describe(statusPeers)},
		{"/v1/catalog/datacenters", getOnly, describe(datacenters)},
		{"/v1/catalog/services", getOnly, describe(services)},
	}
)

// parse makes no request and reads no state. Its errors are refusals.
func parse(method string, target *url.URL, body []byte) (request, error) {
	query, err := url.ParseQuery(target.RawQuery)
	if err != nil {
		// Dropping what cannot be read could turn a conditional write into a plain one.
		return nil, refuse(http.StatusBadRequest, "the query is malformed: %v", err)
	}
	if clean := cleanPath(target.Path); clean != target.Path {
		if method != http.MethodGet {
			// Clients follow a redirect with a GET, or with a write to a key that was not meant.
			return nil, refuse(http.StatusBadRequest, `the path %.520q would be read as %.520q: only /v1/txn takes keys with "//", "." or ".." in them`,
				target.Path, clean)
		}
		return nil, refuse(http.StatusMovedPermanently, "").with("Location", (&url.URL{Path: clean, RawQuery: target.RawQuery}).String())
	}
	for _, e := range endpoints {
		argument, ok := strings.CutPrefix(target.Path, e.path)
		if !ok || argument != "" && !strings.HasSuffix(e.path, "/") {
			continue
		}
		if !slices.Contains(e.methods, method) {
			return nil, refuse(http.StatusMethodNotAllowed, "method %.20s not allowed", method).with("Allow", strings.Join(e.methods, ","))
		}
		if err := checkScope(query); err != nil {
			return nil, err
		}
		return e.parse(call{method: method, argument: argument, query: query, body: body})
	}
	// Clients take a 404 for an empty result.
	return nil, refuse(http.StatusNotImplemented,
		"%.200q is not served: AppState has Consul's /v1/kv, /v1/txn and /v1/session, and no services, health checks or ACLs", target.Path)
}

// cleanPath is the path that Consul redirects to.
func cleanPath(p string) string {
	clean := path.Clean("/" + p)
	if clean != "/" && strings.HasSuffix(p, "/") || clean == "/v1/kv" {
		clean += "/"
	}
	return clean
}

// checkScope refuses a request that is meant for keys which are kept elsewhere.
func checkScope(query url.Values) error {
	if dc := query.Get("dc"); dc != "" && dc != datacenter {
		return refuse(http.StatusInternalServerError, "No path to datacenter %.80q: the only one is %s", dc, datacenter)
	}
	for _, name := range []string{"ns", "partition"} {
		if value := query.Get(name); value != "" && value != "default" {
			return refuse(http.StatusBadRequest, "the parameter %s is not served: use an AppState for each", name)
		}
	}
	return nil
}

// number returns a parameter of a write, or 0 if it is absent.
func (c call) number(name string) (uint64, error) {
	if !c.query.Has(name) {
		return 0, nil
	}
	n, err := strconv.ParseUint(c.query.Get(name), 10, 64)
	if err != nil {
		return 0, refuse(http.StatusInternalServerError, "%s=%.40q is not an unsigned 64-bit integer", name, c.query.Get(name))
	}
	return n, nil
}

// oneOf returns which of some parameters is there, if any, and refuses two.
func (c call) oneOf(names ...string) (found string, err error) {
	for _, name := range names {
		if !c.query.Has(name) {
			continue
		}
		if found != "" {
			return "", refuse(http.StatusBadRequest, "the parameters %s and %s do not go together", found, name)
		}
		found = name
	}
	return found, nil
}
