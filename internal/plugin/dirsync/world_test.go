//go:build linux

package dirsync

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const name = "shop"

// contents maps keys or paths to what they hold.
type contents = map[string]string

// world is one AppState, and a store that no fault reaches.
type world struct {
	t         *testing.T
	namespace string
	objects   typed.AppStateInterface
	store     *store.Store
}

func newWorld(t *testing.T, data contents) *world {
	return newWorldWithSpec(t, v1alpha1.AppStateSpec{}, data)
}

func newWorldWithSpec(t *testing.T, spec v1alpha1.AppStateSpec, data contents) *world {
	t.Parallel()
	w := &world{t: t, namespace: cluster(t).Namespace(t)}
	w.objects = typed.NewForConfigOrDie(cluster(t).Config).AppStates(w.namespace)
	w.create(spec, data)
	var err error
	w.store, err = store.Open(t.Context(), cluster(t).Config, w.namespace, name)
	require.NoError(t, err)
	t.Cleanup(w.store.Close)
	return w
}

func (w *world) create(spec v1alpha1.AppStateSpec, data contents) {
	_, err := w.objects.Create(w.t.Context(), &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec, Data: data}, metav1.CreateOptions{})
	require.NoError(w.t, err)
}

// set writes keys and deletes others in one commit.
func (w *world) set(values contents, deleted ...string) {
	w.t.Helper()
	require.NoError(w.t, w.store.Update(w.t.Context(), func(tx *store.Tx) error {
		for key, value := range values {
			if err := tx.Put(key, []byte(value)); err != nil {
				return err
			}
		}
		for _, key := range deleted {
			if err := tx.Delete(key); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (w *world) keys(t require.TestingT, prefix string) contents {
	entries, err := w.store.List(w.t.Context(), prefix)
	require.NoError(t, err)
	found := contents{}
	for _, entry := range entries {
		found[entry.Key] = string(entry.Value)
	}
	return found
}

func (w *world) eventually(check func(*assert.CollectT)) {
	w.t.Helper()
	require.EventuallyWithT(w.t, check, testenv.Patience, 2*testenv.Poll)
}

func (w *world) awaitKeys(want contents) {
	w.t.Helper()
	w.eventually(func(t *assert.CollectT) { assert.Equal(t, want, w.keys(t, "")) })
}

// awaitLosers waits until the AppState's conflict copies hold just these contents.
func (w *world) awaitLosers(want ...string) {
	w.t.Helper()
	w.eventually(func(t *assert.CollectT) { assert.ElementsMatch(t, want, values(w.keys(t, conflictPrefix))) })
}

func values(c contents) (all []string) {
	for _, value := range c {
		all = append(all, value)
	}
	return all
}

// history records every change of a key from now on. The result includes all that
// were committed before it is called.
func (w *world) history() func() []string {
	var (
		mu      sync.Mutex
		events  []string
		latest  *store.Snapshot
		started = make(chan struct{})
	)
	go func() {
		for changes, err := range w.store.Watch(w.t.Context(), "") {
			if err != nil {
				return
			}
			mu.Lock()
			if latest == nil {
				changes.Events = nil
				close(started)
			}
			for _, e := range changes.Events {
				events = append(events, string(e.Type)+" "+e.Key+"="+string(e.New.Value))
			}
			latest = changes.Snapshot
			mu.Unlock()
		}
	}()
	<-started
	return func() (seen []string) {
		w.eventually(func(t *assert.CollectT) {
			want, err := w.store.List(w.t.Context(), "")
			mu.Lock()
			defer mu.Unlock()
			assert.NoError(t, err)
			assert.Equal(t, want, latest.List(""))
			seen = events
		})
		return seen
	}
}

// pod is a directory, and the means to sync it.
type pod struct {
	*world
	dir     string
	link    *faults.Link
	log     *transcript
	options Options
	// stop ends the sync as SIGTERM would.
	stop func() error
}

func opener(config *rest.Config, namespace string) func(context.Context) (*store.Store, store.Client, error) {
	return func(ctx context.Context) (*store.Store, store.Client, error) {
		st, err := store.Open(ctx, config, namespace, name)
		if err != nil {
			return nil, nil, err
		}
		return st, st, nil
	}
}

func (w *world) pod() *pod {
	p := &pod{world: w, dir: w.t.TempDir(), link: &faults.Link{}, log: &transcript{}}
	p.options = Options{Namespace: w.namespace, Name: name, Dir: p.dir, Open: opener(p.link.Config(cluster(w.t).Config), w.namespace),
		Log: slog.New(slog.NewTextHandler(p.log, nil)), timing: defaultTiming}
	// With rescans out of reach, a missed event fails a test.
	p.options.timing.rescan, p.options.timing.flush = time.Hour, testenv.Patience
	p.options.timing.create, p.options.timing.remove = 50*time.Millisecond, 50*time.Millisecond
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("the log of %s:\n%s", p.dir, p.log)
		}
	})
	return p
}

// start returns once the sync is ready.
func (p *pod) start() *pod {
	p.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, result, options := make(chan struct{}), make(chan error, 1), p.options
	options.Ready = func() { close(ready) }
	go func() { result <- Run(ctx, options) }()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	p.stop = stop
	p.t.Cleanup(func() { _ = stop() })
	select {
	case <-ready:
	case <-time.After(testenv.Patience):
		p.t.Fatalf("the sync never became ready: %v", stop())
	}
	return p
}

func (p *pod) once() error {
	options := p.options
	options.Once = true
	ctx, cancel := context.WithTimeout(p.t.Context(), testenv.Patience)
	defer cancel()
	return Run(ctx, options)
}

// clone returns a pod whose directory is as this one's would be after a crash now.
func (p *pod) clone() *pod {
	twin := p.pod()
	assert.NoError(p.t, os.CopyFS(twin.dir, os.DirFS(p.dir)))
	return twin
}

func (p *pod) path(file string) string { return filepath.Join(p.dir, file) }

func (p *pod) write(file, content string) {
	assert.NoError(p.t, os.MkdirAll(filepath.Dir(p.path(file)), 0o777))
	assert.NoError(p.t, os.WriteFile(p.path(file), []byte(content), 0o666))
}

func (p *pod) remove(file string) { require.NoError(p.t, os.RemoveAll(p.path(file))) }

func (p *pod) rename(from, to string) { assert.NoError(p.t, os.Rename(p.path(from), p.path(to))) }

// open returns a file that is open for writing until it is closed or the test ends.
func (p *pod) open(file string, flag int) *os.File {
	f, err := os.OpenFile(p.path(file), os.O_WRONLY|flag, 0o666)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _ = f.Close() })
	return f
}

