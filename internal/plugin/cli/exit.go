package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/plugin/history"
	"github.com/appstate-dev/appstate/internal/plugin/importer"
	"github.com/appstate-dev/appstate/internal/plugin/input"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/plugin/supervise"
)

// The exit codes, which scripts rely on.
const (
	exitError           = 1
	exitUsage           = 2
	exitNotFound        = 3
	exitConditionFailed = 4
	exitNotLeader       = 5
	exitOutcomeUnknown  = 6
)

// failure is an error that has its own exit code, and says itself what to do next.
// With a nil err it is only a code, and nothing is printed.
type failure struct {
	code int
	err  error
}

func (f *failure) Error() string { return fmt.Sprint(f.err) }
func (f *failure) Unwrap() error { return f.err }

func failf(code int, format string, args ...any) error {
	return &failure{code: code, err: fmt.Errorf(format, args...)}
}

// usagef reports a command line that cannot be right, whatever the cluster holds.
func usagef(format string, args ...any) error { return failf(exitUsage, format, args...) }

// causes is in order of precedence.
var causes = []struct {
	err    error
	code   int
	advice string
}{
	{store.ErrOutcomeUnknown, exitOutcomeUnknown, "The write may have been committed, or may be yet. Read the state before you repeat it."},
	{store.ErrNotLeader, exitNotLeader, "Nothing was written. The term or lock in " + fenceVariable + " is over, so stop the work under it."},
	{store.ErrVersionMismatch, exitConditionFailed, "Nothing was written. Read the key again with `kubectl appstate get NAME KEY -o json`."},
	{store.ErrExists, exitConditionFailed, "Nothing was written. Leave out --if-absent to replace the value."},
	{election.ErrTaken, exitConditionFailed, "The program was not run. Leave out --try to wait."},
	{session.ErrTaken, exitConditionFailed, "The program was not run. `kubectl appstate locks NAME` shows the holder."},
	{store.ErrNotFound, exitNotFound, "`kubectl appstate list NAME` shows the keys."},
	{store.ErrNoAppState, exitNotFound, "Check the name and -n, or create it with a manifest or `kubectl appstate set --create`."},
	{election.ErrNoLeader, exitNotFound, "`kubectl appstate leader NAME --watch` waits for a leader."},
	{locks.ErrSessionsFull, exitError, "`kubectl appstate locks NAME` shows who holds and who waits. Dead sessions are ended within two leases."},
	{store.ErrTooLarge, exitError, "Nothing was written. Delete keys, or keep large values elsewhere."},
	{context.DeadlineExceeded, exitError, "Check the connection to the API server, or raise --timeout."},
}

// ownCode returns the exit code of an error whose own text says what to do next.
func ownCode(err error) (code int, ok bool) {
	if unstarted, ok := errors.AsType[*supervise.StartError](err); ok {
		return unstarted.Code, true
	}
	switch f, isFailure := errors.AsType[*failure](err); {
	case isFailure:
		return f.code, true
	case errors.Is(err, input.ErrReadTwice), errors.Is(err, importer.ErrUnnamedStdin):
		return exitUsage, true
	case errors.As(err, new(history.NotRecordedError)):
		return exitNotFound, true
	case errors.As(err, new(importer.ConflictError)), errors.As(err, new(history.ChangedError)):
		return exitConditionFailed, true
	case errors.As(err, new(importer.UnknownOutcomeError)):
		return exitOutcomeUnknown, true
	case errors.As(err, new(importer.IncompleteError)), errors.As(err, new(objects.TimeoutError)):
		return exitError, true
	}
	return 0, false
}

func diagnose(cmd *cobra.Command, err error) (code int, advice string) {
	if code, ok := ownCode(err); ok {
		if code == exitUsage {
			advice = fmt.Sprintf("See `%s --help`.", cmd.CommandPath())
		}
		return code, advice
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.code, cause.advice
		}
	}
	switch _, network := errors.AsType[*url.Error](err); {
	case apierrors.IsNotFound(err):
		return exitNotFound, "Check the name and -n."
	case apierrors.IsUnauthorized(err):
		return exitError, "Log in to the cluster again, or check --context."
	case network && !errors.Is(err, context.Canceled):
		return exitError, "Check that the cluster is up, and that the kubeconfig's context is the one you mean."
	}
	return exitError, ""
}

// report prints a command's error, and returns the exit code.
func (a *app) report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if f, ok := errors.AsType[*failure](err); ok && f.err == nil {
		return f.code
	}
	code, advice := diagnose(cmd, err)
	for line := range strings.SplitSeq(strings.TrimSpace("error: "+err.Error()+"\n"+advice), "\n") {
		a.notef("%s", line)
	}
	return code
}
