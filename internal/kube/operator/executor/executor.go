// Package executor runs the attempts of MirroredImages: in the operator, as Jobs or as Argo Workflows.
package executor

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/operator/jobs"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// The labels of an attempt's work.
const (
	ObjectLabel = "outfit.dev/mirrored-image"
	StageLabel  = kube.StageLabel
)

// Executor runs attempts. Its methods are safe for concurrent use, and can be repeated.
type Executor interface {
	// Start creates the work under a name, unless there is some.
	Start(ctx context.Context, owner *api.MirroredImage, name string, task stage.Task) error
	// Observe returns the object's work by name. What it says of the active attempt's, absence included, is current.
	Observe(ctx context.Context, owner *api.MirroredImage) (map[string]lifecycle.Work, error)
	// Clean removes work that has ended.
	Clean(ctx context.Context, owner *api.MirroredImage, name string) error
}

func metadataOf(owner *api.MirroredImage, name string, kind stage.Kind) metav1.ObjectMeta {
	controller := metav1.NewControllerRef(owner, api.GroupVersion.WithKind("MirroredImage"))
	// The finalizer holds the object until its work is done, and blocking would take a further right.
	controller.BlockOwnerDeletion = nil
	return metav1.ObjectMeta{
		Name:            name,
		Namespace:       owner.Namespace,
		Labels:          labelsOf(owner, kind),
		OwnerReferences: []metav1.OwnerReference{*controller},
	}
}

func labelsOf(owner *api.MirroredImage, kind stage.Kind) map[string]string {
	return map[string]string{ObjectLabel: owner.Name, StageLabel: string(kind), jobs.ManagedByLabel: jobs.Manager}
}
