package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/oci"
)

// OperatorLease is the name of the Lease that the operator renews in its own namespace.
const OperatorLease = "outfit-operator"

// ControlPlanePods selects kubeadm's static pods, in kube-system.
const ControlPlanePods = "tier=control-plane"

// addControlPlane goes by each node's own pods, since any one API server may have answered for the cluster.
func addControlPlane(c *upgrade.Cluster, pods []corev1.Pod) {
	var servers []version.Version
	for i := range c.Nodes {
		n := &c.Nodes[i]
		missing := len(pods) > 0
		for _, pod := range pods {
			if pod.Spec.NodeName != n.Name {
				continue
			}
			if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			}) {
				n.Ailing = pod.Name
			}
			if pod.Labels["component"] != "kube-apiserver" {
				continue
			}
			missing = false
			n.Server = versionOf(pod.Spec.Containers[0].Image)
			if !n.Server.IsZero() {
				servers = append(servers, n.Server)
			}
		}
		if n.ControlPlane && missing {
			n.Ailing = "kube-apiserver-" + n.Name
		}
	}
	if len(servers) > 0 {
		c.ControlPlane = slices.MinFunc(servers, upgrade.Compare)
	}
}

// versionOf returns the version in an image's tag, or zero.
func versionOf(image string) version.Version {
	source, err := oci.ParseReference(image)
	if err != nil {
		return version.Version{}
	}
	parsed, _ := version.Parse(strings.Replace(source.Tag, "_", "+", 1)) // zero for any other tag
	return parsed
}

// ClusterOf takes the version that the cluster answers with, its ControlPlanePods, and nil if it has no NodeVersion.
func ClusterOf(answered version.Version, nodes []corev1.Node, pods []corev1.Pod, wanted *api.NodeVersion) (upgrade.Cluster, error) {
	c := upgrade.Cluster{ControlPlane: answered}
	for i := range nodes {
		c.Nodes = append(c.Nodes, NodeOf(&nodes[i]))
	}
	addControlPlane(&c, pods)
	slices.SortFunc(c.Nodes, func(a, b upgrade.Node) int { return cmp.Compare(a.Name, b.Name) })
	if wanted == nil {
		return c, nil
	}
	spec := wanted.Spec
	c.Target = upgrade.Target{
		Components:   spec.KubernetesComponentsReference,
		Image:        spec.Image,
		ImageVersion: spec.ImageVersion,
		ImageCommand: spec.ImageCommand,
		Budget:       spec.Budget,
		Paused:       spec.Paused,
		Retry:        wanted.Annotations[api.RetryAnnotation],
	}
	for into, written := range map[*version.Version]string{
		&c.Target.Kubernetes: spec.KubernetesClusterVersion,
		&c.Target.ForcedFrom: spec.ForcedFrom,
	} {
		if err := into.UnmarshalText([]byte(written)); err != nil && written != "" {
			return c, fmt.Errorf("the NodeVersion %s: %w", wanted.Name, err)
		}
	}
	if wanted.Status.SpentForce == c.Target.Force() {
		c.Target.ForcedFrom = version.Version{}
	}
	return c, nil
}
