package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestBudgetsThatCanNeverAllowADrainAreNamed(t *testing.T) {
	pods := make([]corev1.Pod, 3)
	nodes := []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "other"}}}
	for i := range pods {
		pods[i].ObjectMeta = metav1.ObjectMeta{Name: "p", Namespace: "n", Labels: map[string]string{"app": "a"}}
	}
	for specs, never := range map[string]bool{
		"minAvailable: 3": true, "minAvailable: 2": false, "minAvailable: 67%": true, "minAvailable: 66%": false,
		"maxUnavailable: 0": true, "maxUnavailable: 0%": true, "maxUnavailable: 1%": false, "minAvailable: 1;minAvailable: 1": true,
		"maxUnavailable: 0, selector: {matchLabels: {app: b}}": false,
	} {
		var budgets []policyv1.PodDisruptionBudget
		for spec := range strings.SplitSeq(specs, ";") {
			budget := policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "b", Namespace: "n"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}
			if err := yaml.Unmarshal([]byte("{"+spec+"}"), &budget.Spec); err != nil {
				t.Fatal(err)
			}
			budgets = append(budgets, budget)
		}
		got := NeverDrained(budgets, pods, nodes, func(*corev1.Pod) bool { return true })
		ofNone := NeverDrained(budgets, pods, nodes, func(*corev1.Pod) bool { return false })
		if strings.Contains(got, "n/b") != never || ofNone != "" {
			t.Errorf("%s: got %q, and with no pod to evict %q", specs, got, ofNone)
		}
		tainted := []corev1.Node{{ObjectMeta: nodes[0].ObjectMeta, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "control-plane", Effect: corev1.TaintEffectNoSchedule}}}}}
		if got := NeverDrained(budgets, pods, tainted, func(*corev1.Pod) bool { return true }); (got == "") != strings.Contains(specs, "app: b") {
			t.Errorf("%s: with nowhere to go, got %q", specs, got)
		}
	}
}

func TestWhichPodsADrainEvicts(t *testing.T) {
	for text, want := range map[string]bool{
		"{}": true, "{status: {phase: Succeeded}}": false, "{metadata: {annotations: {kubernetes.io/config.mirror: x}}}": false,
		"{metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}}":     false,
		"{metadata: {namespace: own, labels: {outfit.dev/stays-during-drain: x}}}": false, "{metadata: {namespace: other, labels: {outfit.dev/stays-during-drain: x}}}": true,
	} {
		var pod corev1.Pod
		if err := yaml.Unmarshal([]byte(text), &pod); err != nil || IsEvicted(&pod, "own") != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
}
