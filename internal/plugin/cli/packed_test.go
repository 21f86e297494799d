package cli_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

var segmentReads = faults.Calls(http.MethodGet, "appstatesegments")

// pack packs the keys under p/, and gives each of some keys a segment of its own.
func (s shell) pack(keys ...string) {
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"spec":{"packed":["p/"]}}`)
	_, err := s.shop.Refresh(s.t.Context())
	require.NoError(s.t, err)
	require.NoError(s.t, s.shop.Update(s.t.Context(), func(tx *store.Tx) error {
		for _, key := range keys {
			require.NoError(s.t, tx.Put(key, bytes.Repeat([]byte(key), 500_000/len(key))))
		}
		return nil
	}))
	require.NoError(s.t, s.shop.Compact(s.t.Context()))
}

// later returns a shell for which the retention of today's retired segments is over.
func (s shell) later() shell {
	link := &faults.Link{}
	link.Always(faults.Calls("", ""), faults.DateAhead(faults.AfterRetention))
	return s.through(link, cluster(s.t).Config)
}

func (s shell) segments() []string {
	return strings.Fields(s.kubectl("", "get", "appstatesegments", "-o", "jsonpath={.items[*].metadata.name}"))
}

func (s shell) decoded(name string) *state.Object {
	st, err := store.Open(s.t.Context(), cluster(s.t).Config, s.namespace, name)
	require.NoError(s.t, err)
	defer st.Close()
	return engine.Of(st).Snapshot().Object()
}

func TestOneShotCommandsFetchOnlyTheSegmentsThatTheyTouch(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	s.pack("p/a", "p/b", "p/c")
	require.Len(t, s.segments(), 3)
	linked := s.through(link, cluster(t).Config)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "file"), nil, 0o600))
	for _, c := range []struct {
		command string
		reads   int
	}{
		{"get shop p/b", 1}, {"list shop p/c", 1}, {"set shop p/a1=1", 1}, {"incr shop p/a1", 1}, {"delete shop p/a1", 1},
		{"import shop --from-file p/b1=file", 1}, {"set shop plain=1", 0}, {"sync shop dir --prefix q --once", 0}, {"list shop", 3},
	} {
		before := link.Count(segmentReads)
		linked.start(strings.Fields(c.command)...).exits(0)
		assert.Equal(t, c.reads, link.Count(segmentReads)-before, c.command)
	}
}

func TestExportCompletesWhileItsSegmentsAreMergedAway(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	s.pack("p/a")
	later := s.later()
	for round := range 2 {
		link.Once(segmentReads, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			_, err := s.shop.Put(t.Context(), "p/round", fmt.Append(nil, round))
			assert.NoError(t, err)
			assert.NoError(t, s.shop.Compact(t.Context()))
			later.start("compact", "shop").exits(0)
			return send()
		})
	}
	export := s.through(link, cluster(t).Config).start("export", "shop").exits(0).stdout.String()
	assert.Zero(t, link.Pending())
	assert.True(t, strings.Contains(export, `"p/round": "1"`) && strings.Contains(export, `"p/a": "p/ap/a`))
}

func TestLostSegmentIsAnErrorAndNeverAnAbsentKeyUntilItIsGivenUp(t *testing.T) {
	for title, replacement := range map[string]string{"missing": "", "altered": "YWx0ZXJlZA=="} {
		t.Run(title, func(t *testing.T) {
			s := newShell(t)
			s.pack("p/a", "p/b", "p/c")
			sync := []string{"sync", "shop", "files", "--once"}
			s.start(sync...).exits(0)
			lost := s.segments()[1]
			s.kubectl("", "delete", "appstatesegment", lost)
			if replacement != "" {
				s.kubectl(fmt.Sprintf(`{"apiVersion":"appstate.dev/v1alpha1","kind":"AppStateSegment","metadata":{"name":%q},"data":%q}`, lost, replacement), "create", "-f", "-")
			}
			for _, command := range []string{"get shop p/b", "list shop", "set shop p/b=1 --if-absent", "export shop", "export shop --as-configmap", "compact shop", strings.Join(sync, " ")} {
				p := s.start(strings.Fields(command)...).exits(1)
				assert.Regexp(t, title+`.*compact --drop-missing`, p.stderr.String(), command)
				assert.Empty(t, p.stdout.String(), command)
			}
			assert.FileExists(t, filepath.Join(s.dir, "files", "p", "b"))
			s.start("get", "shop", "p/c").exits(0)

			assert.Contains(t, s.start("compact", "shop", "--drop-missing").exits(0).stderr.String(), `the keys from "p/b" to just before "p/c"`)
			assert.Equal(t, "p/a\np/c\n", s.start("list", "shop", "-o", "name").exits(0).stdout.String())
		})
	}
}

