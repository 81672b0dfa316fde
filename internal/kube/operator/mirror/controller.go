// Package mirror is the controller of MirroredImages. It observes, has lifecycle decide, stores
// the status, and only then acts.
package mirror

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/executor"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

const (
	finalizer     = "outfit.dev/cleanup"
	maxEventBytes = 1024
)

type reconciler struct {
	Options
	client   client.Client
	live     client.Reader
	executor executor.Executor
	inline   *executor.Inline
	scans    *scanQueue
	recorder events.EventRecorder
	metrics  *counters

	mu       sync.Mutex
	memories map[types.NamespacedName]*memory
}

// Reconcile leaves a conflict to the event that caused it.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := &api.MirroredImage{}
	err := r.client.Get(ctx, request.NamespacedName, object)
	var after time.Duration
	switch {
	case apierrors.IsNotFound(err), err == nil && object.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(object, finalizer):
		r.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	case err != nil, r.memoryOf(object).superseded == object.ResourceVersion:
		// A stale cache brings another event once it has caught up.
	case !controllerutil.ContainsFinalizer(object, finalizer):
		err = r.changeFinalizer(ctx, object, controllerutil.AddFinalizer)
	default:
		after, err = r.step(ctx, object)
	}
	if apierrors.IsConflict(err) {
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

func (r *reconciler) changeFinalizer(ctx context.Context, object *api.MirroredImage, change func(client.Object, string) bool) error {
	before := object.DeepCopy()
	m := r.memoryOf(object)
	change(object, finalizer)
	err := r.client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		m.superseded = before.ResourceVersion
	}
	return client.IgnoreNotFound(err)
}

func (r *reconciler) subjectOf(object *api.MirroredImage, id, tag string) stage.Subject {
	upstream, err := stage.Repository(object.Spec.Upstream)
	if err != nil {
		upstream = object.Spec.Upstream // its prepare fails, and says why
	}
	return stage.Subject{Registry: r.Registry, Namespace: object.Namespace, Name: object.Name, Upstream: upstream, Digest: digest.Digest(id), Tag: tag}
}

func (r *reconciler) step(ctx context.Context, object *api.MirroredImage) (after time.Duration, err error) {
	m := r.memoryOf(object)
	judgedBy, overruled := effectivePolicy(r.Policy, object.Spec.Policy, r.AllowLoosening)
	observed := lifecycle.Observations{
		Now:        time.Now(),
		Answers:    m.watches.answers(),
		Refusal:    m.refusal,
		Overruled:  overruled,
		Repository: r.subjectOf(object, "", "").Mirror(),
		MaxBackOff: r.maxBackOff(),
	}
	observed.Work, err = r.executor.Observe(ctx, object)
	if err != nil {
		return 0, err
	}
	observed.Users, err = r.usersOf(ctx, object, observed.Repository)
	if err != nil {
		return 0, err
	}
	status, actions := lifecycle.Next(object, observed)
	current, err := r.store(ctx, object, status, actions)
	if err != nil || !current {
		return 0, err
	}
	r.announce(ctx, object, actions.Events)
	m.watches.keepOnly(actions.Ask)
	for _, question := range actions.Ask {
		if m.watches[question] == nil {
			subject := r.subjectOf(object, question.Digest, question.Tag)
			m.watches[question] = r.scans.watch(ctx, topicOf(subject, question, object, judgedBy))
		}
	}
	if actions.Poll {
		after = r.PollInterval
	}
	wait := max(time.Until(actions.Wake), time.Millisecond)
	if !actions.Wake.IsZero() && (after == 0 || wait < after) {
		after = wait
	}
	return after, r.act(ctx, object, actions)
}

// store reports whether the actions rest on the object as it really is. Acting on an older one could start
// an attempt again, or clean away work whose end isn't recorded.
func (r *reconciler) store(ctx context.Context, object *api.MirroredImage, status api.MirroredImageStatus, actions lifecycle.Actions) (current bool, _ error) {
	m := r.memoryOf(object)
	before := object.ResourceVersion
	if !equality.Semantic.DeepEqual(status, object.Status) {
		object.Status = status
		if err := r.client.Status().Update(ctx, object); err != nil {
			return false, client.IgnoreNotFound(err)
		}
		if object.ResourceVersion != before {
			m.superseded = before
		}
		return true, nil
	}
	if actions.Start == nil && len(actions.Clean) == 0 {
		return true, nil
	}
	live := &api.MirroredImage{}
	err := r.live.Get(ctx, client.ObjectKeyFromObject(object), live)
	return err == nil && live.ResourceVersion == before, client.IgnoreNotFound(err)
}

func (r *reconciler) act(ctx context.Context, object *api.MirroredImage, actions lifecycle.Actions) error {
	for _, name := range actions.Clean {
		if err := r.executor.Clean(ctx, object, name); err != nil {
			return err
		}
	}
	if start := actions.Start; start != nil {
		log.FromContext(ctx).Info("starting an attempt", "attempt", start.Name, "digest", start.Digest)
		task := stage.Task{Kind: start.Stage, Subject: r.subjectOf(object, start.Digest, start.Tag)}
		if err := r.executor.Start(ctx, object, start.Name, task); err != nil {
			r.memoryOf(object).refusal = map[string]string{start.Name: stage.Brief(err.Error())}
			return fmt.Errorf("starting %s: %s", start.Name, err.Error()) // a quota's conflict mustn't pass for the object's own
		}
		r.metrics.attempts.WithLabelValues(string(start.Stage)).Inc()
	}
	if actions.Release {
		return r.changeFinalizer(ctx, object, controllerutil.RemoveFinalizer)
	}
	return nil
}

func (r *reconciler) announce(ctx context.Context, object *api.MirroredImage, happened []lifecycle.Event) {
	for i, event := range happened {
		kind := corev1.EventTypeNormal
		if event.Warning {
			kind = corev1.EventTypeWarning
		}
		message := strings.ToValidUTF8(event.Message[:min(len(event.Message), maxEventBytes)], "")
		action := fmt.Sprint("Step", i+1) // events that differ only in their message would be merged
		r.recorder.Eventf(object, nil, kind, event.Reason, action, "%s", message)
		r.metrics.events.WithLabelValues(event.Reason).Inc()
		log.FromContext(ctx).Info(event.Message, "reason", event.Reason)
	}
}
