package kube

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/outfit/outfit/internal/words"
)

// StayLabel is on the operator's own pods and on its nodes' Jobs. Evicting those would end the rollout on a cluster of one node.
const StayLabel = "outfit.dev/stays-during-drain"

// IsEvicted reports whether a drain takes a pod off its node. StayLabel counts only in the exempt namespaces.
func IsEvicted(pod *corev1.Pod, exempt ...string) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	return !static && !HasEnded(pod) && (owner == nil || owner.Kind != "DaemonSet") && (pod.Labels[StayLabel] == "" || !slices.Contains(exempt, pod.Namespace))
}

// NeverDrained says which disruption budgets can never allow the eviction of some pod, or is "". pods are all those of
// the budgets' namespaces.
func NeverDrained(budgets []policyv1.PodDisruptionBudget, pods []corev1.Pod, leaves func(*corev1.Pod) bool) string {
	var never []string
	guards := map[*corev1.Pod]string{}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		name, covered, needed := budget.Namespace+"/"+budget.Name, 0, false
		for i := range pods {
			pod := &pods[i]
			if err != nil || pod.Namespace != budget.Namespace || HasEnded(pod) || !selector.Matches(labels.Set(pod.Labels)) {
				continue
			}
			if covered++; !leaves(pod) {
				continue
			}
			if other := guards[pod]; other != "" && !needed {
				never = append(never, fmt.Sprintf("%s, which shares the pod %s with %s,", name, pod.Name, other))
			}
			needed, guards[pod] = true, name
		}
		if needed && allowsNone(budget.Spec, max(covered, int(budget.Status.ExpectedPods))) {
			never = append(never, name)
		}
	}
	if len(never) == 0 {
		return ""
	}
	return fmt.Sprintf("the disruption budget %s can never allow the drain; loosen it, or add a replica", words.Some(never))
}

// allowsNone rounds as Kubernetes does.
func allowsNone(budget policyv1.PodDisruptionBudgetSpec, pods int) bool {
	if budget.MaxUnavailable != nil {
		most, err := intstr.GetScaledValueFromIntOrPercent(budget.MaxUnavailable, pods, true)
		return err == nil && most == 0
	}
	least, err := intstr.GetScaledValueFromIntOrPercent(budget.MinAvailable, pods, true)
	return err == nil && least >= pods
}
