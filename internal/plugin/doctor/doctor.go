// Package doctor looks for what goes wrong in practice with an installation and its
// AppStates, and says what to do about it. It changes nothing in the cluster.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
)

// Level says how much a finding matters.
type Level string

const (
	// Problem is something that does not work now, or that will lose state.
	Problem Level = "problem"
	// Warning is something that may become a problem.
	Warning Level = "warning"
	// Unchecked is a check that the user was not allowed to make.
	Unchecked Level = "unchecked"
)

// Finding is one thing that is wrong. One about the installation has no namespace and no name.
type Finding struct {
	Level     Level  `json:"level"`
	Check     string `json:"check"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Message   string `json:"message"`
	Remedy    string `json:"remedy"`
}

// Options say what to examine.
type Options struct {
	// Namespace is empty for all, and Name for all in the namespace.
	Namespace, Name string
	// ServiceAccount, if set, must have the Rules of each AppState, in that one's namespace.
	ServiceAccount string
	Rules          func(appState string) []rbacv1.PolicyRule
}

// Report is the result of an examination.
type Report struct {
	Findings []Finding
	// AppStates is how many were examined.
	AppStates int
}

// pageSize keeps a page of the largest AppStates under 50 MiB.
const pageSize = 32

type examination struct {
	Options
	Report
	config *rest.Config
	kube   *clients
	clock  serverClock
	// denied has the checks that were refused, so that each is reported once for a namespace.
	denied map[[2]string]bool
	// served counts the AppStates that use the controller, and ready those that say Ready.
	served, ready int
}

// Examine runs all checks. With an error, the report has what was found until then.
func Examine(ctx context.Context, config *rest.Config, options Options) (_ Report, err error) {
	e := &examination{Options: options, Report: Report{Findings: []Finding{}}, config: rest.CopyConfig(config), denied: map[[2]string]bool{}}
	e.config.Wrap(e.clock.wrap)
	if e.kube, err = newClients(e.config); err != nil {
		return e.Report, err
	}
	cluster := &subject{examination: e}
	err = cluster.run(ctx, check{"crds", (*subject).checkCRDs}, check{"policies", (*subject).checkPolicies})
	if err == nil {
		err = cluster.run(ctx, check{"appstates", (*subject).checkAppStates}, check{"controller", (*subject).checkController})
	}
	return e.Report, err
}

// check is one question about a subject.
type check struct {
	name string
	run  func(*subject, context.Context) error
}

// subject is what findings are about: one AppState, or else the installation.
type subject struct {
	*examination
	namespace, name string
	state           *v1alpha1.AppState
	objects         *objects.Client
	// check is the name of the one that is running.
	check string
}

// run goes on after the server has refused a check's request, and stops at any other error.
func (s *subject) run(ctx context.Context, checks ...check) error {
	for _, c := range checks {
		s.check = c.name
		switch err := c.run(s, ctx); {
		case apierrors.IsForbidden(err):
			if key := [2]string{c.name, s.namespace}; !s.denied[key] {
				s.denied[key] = true
				s.report(Unchecked, err.Error(), "ask someone who has that right to run doctor")
			}
		case err != nil:
			return err
		}
	}
	return nil
}

func (s *subject) report(level Level, message, remedy string) {
	s.Findings = append(s.Findings, Finding{Level: level, Check: s.check, Namespace: s.namespace, Name: s.name, Message: message, Remedy: remedy})
}

func (s *subject) checkAppStates(ctx context.Context) error {
	o, err := objects.New(s.config, s.Namespace)
	if err != nil {
		return err
	}
	if s.Name != "" {
		object, err := o.GetUntyped(ctx, s.Name)
		if err != nil {
			return ignoreNoCRD(err)
		}
		return s.examine(ctx, object)
	}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := o.AppStates.List(ctx, options)
		if apierrors.IsNotFound(err) {
			return nil // checkCRDs has said so
		} else if err != nil {
			return fmt.Errorf("list the AppStates: %w", err)
		}
		for i := range page.Items {
			if err := s.examine(ctx, &page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

func ignoreNoCRD(err error) error {
	if errors.Is(err, kube.ErrNoCRD) {
		return nil
	}
	return err
}

func (e *examination) examine(ctx context.Context, object *unstructured.Unstructured) (err error) {
	e.AppStates++
	s := &subject{examination: e, namespace: object.GetNamespace(), name: object.GetName(), check: "status"}
	if s.state, err = objects.Typed(object); err != nil {
		s.report(Problem, "a field has a value of the wrong type or form, so apps cannot read it", "correct it with kubectl edit: its events name the field")
		return nil
	}
	if s.objects, err = objects.New(e.config, s.namespace); err != nil {
		return err
	}
	return s.run(ctx,
		check{"status", (*subject).checkStatus},
		check{"consumers", (*subject).checkConsumers},
		check{"size", (*subject).checkSize},
		check{"packed", (*subject).checkPacked},
		check{"write-rate", (*subject).checkWriteRate}, check{"quota", (*subject).checkQuotas},
		check{"leader", (*subject).checkLeader},
		check{"sessions", (*subject).checkSessions},
		check{"flux", (*subject).checkFlux},
		check{"rights", (*subject).checkRights},
	)
}

// serverClock has the Date of the API server's last reply. Ages are measured against it,
// since the user's own clock may be wrong.
type serverClock struct{ unix atomic.Int64 }

func (c *serverClock) now() time.Time { return time.Unix(c.unix.Load(), 0) }

func (c *serverClock) wrap(next http.RoundTripper) http.RoundTripper { return clockReader{c, next} }

type clockReader struct {
	clock *serverClock
	next  http.RoundTripper
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil {
		if date := kube.DateOf(response); !date.IsZero() {
			r.clock.unix.Store(date.Unix())
		}
	}
	return response, err
}
