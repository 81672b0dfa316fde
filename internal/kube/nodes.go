package kube

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// A node's annotations.
const (
	markAnnotation         = "outfit.dev/upgrade"
	imageAnnotation        = "outfit.dev/image"
	imageVersionAnnotation = "outfit.dev/image-version"
)

// NodeOf returns what a rollout goes by. A mark that can't be read is a failure, since the node may be halfway.
func NodeOf(node *corev1.Node) upgrade.Node {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	n := upgrade.Node{
		Name:         node.Name,
		ControlPlane: controlPlane,
		Cordoned:     node.Spec.Unschedulable,
		Image:        node.Annotations[imageAnnotation],
		ImageVersion: node.Annotations[imageVersionAnnotation],
		Ready: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
	}
	n.Kubelet, _ = version.Parse(node.Status.NodeInfo.KubeletVersion) // a node that has never run has none
	if mark, marked := node.Annotations[markAnnotation]; marked && json.Unmarshal([]byte(mark), &n.Mark) != nil {
		n.Mark = upgrade.Mark{Phase: upgrade.Failed, Reason: "its annotation " + markAnnotation + " can't be read"}
	}
	return n
}

// SetNode is the reverse of NodeOf, for the fields that a rollout changes.
func SetNode(node *corev1.Node, n upgrade.Node) {
	var mark []byte
	if n.Mark.Phase != "" {
		mark, _ = json.Marshal(n.Mark) // it has only strings, booleans and a time
	}
	node.Spec.Unschedulable = n.Cordoned
	if node.Annotations == nil {
		node.Annotations = map[string]string{}
	}
	for key, value := range map[string]string{
		markAnnotation:         string(mark),
		imageAnnotation:        n.Image,
		imageVersionAnnotation: n.ImageVersion,
	} {
		if value == "" {
			delete(node.Annotations, key)
		} else {
			node.Annotations[key] = value
		}
	}
}
