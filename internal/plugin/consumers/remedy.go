package consumers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/projection/consumer"
)

// workload is what controls a pod. If it cannot be read, it has only its name.
type workload struct {
	// name is KIND/NAME, as kubectl takes it.
	name     string
	meta     metav1.ObjectMeta
	template *corev1.PodTemplateSpec
	// hindrance says what keeps a new template from replacing the pods, and what to do about it.
	hindrance string
	rolling   bool
	// obstacle says why a new pod could not start.
	obstacle string
}

// workloads reads each workload once.
type workloads struct {
	client *objects.Client
	notef  func(format string, args ...any)
	known  map[string]*workload
	pods   []corev1.Pod
}

// of returns nil for a pod of no Deployment, StatefulSet or DaemonSet.
func (ws *workloads) of(ctx context.Context, pod *corev1.Pod) (*workload, error) {
	var kind, name string
	switch owner := metav1.GetControllerOf(pod); {
	case owner == nil || owner.APIVersion != appsv1.SchemeGroupVersion.String():
	case owner.Kind == "StatefulSet", owner.Kind == "DaemonSet":
		kind, name = strings.ToLower(owner.Kind), owner.Name
	case owner.Kind == "ReplicaSet":
		if prefix, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			kind, name = "deployment", prefix
		}
	}
	if w := ws.known[kind+"/"+name]; w != nil || kind == "" {
		return w, nil
	}
	w := &workload{name: kind + "/" + name}
	ws.known[w.name] = w
	err := w.read(ctx, ws.client, kind, name, ws.pods)
	if err == nil {
		w.obstacle, err = obstacle(ctx, ws.client, &w.template.Spec)
	}
	if apierrors.IsForbidden(err) {
		ws.notef("Cannot tell why %s has not rolled: %v", w.name, err)
	} else if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read %s in %s: %w", w.name, ws.client.Namespace, err)
	}
	return w, nil
}

func (w *workload) read(ctx context.Context, o *objects.Client, kind, name string, pods []corev1.Pod) error {
	const onDelete = "has the update strategy OnDelete: delete the pod"
	switch kind {
	case "deployment":
		d, err := o.Apps.Deployments(o.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		w.meta, w.template, w.rolling = d.ObjectMeta, &d.Spec.Template, d.Status.UpdatedReplicas < d.Status.Replicas
		if d.Spec.Paused {
			w.hindrance = fmt.Sprintf("is paused: `kubectl rollout resume -n %s %s`", o.Namespace, w.name)
		} else if i := slices.IndexFunc(d.Status.Conditions, isStuck); i >= 0 && w.rolling {
			w.hindrance = fmt.Sprintf("is stuck in a rollout (%s): `kubectl describe -n %s %s` says more", d.Status.Conditions[i].Reason, o.Namespace, w.name)
		}
	case "statefulset":
		s, err := o.Apps.StatefulSets(o.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		w.meta, w.template, w.rolling = s.ObjectMeta, &s.Spec.Template, s.Status.UpdatedReplicas < s.Status.Replicas
		if update := s.Spec.UpdateStrategy; update.Type == appsv1.OnDeleteStatefulSetStrategyType {
			w.hindrance = onDelete
		} else if r := update.RollingUpdate; r != nil && r.Partition != nil && *r.Partition > 0 {
			w.hindrance = fmt.Sprintf("does not replace its first %d pods: lower spec.updateStrategy.rollingUpdate.partition", *r.Partition)
		} else if pod := blocker(s, pods); pod != "" {
			w.hindrance = fmt.Sprintf("waits for its pod %s, which is not ready and has not been replaced: `kubectl delete -n %s pod %[1]s`", pod, o.Namespace)
		}
	default:
		d, err := o.Apps.DaemonSets(o.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		w.meta, w.template, w.rolling = d.ObjectMeta, &d.Spec.Template, d.Status.UpdatedNumberScheduled < d.Status.CurrentNumberScheduled
		if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			w.hindrance = onDelete
		}
	}
	return nil
}

// blocker names a pod that keeps an ordered StatefulSet from rolling, which replaces none while one is not ready.
func blocker(s *appsv1.StatefulSet, pods []corev1.Pod) string {
	for _, pod := range pods {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		outdated := s.Status.UpdateRevision != "" && pod.Labels[appsv1.StatefulSetRevisionLabel] != s.Status.UpdateRevision
		if s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement && metav1.IsControlledBy(&pod, s) && outdated && !ready && pod.DeletionTimestamp == nil {
			return pod.Name
		}
	}
	return ""
}

func isStuck(c appsv1.DeploymentCondition) bool {
	return c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse ||
		c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
}

func obstacle(ctx context.Context, o *objects.Client, spec *corev1.PodSpec) (string, error) {
	configMaps := map[string]*corev1.ConfigMap{}
	for _, name := range consumer.Referenced(spec) {
		configMap, err := o.Core.ConfigMaps(o.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			configMaps[name] = configMap
		} else if !apierrors.IsNotFound(err) {
			return "", err
		}
	}
	return consumer.Obstacle(spec, configMaps), nil
}

func (w *workload) readsMountsOnce() bool {
	return w != nil && w.meta.Annotations[v1alpha1.AnnotationRolloutMounts] == "true"
}

// remedy says why a pod that read a key once has not been replaced, and what to do.
func (w *workload) remedy(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "the pod is terminating"
	case w == nil:
		return "recreate the pod; a directory that the app itself mounts would follow changes"
	}
	restart := fmt.Sprintf("`kubectl rollout restart -n %s %s`", pod.Namespace, w.name)
	labelled := w.meta.Labels[v1alpha1.LabelRollout] == "true"
	switch {
	case w.obstacle != "":
		return "do not restart it, since " + w.obstacle
	case w.hindrance != "" && !labelled:
		return fmt.Sprintf("%s lacks the label %s=true, and %s", w.name, v1alpha1.LabelRollout, w.hindrance)
	case w.hindrance != "":
		return w.name + " " + w.hindrance
	case w.rolling:
		return fmt.Sprintf("a rollout is under way: `kubectl rollout status -n %s %s`", pod.Namespace, w.name)
	case labelled:
		return "it rolls once its keys stand still; if not, the change is older than its label, or appstate-controller does not roll it: " + restart
	case w.template != nil && w.template.Labels[v1alpha1.LabelRollout] == "true":
		return fmt.Sprintf("%s; the label %s belongs on the workload itself, not on its pod template", restart, v1alpha1.LabelRollout)
	}
	return fmt.Sprintf("%s; with the label %s=true it rolls by itself", restart, v1alpha1.LabelRollout)
}
