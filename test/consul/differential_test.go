package consul_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var (
	seed  = flag.Uint64("seed", 1, "picks the random requests")
	steps = flag.Int("steps", 400, "how many random requests to compare")
)

var (
	keys     = []string{"a", "a/", "a/b", "a/b/c", "a/d", "ab", "x y%"}
	prefixes = []string{"", "a", "a/", "a/b", "x", "none"}
	values   = []string{"", "1", "2", "\xff\x00<"}
	flags    = []uint64{0, 0, 0, 7, 1<<64 - 1}
)

// generator makes requests that often meet: on few keys, with indexes and sessions that are
// mostly current, and sometimes stale.
type generator struct {
	*rand.Rand
	*comparison
	// state is Consul's last listing of all keys.
	state string
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) field(key, name string) gjson.Result {
	return gjson.Get(g.state, fmt.Sprintf("#(Key==%q).%s", key, name))
}

func (g *generator) index(key string) string {
	current := g.field(key, "ModifyIndex").Uint()
	return fmt.Sprintf("<%d>", pick(g, current, current, current, 0, pick(g, slices.Sorted(maps.Keys(g.indexes))...)))
}

func (g *generator) session(key string) string {
	if holder := slices.Index(g.theirSessions, g.field(key, "Session").Str); holder >= 0 && g.IntN(2) == 0 {
		return fmt.Sprintf("<s%d>", holder)
	}
	return fmt.Sprintf("<s%d>", max(0, len(g.theirSessions)-1-g.IntN(3)))
}

func (g *generator) operation(verbs ...string) string {
	verb, key := pick(g, verbs...), pick(g, keys...)
	if strings.HasSuffix(verb, "-tree") {
		key = pick(g, prefixes...)
	}
	return fmt.Sprintf(`{"KV":{"Verb":%q,"Key":%q,"Value":%q,"Flags":%d,"Index":%s,"Session":%q}}`,
		verb, key, base64.StdEncoding.EncodeToString([]byte(pick(g, values...))), pick(g, flags...), g.index(key), g.session(key))
}

func (g *generator) transaction(verbs ...string) string {
	operations := make([]string, 1+g.IntN(3))
	for i := range operations {
		operations[i] = g.operation(verbs...)
		// This Consul corrupts its tables, and then crashes, if a delete-tree follows another write.
		verbs = slices.DeleteFunc(verbs, func(verb string) bool { return verb == "delete-tree" })
	}
	return "[" + strings.Join(operations, ",") + "]"
}

// A lock delay would make the answers depend on timing.
func (g *generator) newSession() string {
	return fmt.Sprintf(`{"Name":%q,"LockDelay":"0s","TTL":%q,"Behavior":%q}`, pick(g, "", "worker"), pick(g, "", "1h", "90m"), pick(g, "", "release", "delete"))
}

func (g *generator) request() (line, body string) {
	key := pick(g, keys...)
	keyPath, prefixPath := " /v1/kv/"+(&url.URL{Path: key}).EscapedPath(), " /v1/kv/"+pick(g, prefixes...)
	put := fmt.Sprint("PUT", keyPath, "?flags=", pick(g, flags...))
	reads := []string{"get", "get-tree", "check-index", "check-session", "check-not-exists"}
	switch n := g.IntN(100); {
	case n < 10:
		return put, pick(g, values...)
	case n < 18:
		return put + "&cas=" + g.index(key), pick(g, values...)
	case n < 33:
		return put + "&acquire=" + g.session(key), pick(g, values...)
	case n < 41:
		return put + "&release=" + g.session(key), pick(g, values...)
	case n < 47:
		return "DELETE" + keyPath + pick(g, "", "?cas="+g.index(key)), ""
	case n < 48:
		return "DELETE" + prefixPath + "?recurse", ""
	case n < 55:
		return "GET" + keyPath + pick(g, "", "?raw", "?consistent", "?wait=1ms&index="+g.index(key)), ""
	case n < 63:
		return "GET" + prefixPath + pick(g, "?recurse", "?keys", "?keys&separator=/", "?keys&separator=b/"), ""
	case n < 68:
		return "PUT /v1/txn", g.transaction(reads...)
	case n < 85:
		return "PUT /v1/txn", g.transaction(append(reads, "set", "set", "set", "cas", "cas", "lock", "lock", "unlock", "delete", "delete-cas", "delete-tree")...)
	case n < 90:
		return "PUT /v1/session/create", g.newSession()
	case n < 94:
		return "PUT /v1/session/destroy/" + g.session(key), ""
	}
	return pick(g, "PUT /v1/session/renew/"+g.session(key), "GET /v1/session/info/"+g.session(key), "GET /v1/session/list", "GET /v1/session/node/"+name), ""
}

