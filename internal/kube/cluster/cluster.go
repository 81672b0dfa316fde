// Package cluster is the work of `outfit cluster`: it reads a cluster, validates a change, and writes only that.
package cluster

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

const (
	configMaps   = "/api/v1/namespaces/kube-system/configmaps"
	nodeVersions = "/apis/outfit.dev/v1alpha1/nodeversions"
	nodeVersion  = nodeVersions + "/" + api.NodeVersionName
)

// Cluster is a client for one cluster.
type Cluster struct {
	*kube.Client
	Progress progress.Reporter
}

// Open reads the kubeconfig. It doesn't contact the cluster yet.
func Open(target kube.Target, reporter progress.Reporter) (*Cluster, error) {
	client, err := target.Connect(reporter.Warn)
	return &Cluster{client, reporter}, err
}

// snapshot is the cluster at one moment.
type snapshot struct {
	upgrade.Cluster
	// stored is nil if there is no NodeVersion, and noCRD means that there can't be one.
	stored *api.NodeVersion
	noCRD  bool
	nodes  []corev1.Node
}

func (c *Cluster) read(ctx context.Context) (p snapshot, _ error) {
	controlPlane, err := c.Version(ctx)
	if err != nil {
		return p, err
	}
	// The NodeVersion is read before the nodes, so that a write conflicts if the rollout has moved on since.
	stored, err := kube.List[api.NodeVersion](ctx, c.Client, nodeVersions)
	p.noCRD = apierrors.IsNotFound(err)
	if err != nil && !p.noCRD {
		return p, err
	}
	if len(stored) > 0 {
		p.stored = &stored[0]
	}
	p.nodes, err = kube.List[corev1.Node](ctx, c.Client, "/api/v1/nodes")
	if err != nil {
		return p, err
	}
	pods, err := kube.List[corev1.Pod](ctx, c.Client, "/api/v1/namespaces/kube-system/pods?labelSelector="+kube.ControlPlanePods)
	if err == nil {
		p.Cluster, err = kube.ClusterOf(controlPlane, p.nodes, pods, p.stored)
	}
	return p, err
}

// errMissing means that a ConfigMap doesn't exist.
var errMissing = errors.New("doesn't exist")

// configMap returns a ConfigMap of kube-system. If it is missing, it returns an empty one with errMissing.
func (c *Cluster) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	found, err := kube.Get[corev1.ConfigMap](ctx, c.Client, configMaps+"/"+name)
	if apierrors.IsNotFound(err) {
		found = &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
		}
		err = fmt.Errorf("the ConfigMap kube-system/%s %w", name, errMissing)
	}
	if found != nil && found.Data == nil {
		found.Data = map[string]string{}
	}
	return found, err
}
