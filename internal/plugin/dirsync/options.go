package dirsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Options configure [Run].
type Options struct {
	// Namespace and Name are those of the AppState that Open opens.
	Namespace, Name string
	// Open returns the store, which Run closes, and the handle to write through.
	Open func(context.Context) (*store.Store, store.Client, error)

	Dir string
	// Prefix is taken off each key to give its path. A final "/" is implied.
	Prefix string
	Filter
	// Validate, unless empty, is a shell command that must accept a file before it is published.
	Validate string
	// ReadOnly never writes to the AppState, and undoes local changes to its files.
	ReadOnly bool
	// Once makes Run return as soon as both sides are equal.
	Once bool
	// NotifyURL, unless empty, gets a POST after files have followed the AppState.
	NotifyURL string
	// NotifyProcess, unless empty, is the name of a process that gets NotifySignal instead.
	NotifyProcess string
	NotifySignal  os.Signal
	// Ready, unless nil, is called once, when the directory is fit for the app.
	Ready func()
	Log   *slog.Logger
	// Metrics and Events, unless nil, show conflicts and refusals.
	Metrics prometheus.Registerer
	Events  corev1client.EventInterface

	// timing is the default one if zero.
	timing timing
}

// Check says what is wrong with the options that a user gives.
func (o Options) Check() error {
	if err := o.checkPatterns(); err != nil {
		return err
	}
	if o.Validate != "" {
		if _, err := exec.LookPath(commandLine(o.Validate, "")[0]); err != nil {
			return fmt.Errorf("--validate cannot be run: %w", err)
		}
	}
	switch {
	case o.Dir == "":
		return errors.New("the directory's name is empty")
	case !utf8.ValidString(o.Prefix) || strings.ContainsFunc(o.Prefix, unicode.IsControl):
		return errors.New("the prefix is not UTF-8, or has a control character")
	case len(o.prefix()) >= v1alpha1.MaxKeyBytes:
		return fmt.Errorf("the prefix leaves no room for a name in a key of %d bytes", v1alpha1.MaxKeyBytes)
	case strings.HasPrefix(o.prefix(), v1alpha1.ReservedPrefix) && !o.ReadOnly:
		return fmt.Errorf("keys under %s can be synced only with --read-only", v1alpha1.ReservedPrefix)
	case o.Validate != "" && o.ReadOnly:
		return errors.New("--read-only publishes nothing, so it takes no --validate")
	case o.NotifyProcess != "" && o.NotifyURL != "":
		return errors.New("--notify-url and --notify-process exclude each other")
	case strings.Contains(o.NotifyProcess, "/"):
		return errors.New("the process to notify goes by its name, without a directory")
	case o.NotifyURL == "":
		return nil
	}
	if u, err := url.Parse(o.NotifyURL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("the URL to notify must start with http:// or https://, and name a host")
	}
	return nil
}

// Scope is the option with which Open need load no keys but those that the sync uses.
func (o Options) Scope() store.Option { return store.Only(o.prefix(), conflictPrefix) }

func (o Options) prefix() string {
	if o.Prefix == "" {
		return ""
	}
	return strings.TrimSuffix(o.Prefix, "/") + "/"
}

// timing has the delays that tests may replace. docs/design/sync.md gives the reasons.
type timing struct {
	// How long a local change must be quiet before it counts: of a synced file, a new
	// one, a new one with a temporary-looking name, and a deletion.
	edit, create, temporary, remove time.Duration
	// poll is how often a file that is being written is checked.
	poll time.Duration
	// writerTimeout is how long startup or shutdown waits for a file that is being written.
	writerTimeout time.Duration
	// How long a displaced file is held for late writes, if the kernel says that it is
	// closed, and if it cannot say.
	hold, holdUnknown time.Duration
	// retry is the first pause after a failure. It grows up to rescan.
	retry, rescan time.Duration
	// commit bounds a write, validate a run of the user's command, and flush the last passes.
	commit, validate, flush time.Duration
	// maxInFlight is how long after it timed out a write may still be committed.
	maxInFlight time.Duration
}

var defaultTiming = timing{
	edit: 20 * time.Millisecond, create: 500 * time.Millisecond, temporary: 5 * time.Second, remove: time.Second,
	poll: 500 * time.Millisecond, writerTimeout: 3 * time.Second,
	hold: time.Second, holdUnknown: time.Minute,
	retry: 250 * time.Millisecond, rescan: 30 * time.Second,
	commit: 15 * time.Second, validate: 10 * time.Second, flush: 20 * time.Second,
	maxInFlight: 2 * time.Minute,
}

// backoff is the pause after some failures in a row.
func (t timing) backoff(failures int) time.Duration {
	return waiting.Exponential(t.retry, t.rescan, failures)
}