func writeTo(t *testing.T, f *os.File, text string) {
	_, err := f.WriteString(text)
	require.NoError(t, err)
}

// regularFiles leaves out the sync's own.
func regularFiles(dir string) contents {
	found := contents{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == volume.MetaDir {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(filepath.Join(dir, path))
			found[path] = string(content)
		}
		return nil
	})
	return found
}

func (p *pod) files() contents { return regularFiles(p.dir) }

// kept returns the losers on disk.
func (p *pod) kept() []string { return values(regularFiles(p.path(".appstate/conflicts"))) }

func (p *pod) awaitFiles(want contents) {
	p.t.Helper()
	p.eventually(func(t *assert.CollectT) { assert.Equal(t, want, p.files()) })
}

// awaitBoth waits until the files and the keys are just these.
func (p *pod) awaitBoth(want contents) {
	p.t.Helper()
	p.awaitKeys(want)
	p.awaitFiles(want)
}

func (p *pod) awaitLog(pattern string) {
	p.t.Helper()
	p.eventually(func(t *assert.CollectT) { assert.Regexp(t, pattern, p.log.String()) })
}

// transcript is a log, which can also stop the sync at a line to do something.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	cue   string
	onCue func()
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onCue != nil && strings.Contains(string(line), l.cue) {
		l.onCue()
		l.onCue = nil
	}
	return l.text.Write(line)
}

func (l *transcript) at(cue string, do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cue, l.onCue = cue, do
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