func TestOneShotWritesLeaveTheAppStateSmallAndItsSegmentsFew(t *testing.T) {
	s := newShell(t)
	s.pack()
	s.shop.Close() // Only the commands may tidy up.
	random, want := rand.NewChaCha8([32]byte{}), map[string]string{}
	for i := range 30 {
		value := make([]byte, 4000)
		_, _ = random.Read(value)
		key := fmt.Sprint("p/", i%20)
		want[key] = fmt.Sprintf("%x", value)
		s.start("set", "shop", key+"="+want[key]).exits(0)
	}
	assert.Less(t, len(s.kubectl("", "get", "appstate", "shop", "-o", "json")), 40_000)
	s.later().start("set", "shop", "p/0="+want["p/0"]).exits(0)
	assert.LessOrEqual(t, len(s.segments()), 10)
	got := map[string]string{}
	for r := range s.decoded("shop").Keys.List("") {
		got[r.Key] = r.Value
	}
	assert.True(t, assert.ObjectsAreEqual(want, got))
}

func TestExpiryFlagsAndCountersSurviveABackupButNothingOfASessionDoes(t *testing.T) {
	s := newShell(t)
	s.pack()
	kept := format.Attributes{Expires: time.Now().Add(time.Hour).UnixMilli(), Flags: 1<<63 + 1}
	require.NoError(t, engine.Of(s.shop).Apply(t.Context(), engine.Ordinary, func(draft *state.Draft) error {
		held := kept
		draft.KeepIndexes()
		draft.RaiseTokens(0)
		held.Holder = "session"
		for _, prefix := range []string{"", "p/"} {
			draft.Set(prefix+"kept", "1", held)
			draft.Set(prefix+"ephemeral", "1", format.Attributes{Ephemeral: "session"})
		}
		return nil
	}))
	saved := s.decoded("shop")
	s.backUpAndDelete("shop")
	path := filepath.Join(s.dir, "backup.json")

	s.start("set", "existing", "kept=1", "--create").exits(0)
	for _, name := range []string{"shop", "existing"} {
		s.start("import", name, "--from-export", path, "--overwrite").exits(0)
		restored := s.decoded(name)
		got := map[string]format.Attributes{}
		for r := range restored.Keys.List("") {
			got[r.Key] = format.Attributes{Expires: r.Expires, Flags: r.Flags, Holder: r.Holder}
			if _, modified := restored.IndexesOf(r); name == "shop" {
				assert.Greater(t, modified, saved.Index())
			}
		}
		assert.Equal(t, map[string]format.Attributes{"kept": kept, "p/kept": kept}, got, name)
		assert.Greater(t, restored.Tokens, saved.Tokens, name)
	}

	// A key whose time has passed meanwhile is gone.
	backup, err := os.ReadFile(path)
	require.NoError(t, err)
	year := fmt.Sprintf(`"expires":"%d-`, time.UnixMilli(kept.Expires).UTC().Year())
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(backup, []byte(year), []byte(`"expires":"2000-`)), 0o600))
	s.start("import", "late", "--from-export", path).exits(0)
	s.start("get", "late", "p/kept").exits(3)
	s.start("get", "late", "kept").exits(3)
}

func TestImportAboveOneTransactionsLimitIsFinishedByRunningItAgain(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	s.pack()
	value := bytes.Repeat([]byte("x"), 9<<20)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "large"), value, 0o600))
	command, uploads := []string{"import", "shop", "--from-file", "p/a=large", "--from-file", "p/b=large", "--timeout", "2m"}, faults.Calls(http.MethodPost, "appstatesegments")
	link.Once(uploads, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) { return send() })
	link.Once(uploads, faults.Answer(http.StatusUnprocessableEntity, 0))
	assert.Contains(t, s.through(link, cluster(t).Config).start(command...).exits(1).stderr.String(), "1 of 2 transactions were committed")
	assert.Contains(t, s.start(command...).exits(0).stderr.String(), "Imported 1 key (1 already there)")
	assert.Equal(t, 2*(len("p/a")+len(value)), s.decoded("shop").Keys.Packed.Totals.Bytes)
}

func TestRestoreThatFailsLeavesNoSegmentsAndOneThatMayHaveWorkedKeepsThem(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	s.pack("p/a", "p/b")
	s.backUpAndDelete("shop")
	s.kubectl("", "delete", "appstatesegments", "--all")
	restore, linked := []string{"import", "shop", "--from-export", "backup.json"}, s.through(link, cluster(t).Config)
	creation := func(r *http.Request) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/appstates") && !r.URL.Query().Has("dryRun")
	}
	link.Once(creation, faults.Answer(http.StatusForbidden, 0))
	linked.start(restore...).exits(1)
	assert.Empty(t, s.segments())

	link.Once(creation, faults.LoseReply(func() {}))
	linked.start(restore...).exits(6)
	linked.start(restore...).exits(0)
	assert.Len(t, s.segments(), 2)
	assert.Equal(t, "p/a\np/b\n", s.start("list", "shop", "-o", "name").exits(0).stdout.String())
}
