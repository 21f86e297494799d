package testenv

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
)

const (
	// Patience is how long a test waits for a condition before it fails. It is
	// long, so that a busy machine does not fail a sound test.
	Patience = time.Minute
	// Poll is how often a test looks at a condition.
	Poll = 10 * time.Millisecond
)

// shared is the cluster of one package's tests.
var shared struct {
	setup   []func(*Cluster, context.Context) error
	start   sync.Once
	cluster *Cluster
	err     error
}

// Main is the body of a TestMain: it calls [Run], and exits.
func Main(m *testing.M, setup ...func(*Cluster, context.Context) error) { os.Exit(Run(m, setup...)) }

// Run runs the tests, stops the cluster if one of them has started it, and returns the exit code.
// The setup steps follow the cluster's start.
func Run(m *testing.M, setup ...func(*Cluster, context.Context) error) int {
	shared.setup = setup
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}

// SkipIfShort leaves a test that starts servers or builds programs out of make quick.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs more than this process")
	}
}

// Shared returns the cluster that the tests under [Run] share, and starts it for the first who asks.
// With -short it skips the test.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	SkipIfShort(t)
	shared.start.Do(func() {
		// Unzipping large replies is slow under the race detector, and loopback gains nothing by it.
		// The benchmarks, the robustness run and the tests with pods get compressed replies.
		shared.cluster, shared.err = Start("APIResponseCompression=false")
		if shared.err == nil {
			// The server throttles the first requests for a kind, and a writer that meets that commits alone for a while.
			shared.err = shared.cluster.AppStates.RESTClient().Get().Resource("appstateproposals").Do(context.Background()).Error()
		}
		for _, step := range shared.setup {
			if shared.err == nil {
				shared.err = step(shared.cluster, context.Background())
			}
		}
	})
	require.NoError(t, shared.err)
	return shared.cluster
}

// Namespace creates a namespace for one test.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace, err := c.Kube.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "test-" + rand.String(10)}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return namespace.Name
}

// User returns the config of a new user who has just these rights in a namespace.
func (c *Cluster) User(t testing.TB, namespace string, rules ...rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	meta := metav1.ObjectMeta{Name: "user-" + rand.String(10)}
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = meta.Name
	if len(rules) == 0 {
		return config
	}

	rbac := c.Kube.RbacV1()
	_, err := rbac.Roles(namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = rbac.RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: meta.Name}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	first := rules[0]
	right := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: first.Verbs[0], Group: first.APIGroups[0], Resource: first.Resources[0],
	}
	if len(first.ResourceNames) > 0 {
		right.Name = first.ResourceNames[0]
	}
	require.Eventually(t, func() bool {
		review, err := c.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: meta.Name, ResourceAttributes: right},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	}, Patience, Poll, "the authorizer never saw the new role")
	return config
}
