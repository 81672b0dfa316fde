package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

func controlPlane(name string) corev1.Node {
	var node corev1.Node
	node.Name = name
	node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	return node
}

func apiServerOn(node, tag string, ready corev1.ConditionStatus) corev1.Pod {
	var pod corev1.Pod
	pod.Name = "kube-apiserver-" + node
	pod.Labels = map[string]string{"component": "kube-apiserver"}
	pod.Spec.NodeName = node
	pod.Spec.Containers = []corev1.Container{{Image: "example.com/kube-apiserver:" + tag}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	return pod
}

func TestTheControlPlaneIsAsOldAsItsOldestAPIServer(t *testing.T) {
	nodes := []corev1.Node{controlPlane("d"), controlPlane("c"), controlPlane("b"), controlPlane("a")}
	pods := []corev1.Pod{
		apiServerOn("a", "v1.35.0", corev1.ConditionTrue),
		apiServerOn("b", "v1.34.2_vendor.1", corev1.ConditionFalse),
		apiServerOn("c", "latest", corev1.ConditionTrue),
	}
	c, err := ClusterOf(version.MustParse("1.35.0"), nodes, pods, nil)
	if err != nil || c.ControlPlane.String() != "1.34.2+vendor.1" {
		t.Errorf("got %v, %v", c.ControlPlane, err)
	}
	for i, want := range []string{"", "kube-apiserver-b", "", "kube-apiserver-d"} {
		if n := c.Nodes[i]; n.Ailing != want {
			t.Errorf("on %s, %q isn't ready; want %q", n.Name, n.Ailing, want)
		}
	}
}

func TestAMarkIsKeptOnItsNodeAndAnUnreadableOneIsAFailure(t *testing.T) {
	node := controlPlane("a")
	marked := NodeOf(&node)
	marked.Cordoned = true
	marked.Mark = upgrade.Mark{Phase: upgrade.Draining, Since: time.Unix(1, 0).UTC(), Cordoned: true}
	SetNode(&node, marked)
	if got := NodeOf(&node); got != marked {
		t.Errorf("got %+v, want %+v", got, marked)
	}
	node.Annotations[markAnnotation] = "{"
	if got := NodeOf(&node).Mark.Phase; got != upgrade.Failed {
		t.Errorf("the phase is %q", got)
	}
	SetNode(&node, upgrade.Node{})
	if len(node.Annotations) > 0 || node.Spec.Unschedulable {
		t.Errorf("%v is left", node.Annotations)
	}
}
