package doctor

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/kube"
)

// checkRights asks the API server what the service account may do. A review stores nothing.
func (s *subject) checkRights(ctx context.Context) error {
	if s.ServiceAccount == "" {
		return nil
	}
	remedy := fmt.Sprintf("`kubectl appstate rbac -n %s %s --service-account %s` prints what it needs", s.namespace, s.name, s.ServiceAccount)
	_, err := s.kube.core.ServiceAccounts(s.namespace).Get(ctx, s.ServiceAccount, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		s.report(Problem, fmt.Sprintf("there is no service account %s", s.ServiceAccount), remedy)
		return nil
	} else if err != nil {
		return fmt.Errorf("read the service account: %w", err)
	}
	for _, rule := range s.Rules(s.name) {
		for _, resource := range rule.Resources {
			if resource == kube.Segments.Resource && !s.usesPacking() && s.state.Spec.Packed != nil {
				continue
			}
			denied, err := s.deniedVerbs(ctx, rule, resource)
			if err != nil {
				return fmt.Errorf("review the service account's rights: %w", err)
			}
			if denied == nil {
				continue
			}
			what := strings.Join(append([]string{resource}, rule.ResourceNames...), " ")
			message := fmt.Sprintf("service account %s may not %s %s", s.ServiceAccount, strings.Join(denied, ", "), what)
			if need, inUse := s.needOf(resource); inUse {
				s.report(Problem, message, remedy)
			} else {
				s.report(Warning, message+", which it needs only for "+need, remedy)
			}
		}
	}
	return nil
}

// needOf says what an app needs a resource for, and whether this AppState is used so.
func (s *subject) needOf(resource string) (need string, inUse bool) {
	switch extensions := s.state.Extensions; resource {
	case "leases":
		// A stored AppState with packed keys may have a term although it never had an election.
		return "elections", s.state.Leader != nil && s.state.Leader.LeaseDurationMillis > 0
	case kube.Segments.Resource:
		return "packed keys, which those that have a / become as they grow", s.usesPacking()
	case "appstateheartbeats":
		return "sessions and locks", extensions != nil && (extensions.Sessions != "" || extensions.Tokens > 0)
	case kube.Proposals.Resource:
		return "writing quickly beside other replicas", extensions != nil && extensions.Receipts != ""
	}
	return "", true
}

// deniedVerbs takes a rule with at most one name.
func (s *subject) deniedVerbs(ctx context.Context, rule rbacv1.PolicyRule, resource string) (denied []string, _ error) {
	for _, verb := range rule.Verbs {
		review, err := s.kube.authorization.LocalSubjectAccessReviews(s.namespace).Create(ctx, &authorizationv1.LocalSubjectAccessReview{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace},
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:   "system:serviceaccount:" + s.namespace + ":" + s.ServiceAccount,
				Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + s.namespace},
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: s.namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Name: strings.Join(rule.ResourceNames, ""),
				},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			denied = append(denied, verb)
		}
	}
	return denied, nil
}