func TestRandomRequestsGetConsulsAnswers(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0)), comparison: newComparison(t)}
	g.send("PUT /v1/session/create", g.newSession())
	outcomes := map[string]int{}
	for range *steps {
		line, body := g.request()
		answer := g.send(line, body)
		if !strings.HasPrefix(line, "GET") {
			g.state = g.send("GET /v1/kv/?recurse", "").Body
		}
		outcomes[fmt.Sprint(answer.Status)]++
		outcomes[strings.TrimSpace(answer.Body)]++
	}
	for _, outcome := range []string{"true", "false", "404", "409", "500"} {
		require.NotZero(t, outcomes[outcome], "no request ended in %s", outcome)
	}
}

// Each line is a request, and its body after a second space.
func TestOddRequestsGetConsulsAnswers(t *testing.T) {
	const unknown = "00000000-0000-0000-0000-000000000000"
	c := newComparison(t)
	for request := range strings.Lines(`GET /v1/kv/?keys
		GET /v1/kv/?recurse
		GET /v1/session/list
		GET /v1/catalog/datacenters
		PUT /v1/kv/a%20b+c%25/ value
		PUT /v1/kv/a%2Fb
		PUT /v1/kv/..a/b..?flags=18446744073709551615 value
		GET /v1/kv/?keys&recurse&seperator=/
		GET /v1/kv/a?recurse=false&raw&pretty
		GET /v1/kv/a/b?raw&dc=dc1&token=any&index=&filter=x
		GET /v1/kv
		GET /v1/kv/
		GET /v1/kv/a//b?raw
		GET /v1/kv/x/../a/./b
		GET /v1/kv/a?stale&consistent
		GET /v1/kv/a?max_stale=x
		GET /v1/kv/a?index=-1
		GET /v1/kv/a?wait=10
		GET /v1/kv/a?dc=other
		GET /v1/kv/a?ns=team
		POST /v1/kv/a
		PUT /v1/kv/
		PUT /v1/kv/a?flags=18446744073709551616
		PUT /v1/kv/a?cas=
		PUT /v1/kv/a?cas=1&acquire=x
		PUT /v1/kv/a?acquire=
		PUT /v1/kv/a?release=
		PUT /v1/kv/a?acquire=` + unknown + `
		PUT /v1/kv/a?release=x
		PUT /v1/kv/a ` + strings.Repeat("x", 512<<10+1) + `
		DELETE /v1/kv/
		DELETE /v1/kv/a?cas=x
		DELETE /v1/kv/a?cas=1&recurse
		GET /v1/txn
		PUT /v1/txn
		PUT /v1/txn {}
		PUT /v1/txn null
		PUT /v1/txn [{},{"KV":null}]
		PUT /v1/txn [{"KV":{"Verb":"set","Key":"a","Value":"!"}}]
		PUT /v1/txn [{"KV":{"Verb":"set","Key":"a","Idnex":1}}]
		PUT /v1/txn [{"KV":{"Verb":"set","Key":""}},{"KV":{"Verb":"get","Key":"none"}}]
		PUT /v1/txn [{"KV":{"Verb":"eat","Key":"a"}}]
		PUT /v1/txn [{"KV":{"Verb":"lock","Key":"a"}},{"KV":{"Verb":"unlock","Key":"a"}}]
		PUT /v1/txn [{"kv":{"verb":"set","key":"/a//../b"}},{"KV":{"Verb":"check-session","Key":"/a//../b"}}]
		PUT /v1/txn [` + strings.Repeat(`{},`, 128) + `{}]
		PUT /v1/session/create
		PUT /v1/session/create {"ttl":"1h","lockdelay":"90s","name":"é","behavior":"delete","Other":1}
		PUT /v1/session/create {"TTL":"0s","LockDelay":5,"Checks":[]}
		PUT /v1/session/create {"LockDelay":2000000000,"NodeChecks":["serfHealth"],"Node":"shop"}
		PUT /v1/session/create {"LockDelay":null,"NodeChecks":[]}
		PUT /v1/session/create []
		PUT /v1/session/create {"TTL":5}
		PUT /v1/session/create {"TTL":"500ms"}
		PUT /v1/session/create {"TTL":"25h"}
		PUT /v1/session/create {"LockDelay":"soon"}
		PUT /v1/session/create {"Behavior":"keep"}
		PUT /v1/session/create {"Checks":["web"]}
		GET /v1/session/create
		GET /v1/session/list
		GET /v1/session/node/other
		GET /v1/session/node/
		GET /v1/session/info/
		GET /v1/session/info/x
		GET /v1/session/info/` + unknown + `
		PUT /v1/session/renew/` + unknown + `
		PUT /v1/session/destroy/` + unknown + `
		PUT /v1/kv/lock?acquire=<s1>
		PUT /v1/session/destroy/<s1>
		PUT /v1/kv/lock?acquire=<s0>
		PUT /v1/kv/lock?acquire=<s1>
		PUT /v1/txn [{"KV":{"Verb":"get","Key":"none"}},{"KV":{"Verb":"lock","Key":"lock","Session":"<s0>"}}]
		PUT /v1/kv/lock plain
		GET /v1/kv/?recurse`) {
		parts := append(strings.SplitN(strings.TrimSpace(request), " ", 3), "")
		c.send(parts[0]+" "+parts[1], parts[2])
	}
}
