package controller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestSamplesAreProjected(t *testing.T) {
	w := newWorld(t)
	w.kubectl("", "apply", "-k", "../config/samples")
	w.kubectl("", "wait", "--for=condition=Ready", "--timeout=60s", "appstate/shop")
	assert.Equal(t, data{"mode": "blue", "app.yaml": "db: {host: pg.local}\n", "DB_HOST": "pg.local"}, w.configMap("shop-config").Data)
	assert.Equal(t, []string{"shop", "True", "2"}, strings.Fields(w.kubectl("", "get", "appstates", "shop", "--no-headers"))[:3])
	w.holds("checkout-config", data{
		"region": "eu-1", "timeout": "30s", "tenants.json": `{"default/limit":100}`, "settings.json": w.state("checkout").Spec.Defaults["settings.json"],
	})
}

func TestControllersPodIsRestrictedAndItsFlagsAreValid(t *testing.T) {
	t.Parallel()
	install(t)
	deployment, err := cluster(t).Kube.AppsV1().Deployments("appstate-system").Get(t.Context(), "appstate-controller", metav1.GetOptions{})
	require.NoError(t, err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: deployment.Spec.Template.Spec}
	o, err := parseFlags(pod.Spec.Containers[0].Args, t.Output())
	require.NoError(t, err)
	assert.True(t, o.leaderElect)
	assert.True(t, o.metricsSecure)
	limit := pod.Spec.Containers[0].Env[0]
	assert.Equal(t, "GOMEMLIMIT", limit.Name)
	assert.Equal(t, "limits.memory", limit.ValueFrom.ResourceFieldRef.Resource)

	admit := func() error {
		_, err := cluster(t).Kube.CoreV1().Pods("appstate-system").Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	require.NoError(t, admit())
	pod.Spec.SecurityContext = nil
	assert.ErrorContains(t, admit(), `PodSecurity "restricted`)
}

func TestUserRolesAggregateIntoTheBuiltInOnes(t *testing.T) {
	t.Parallel()
	install(t)
	get := func(name string) *rbacv1.ClusterRole {
		role, err := cluster(t).Kube.RbacV1().ClusterRoles().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		return role
	}
	joins := func(ours, builtIn string) bool {
		selector, err := metav1.LabelSelectorAsSelector(&get(builtIn).AggregationRule.ClusterRoleSelectors[0])
		require.NoError(t, err)
		return selector.Matches(labels.Set(get(ours).Labels))
	}
	assert.True(t, joins("appstate-view", "view"))
	assert.True(t, joins("appstate-edit", "edit"))
	assert.False(t, joins("appstate-edit", "view"))
	assert.ElementsMatch(t, []string{"get", "list", "watch"}, get("appstate-view").Rules[0].Verbs)
}
