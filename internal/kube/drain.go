package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/outfit/outfit/internal/base/text"
)

// StayLabel is on the operator's own pods and on its nodes' Jobs. Evicting those would end the rollout on a
// cluster of one node.
const StayLabel = "outfit.dev/stays-during-drain"

// StageLabel is on the Jobs and Workflows of a MirroredImage, and has their stage.
const StageLabel = "outfit.dev/stage"

// safeToEvict is the cluster autoscaler's annotation, which many pods have already.
const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// HowToRelease is what to do about a pod that HoldsDrain.
const HowToRelease = "delete each, or allow its eviction with: kubectl annotate --overwrite -n NAMESPACE pod/NAME " + safeToEvict + "=true"

// IsEvicted reports whether a drain takes a pod off its node. StayLabel counts only in the exempt namespaces.
func IsEvicted(pod *corev1.Pod, exempt ...string) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	return !static && !HasEnded(pod) && (owner == nil || owner.Kind != "DaemonSet") &&
		(pod.Labels[StayLabel] == "" || !slices.Contains(exempt, pod.Namespace))
}

// HoldsDrain says why a pod that IsEvicted must wait for its owner's consent, or is "".
func HoldsDrain(pod *corev1.Pod) string {
	switch stated := pod.Annotations[safeToEvict]; {
	case pod.DeletionTimestamp != nil, stated == "true":
		return ""
	case metav1.GetControllerOf(pod) == nil:
		return "no controller would make it again"
	case stated == "false" && HasScratchData(pod):
		return "it has emptyDir data, and is marked as not safe to evict"
	default:
		return ""
	}
}

// HasScratchData reports whether a pod has an emptyDir, which goes with it. A stage's has only what can be fetched again.
func HasScratchData(pod *corev1.Pod) bool {
	return pod.Labels[StageLabel] == "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
}

// NeverDrained says which disruption budgets can never allow the eviction of some pod, or is "". pods are all those of
// the budgets' namespaces.
func NeverDrained(budgets []policyv1.PodDisruptionBudget, pods []corev1.Pod, nodes []corev1.Node, leaves func(*corev1.Pod) bool) string {
	var never []string
	guards := map[*corev1.Pod]string{}
	for _, budget := range budgets {
		name := budget.Namespace + "/" + budget.Name
		covered := coveredBy(budget, pods)
		// A pod with nowhere else to go stays down while the next is evicted.
		atOnce := 0
		stranded := map[string]int{}
		shared := ""
		for _, pod := range slices.DeleteFunc(slices.Clone(covered), func(pod *corev1.Pod) bool { return !leaves(pod) }) {
			if !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return couldTake(&node, pod) }) {
				stranded[pod.Spec.NodeName]++
			}
			if other := guards[pod]; other != "" {
				shared = fmt.Sprintf("%s, which shares the pod %s with %s,", name, pod.Name, other)
			}
			atOnce = max(atOnce, 1, stranded[pod.Spec.NodeName])
			guards[pod] = name
		}
		if shared != "" || atOnce > allowed(budget.Spec, max(len(covered), int(budget.Status.ExpectedPods))) {
			never = append(never, cmp.Or(shared, name))
		}
	}
	if len(never) == 0 {
		return ""
	}
	return fmt.Sprintf("the disruption budget %s can never allow the drain; loosen it, or add a replica or a node",
		text.Some(never))
}

func coveredBy(budget policyv1.PodDisruptionBudget, pods []corev1.Pod) (covered []*corev1.Pod) {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	for i := range pods {
		if pod := &pods[i]; err == nil && pod.Namespace == budget.Namespace && !HasEnded(pod) &&
			selector.Matches(labels.Set(pod.Labels)) {
			covered = append(covered, pod)
		}
	}
	return covered
}

// couldTake goes only by cordons and taints. A node that the rollout has out will be back.
func couldTake(node *corev1.Node, pod *corev1.Pod) bool {
	if node.Name == pod.Spec.NodeName {
		return false
	}
	return NodeOf(node).Mark.Cordoned ||
		!node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") &&
				!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
					return t.Key == "" || t.Key == taint.Key
				})
		})
}

// allowed returns how many of some pods may be down. It rounds as Kubernetes does.
func allowed(budget policyv1.PodDisruptionBudgetSpec, pods int) int {
	if most, err := intstr.GetScaledValueFromIntOrPercent(budget.MaxUnavailable, pods, true); err == nil {
		return most
	}
	least, _ := intstr.GetScaledValueFromIntOrPercent(budget.MinAvailable, pods, true) // with neither, none is needed
	return max(pods-least, 0)
}
