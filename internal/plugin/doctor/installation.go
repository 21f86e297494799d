package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/projection"
)

const (
	installRemedy    = "upgrade the chart, or run `kubectl apply -k config/crd` in the AppState repository"
	controllerRemedy = "`kubectl get pods -A -l app.kubernetes.io/name=appstate-controller` shows its pods; if there are none, install it"

	// controllerLease is the name of the Lease of the controller's own election.
	controllerLease = "appstate-controller"
	// controllerSilence allows for a restart, and for a node whose clock is a little off.
	controllerSilence = time.Minute

	// revisionAnnotation rises when a policy's rules change. A policy without it is at 1.
	revisionAnnotation = "appstate.dev/revision"
)

// policies has the revision of each admission policy in config/crd.
var policies = map[string]int{
	"appstate-crds":           1,
	"appstate-parts":          2,
	"appstate-protection":     2,
	"appstate-shared-manager": 1,
	"appstate-spec":           3,
	"appstate-state":          2,
	"appstate-types":          1,
}

var apiPackage = reflect.TypeFor[v1alpha1.AppState]().PkgPath()

// checkCRDs compares this build's types with the schemas that the server publishes. Every
// user may read those, and few may read the CRDs themselves.
func (s *subject) checkCRDs(ctx context.Context) error {
	document, err := s.kube.core.RESTClient().Get().AbsPath("/openapi/v3/apis", v1alpha1.SchemeGroupVersion.String()).Do(ctx).Raw()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the API's schemas: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	kinds := scheme.KnownTypes(v1alpha1.SchemeGroupVersion)
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		if kinds[kind].PkgPath() != apiPackage || strings.HasSuffix(kind, "List") {
			continue
		}
		schema := gjson.GetBytes(document, "components.schemas."+gjson.Escape("dev.appstate.v1alpha1."+kind))
		if !schema.Exists() {
			s.report(Problem, "the cluster has no CRD for "+kind, installRemedy)
		} else if missing := missingFields("", kinds[kind], schema); missing != nil {
			s.report(Problem, fmt.Sprintf("the CRD for %s is older than this plugin, and lacks %s", kind, projection.QuoteKeys(missing)), installRemedy)
		}
	}
	return nil
}

// missingFields returns the paths of the fields that a Go type has and a schema lacks.
func missingFields(path string, t reflect.Type, schema gjson.Result) (missing []string) {
	switch {
	case t.Kind() == reflect.Pointer:
		return missingFields(path, t.Elem(), schema)
	case t.Kind() == reflect.Slice:
		return missingFields(path, t.Elem(), schema.Get("items"))
	case t.Kind() == reflect.Map:
		return missingFields(path, t.Elem(), schema.Get("additionalProperties"))
	case t.Kind() != reflect.Struct || t.PkgPath() != apiPackage:
		return nil
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			missing = append(missing, missingFields(path, field.Type, schema)...)
		} else if inner := schema.Get("properties." + name); inner.Exists() {
			missing = append(missing, missingFields(path+name+".", field.Type, inner)...)
		} else {
			missing = append(missing, path+name)
		}
	}
	return missing
}

func (s *subject) checkPolicies(ctx context.Context) error {
	api := s.kube.admission
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		policy, err := api.ValidatingAdmissionPolicies().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			_, err = api.ValidatingAdmissionPolicyBindings().Get(ctx, name, metav1.GetOptions{})
		}
		switch {
		case apierrors.IsNotFound(err):
			s.report(Problem, fmt.Sprintf("the admission policy %s or its binding is missing, so nothing enforces it", name), installRemedy)
		case err != nil:
			return fmt.Errorf("read the admission policies: %w", err)
		case revisionOf(policy) < policies[name]:
			s.report(Problem, fmt.Sprintf("the admission policy %s is older than this plugin", name), installRemedy)
		}
	}
	return nil
}

func revisionOf(policy metav1.Object) int {
	revision, _ := strconv.Atoi(policy.GetAnnotations()[revisionAnnotation])
	return cmp.Or(revision, 1)
}

// checkController goes by the controller's Lease, since status stays as it is when the controller goes.
func (s *subject) checkController(ctx context.Context) error {
	if s.served == 0 {
		return nil
	}
	leases, err := s.controllerLeases(ctx)
	if err != nil {
		return fmt.Errorf("find the controller's Lease: %w", err)
	}
	var renewed time.Time
	for _, lease := range leases {
		if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" && lease.Spec.RenewTime != nil && lease.Spec.RenewTime.After(renewed) {
			renewed = lease.Spec.RenewTime.Time
		}
	}
	consequence := "ConfigMaps, history and status stay as they are"
	if s.ready > 0 {
		consequence += ", even where an AppState says Ready"
	}
	switch {
	case len(leases) == 0:
		s.report(Warning, "no Lease shows that a controller runs. Unless one runs without --leader-elect, "+consequence, controllerRemedy)
	case s.clock.now().Sub(renewed) > controllerSilence:
		s.report(Problem, "no controller holds its Lease, so "+consequence, controllerRemedy)
	}
	return nil
}

// controllerLeases looks in all namespaces, or in the likely ones for a user who may not.
func (s *subject) controllerLeases(ctx context.Context) ([]coordinationv1.Lease, error) {
	var denial error
	for _, namespace := range []string{metav1.NamespaceAll, s.Namespace, "appstate-system"} {
		list, err := s.kube.coordination.Leases(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + controllerLease})
		switch {
		case apierrors.IsForbidden(err):
			denial = err
		case err != nil:
			return nil, err
		case denial == nil || len(list.Items) > 0:
			return list.Items, nil
		}
	}
	return nil, denial
}
