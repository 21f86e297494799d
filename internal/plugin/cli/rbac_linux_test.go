package cli_test

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// account is a service account with what rbac printed. It notes the rights that it uses.
type account struct {
	shell
	link    *faults.Link
	config  *rest.Config
	granted sets.Set[string]

	mu   sync.Mutex
	used sets.Set[string]
}

func (s shell) account(flags ...string) *account {
	s.kubectl(s.start(append([]string{"rbac", "shop", "--service-account", "app"}, flags...)...).exits(0).stdout.String(), "apply", "-f", "-")
	config := rest.CopyConfig(cluster(s.t).Config)
	config.Impersonate.UserName = "system:serviceaccount:" + s.namespace + ":app"
	require.Eventually(s.t, func() bool {
		_, err := cluster(s.t).Kubectl(s.t.Context(), "", "-n", s.namespace, "--as", config.Impersonate.UserName, "get", "appstate", "shop")
		return err == nil
	}, testenv.Patience, testenv.Poll)

	a := &account{link: &faults.Link{}, granted: sets.New[string](), used: sets.New[string]()}
	role, err := cluster(s.t).Kube.RbacV1().Roles(s.namespace).Get(s.t.Context(), "appstate:shop:app", metav1.GetOptions{})
	require.NoError(s.t, err)
	for _, rule := range role.Rules {
		for _, verb := range rule.Verbs {
			a.granted.Insert(verb + " " + strings.Join(rule.Resources, ",") + "/" + strings.Join(rule.ResourceNames, ","))
		}
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{a, next} })
	a.shell, a.config = s.through(a.link, config), config
	return a
}

type recorder struct {
	*account
	next http.RoundTripper
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	// This is how the API server itself works out what to authorize.
	resolver := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := resolver.NewRequestInfo(req)
	if err != nil {
		return nil, err
	}
	if slices.Contains([]string{"appstateheartbeats", "appstatesegments", "appstateproposals"}, info.Resource) {
		info.Name = "" // no Role can name one
	}
	object := " " + info.Resource + "/" + info.Name
	r.note(info.Verb + object)
	response, err := r.next.RoundTrip(req)
	if err == nil && response.StatusCode == http.StatusCreated {
		r.note("create" + object) // a PUT that creates needs both verbs
	}
	return response, err
}

func (a *account) note(right string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used.Insert(right)
}

func (a *account) uses(right string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.used.Has(right)
}

func (a *account) forget(right string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used.Delete(right)
}

func (a *account) assertUsedExactlyWhatIsGranted() {
	a.mu.Lock()
	defer a.mu.Unlock()
	assert.Equal(a.t, sets.List(a.granted), sets.List(a.used))
}

// read runs every command that only reads, while "one" leads and key a is 1.
func (a *account) read() {
	waiter := a.start("wait", "shop", "--timeout", "0")
	for _, command := range []string{"get shop a", "list shop", "leader shop", "export shop", "export shop --as-configmap --skip-illegal-keys"} {
		a.start(strings.Fields(command)...).exits(0)
	}
	// A store lists only after its watch has expired.
	watcher := a.start("watch", "shop").prints("Created", 2)
	require.Eventually(a.t, func() bool {
		a.link.ExpireWatches()
		return a.uses("list appstates/shop")
	}, testenv.Patience, 10*testenv.Poll)
	watcher.signal(syscall.SIGINT).exits(0)
	a.start("leader", "shop", "--watch").prints("one", 1).signal(syscall.SIGINT).exits(0)

	generation := a.kubectl("", "get", "appstate", "shop", "-o", "jsonpath={.metadata.generation}")
	a.kubectl("", "patch", "appstate", "shop", "--subresource", "status", "--type", "merge", "-p", `{"status":{"conditions":[{"type":"Ready",
		"status":"True","reason":"Projected","message":"","lastTransitionTime":"2026-01-01T00:00:00Z","observedGeneration":`+generation+`}]}}`)
	waiter.exits(0)
}

// holdLock returns once a command holds lock a.
func (a *account) holdLock(flags ...string) *process {
	command := slices.Concat([]string{"lock", "shop", "a"}, flags, []string{"--", "sh", "-c", "echo started; exec sleep 600"})
	return a.start(command...).prints("started", 1)
}

// replicas opens a committer, and a store that proposes to it and cannot take over. propose writes through that one.
func (a *account) replicas() (proposer *store.Store, propose func()) {
	open := func(link *faults.Link) *store.Store {
		st, err := store.Open(a.t.Context(), link.Config(a.config), a.namespace, "shop")
		require.NoError(a.t, err)
		a.t.Cleanup(st.Close)
		return st
	}
	write := func(st *store.Store) {
		_, err := st.Increment(a.t.Context(), "passed", 1)
		assert.NoError(a.t, err)
	}
	committing, proposing := &faults.Link{}, &faults.Link{}
	committer, proposer := open(committing), open(proposing)
	committing.PassTwice(func() { write(proposer) })
	write(committer)
	proposing.Always(faults.Calls(http.MethodPatch, "appstates"), faults.LoseRequest)
	return proposer, func() {
		proposing.Once(faults.Calls(http.MethodPut, "appstates/"), func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			write(committer)
			return send()
		})
		_, err := proposer.Put(a.t.Context(), "a-telling-key", []byte("a telling value"))
		assert.NoError(a.t, err)
	}
}

