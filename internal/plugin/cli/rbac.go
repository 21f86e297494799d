package cli

import (
	"errors"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
)

func (a *app) rbacCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac NAME --service-account SA",
		Short: "Print the least ServiceAccount, Role and RoleBinding for an app",
		Long: `Print a ServiceAccount, a Role and a RoleBinding with which an app can read, write,
lead and lock one AppState, and no other. This makes no request. The objects name
a namespace only if -n is given.`,
		Example: `  kubectl appstate rbac shop --service-account shop | kubectl apply -f -
  kubectl appstate rbac shop --service-account dashboard --read-only`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName,
	}
	account := cmd.Flags().String("service-account", "", "The name of the app's ServiceAccount")
	readOnly := cmd.Flags().Bool("read-only", false, "Allow only reading keys and observing the leader")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		name, namespace := args[0], *a.flags.Namespace
		if err := checkName(name); err != nil {
			return err
		}
		if *account == "" {
			return usagef("--service-account is required")
		}
		if problems := validation.IsDNS1123Subdomain(*account); problems != nil {
			return usagef("--service-account %.80q: %s", *account, problems[0])
		}
		if problems := validation.IsDNS1123Label(namespace); namespace != "" && problems != nil {
			return usagef("namespace %.80q: %s", namespace, problems[0])
		}

		// No name has a colon, so no two pairs share a Role.
		meta := metav1.ObjectMeta{Namespace: namespace, Name: "appstate:" + name + ":" + *account}
		kind := func(kind string) metav1.TypeMeta {
			return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
		}
		return errors.Join(
			printItem(a.Out, formatYAML, corev1.ServiceAccount{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: rbacv1.ServiceAccountKind},
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: *account},
			}),
			printItem(a.Out, formatYAML, rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: meta, Rules: rules(name, *readOnly)}),
			printItem(a.Out, formatYAML, rbacv1.RoleBinding{
				TypeMeta: kind("RoleBinding"), ObjectMeta: meta,
				RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
				Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: *account}},
			}))
	}
	return cmd
}

func rules(name string, readOnly bool) []rbacv1.PolicyRule {
	state, lease := []string{"get", "list", "watch", "update", "patch"}, []string{"get", "list", "watch", "create", "update"}
	// Segments have random names. Without list or watch, an app can read only those that its
	// AppState names, and an admission policy keeps it from changing others.
	segments := []string{"get", "create", "patch", "delete"}
	// Heartbeats and proposals have random names. An admission policy keeps an app to writing those of its
	// own AppState, and the proposals of others are sealed.
	heartbeats := []string{"get", "list", "watch", "create", "patch", "delete"}
	if readOnly {
		state, lease, segments, heartbeats = []string{"get", "list", "watch"}, []string{"list", "watch"}, []string{"get"}, []string{"get", "list"}
	}
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, ResourceNames: []string{name}, Verbs: state},
		{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, ResourceNames: []string{format.LeaseName(name)}, Verbs: lease},
		{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstatesegments"}, Verbs: segments},
		{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstateheartbeats"}, Verbs: heartbeats},
	}
	if !readOnly {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstateproposals"}, Verbs: []string{"list", "watch", "create", "update", "delete"},
		})
	}
	return rules
}

// checkName refuses what cannot be the name of an AppState.
func checkName(name string) error {
	if len(name) > 63 || validation.IsDNS1123Subdomain(name) != nil {
		return usagef(`%.80q is not the name of an AppState, which has up to 63 lower-case letters, digits, "-" and "."`, name)
	}
	return nil
}
