package executor

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

const ownerIndex = "outfit.owner"

// Kind is a kind of object that stands for an attempt's work.
type Kind interface {
	New() client.Object
	NewList() client.ObjectList
	Build(owner *api.MirroredImage, name string, task stage.Task) (client.Object, error)
	Read(ctx context.Context, work client.Object) (lifecycle.Work, error)
}

// Remote runs attempts as objects of a Kind, in their owner's namespace.
type Remote struct {
	Kind Kind
	// Client's cache has only labelled work, and may lag.
	Client client.Client
	Live   client.Reader
	// Inline cleans up where no work can be created any more.
	Inline *Inline
}

// Index prepares the cache for Observe.
func (e *Remote) Index(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, e.Kind.New(), ownerIndex, func(work client.Object) []string {
		if owner := metav1.GetControllerOf(work); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})
}

// Start implements Executor.
func (e *Remote) Start(ctx context.Context, owner *api.MirroredImage, name string, task stage.Task) error {
	// Under a foreground deletion, the garbage collector would take the work at once.
	if task.Kind == stage.Cleanup && slices.Contains(owner.Finalizers, metav1.FinalizerDeleteDependents) {
		return e.Inline.Start(ctx, owner, name, task)
	}
	work, err := e.Kind.Build(owner, name, task)
	if err == nil {
		err = e.Client.Create(ctx, work)
	}
	if task.Kind == stage.Cleanup && apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return e.Inline.Start(ctx, owner, name, task)
	}
	return client.IgnoreAlreadyExists(err)
}

// Observe implements Executor.
func (e *Remote) Observe(ctx context.Context, owner *api.MirroredImage) (map[string]lifecycle.Work, error) {
	list := e.Kind.NewList()
	found := map[string]client.Object{}
	if err := e.Client.List(ctx, list, client.InNamespace(owner.Namespace),
		client.MatchingFields{ownerIndex: string(owner.UID)}); err != nil {
		return nil, err
	}
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		if work, is := item.(client.Object); is {
			found[work.GetName()] = work
		}
		return nil
	}); err != nil {
		return nil, err
	}
	if active := lifecycle.Active(&owner.Status); active != nil && found[active.WorkflowName] == nil {
		work := e.Kind.New()
		if err := e.Live.Get(ctx, types.NamespacedName{Namespace: owner.Namespace, Name: active.WorkflowName}, work); err == nil {
			found[active.WorkflowName] = work
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	observed := map[string]lifecycle.Work{}
	for name, work := range found {
		if !metav1.IsControlledBy(work, owner) {
			observed[name] = lifecycle.Work{Foreign: true}
			continue
		}
		read, err := e.Kind.Read(ctx, work)
		if err != nil {
			return nil, err
		}
		observed[name] = read
	}
	inline, err := e.Inline.Observe(ctx, owner)
	maps.Copy(observed, inline)
	return observed, err
}

// Clean implements Executor.
func (e *Remote) Clean(ctx context.Context, owner *api.MirroredImage, name string) error {
	work := e.Kind.New()
	work.SetNamespace(owner.Namespace)
	work.SetName(name)
	if err := e.Client.Delete(ctx, work, client.PropagationPolicy(metav1.DeletePropagationBackground)); client.IgnoreNotFound(err) != nil {
		return err
	}
	return e.Inline.Clean(ctx, owner, name)
}