var leadAsOne = []string{"lead", "shop", "--identity", "one", "--lease-duration", "1m", "--address", "a=b", "--", "sh", "-c", "echo started; exec sleep 600"}

func TestRBACGrantsAWriterWhatItsCommandsUseAndNoMore(t *testing.T) {
	admin := newShell(t)
	admin.pack("p/a")
	admin.shop.Close() // or it would adopt the segments before the app does
	// A copy has another UID, so its next writer must adopt the segments.
	saved := admin.kubectl("", "get", "appstate", "shop", "-o", "json")
	admin.kubectl("", "delete", "appstate", "shop")
	admin.kubectl(saved, "create", "-f", "-")
	app := admin.account()
	// Adoption runs in the background, so this writer stays until it has begun.
	adopter := app.holdLock()
	require.Eventually(t, func() bool { return app.uses("patch appstatesegments/") }, testenv.Patience, testenv.Poll)
	adopter.signal(syscall.SIGTERM).exits(143)
	app.start("set", "shop", "p/b=1").exits(0)
	assert.Contains(t, app.start("compact", "shop").exits(0).stderr.String(), "Did not look for stray segments")
	heal := app.link.Always(faults.Calls(http.MethodGet, "appstates"), faults.DateAhead(faults.AfterRetention))
	app.start("compact", "shop").exits(0)
	heal()
	app.forget("list appstatesegments/")
	require.NoError(t, os.WriteFile(filepath.Join(app.dir, "a.env"), []byte("c=1"), 0o600))
	for _, command := range []string{"set shop a=1 b=1 --create", "incr shop b", "delete shop b", "import shop --from-env-file a.env", "sync shop files --once"} {
		app.start(strings.Fields(command)...).exits(0)
	}
	app.forget("patch appstateheartbeats/")
	// A heartbeat is read by itself only once it has gone missing.
	holder := app.holdLock("--lease-duration", "5s")
	require.Eventually(t, func() bool { return app.uses("patch appstateheartbeats/") }, testenv.Patience, testenv.Poll)
	holder.signal(syscall.SIGKILL).exits(-1)
	admin.kubectl("", "delete", "appstateheartbeats", "--all")
	app.start("lock", "shop", "a", "--", "kubectl-appstate", "locks", "shop").exits(0)
	leader := app.start(leadAsOne...).prints("started", 1)
	// A leader gets its Lease only after a write has failed.
	app.link.Once(faults.Calls(http.MethodPut, "leases"), faults.LoseRequest)
	require.Eventually(t, func() bool { return app.uses("get leases/shop.appstate.dev") }, testenv.Patience, testenv.Poll)
	app.read()
	leader.signal(syscall.SIGTERM).exits(143)
	proposer, propose := app.replicas()
	require.Eventually(t, func() bool { propose(); return app.uses("update appstateproposals/") }, testenv.Patience, testenv.Poll)
	proposer.Close()
	app.assertUsedExactlyWhatIsGranted()

	assert.Contains(t, app.start("set", "other", "a=1", "--create").exits(1).stderr.String(), "forbidden")
}

func TestRBACGrantsAReaderWhatItsCommandsUseAndNoMore(t *testing.T) {
	admin := newShell(t)
	admin.pack("p/a")
	admin.start("set", "shop", "a=1").exits(0)
	admin.start(leadAsOne...).prints("started", 1)
	app := admin.account("--read-only")
	app.read()
	admin.start("lock", "shop", "job", "--", "sh", "-c", "echo started; exec sleep 600").prints("started", 1)
	assert.Empty(t, app.start("locks", "shop").exits(0).stderr.String())
	reader, err := store.Open(t.Context(), app.config, admin.namespace, "shop")
	require.NoError(t, err)
	defer reader.Close()
	for _, err := range session.Members(t.Context(), reader, "workers") {
		require.NoError(t, err)
		break
	}
	app.start("sync", "shop", "files", "--once", "--read-only").exits(0)
	app.assertUsedExactlyWhatIsGranted()

	assert.Contains(t, app.start("set", "shop", "a=2").exits(1).stderr.String(), "kubectl appstate rbac")
}

func TestAnotherAppLearnsNothingFromOurProposals(t *testing.T) {
	admin := newShell(t)
	_, propose := admin.account().replicas()
	propose()

	admin.kubectl(admin.start("rbac", "other", "--service-account", "other").exits(0).stdout.String(), "apply", "-f", "-")
	var list string
	require.Eventually(t, func() bool {
		var err error
		list, err = cluster(t).Kubectl(t.Context(), "", "get", "appstateproposals", "-o", "json", "-n", admin.namespace, "--as", "system:serviceaccount:"+admin.namespace+":other")
		return err == nil
	}, testenv.Patience, testenv.Poll)
	sealed, err := base64.StdEncoding.DecodeString(gjson.Get(list, "items.0.sealed").Str)
	require.NoError(t, err)
	require.NotEmpty(t, sealed)
	assert.NotContains(t, list+string(sealed), "telling")
}
