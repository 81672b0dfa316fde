// Package rollout is the controller of the NodeVersion. All that it knows is on the nodes and in
// their Jobs, so it can be killed at any point.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/operator/jobs"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// longestPoll is for drains and time-outs, which give no notice.
const longestPoll = 5 * time.Second

// Options are the operator's settings.
type Options struct {
	Jobs                                    jobs.Settings
	OwnNamespace                            string
	PollInterval, DrainTimeout, StepTimeout time.Duration
}

type reconciler struct {
	Options
	client   client.Client
	live     client.Reader
	server   discovery.ServerVersionInterface
	core     rest.Interface
	recorder events.EventRecorder
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	clients, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	} else if _, err := mgr.GetCache().GetInformer(ctx, &api.NodeVersion{}); err != nil {
		return err
	}
	enqueueNodeVersion := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: api.NodeVersionName}}}
	})
	nodeChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, wasNode := e.ObjectOld.(*corev1.Node)
		after, isNode := e.ObjectNew.(*corev1.Node)
		return !wasNode || !isNode || kube.NodeOf(before) != kube.NodeOf(after)
	}}
	isOwn := predicate.NewPredicateFuncs(func(job client.Object) bool { return job.GetLabels()[kube.StayLabel] != "" })
	options.PollInterval = min(options.PollInterval, longestPoll)
	r := &reconciler{
		Options:  options,
		client:   mgr.GetClient(),
		live:     mgr.GetAPIReader(),
		server:   clients.Discovery(),
		core:     clients.CoreV1().RESTClient(),
		recorder: mgr.GetEventRecorder("outfit-operator"),
	}
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second/10, longestPoll)
	return ctrl.NewControllerManagedBy(mgr).
		For(&api.NodeVersion{}).
		Watches(&corev1.Node{}, enqueueNodeVersion, builder.WithPredicates(nodeChanged)).
		Watches(&batchv1.Job{}, enqueueNodeVersion, builder.WithPredicates(isOwn)).
		WithOptions(controller.Options{RateLimiter: limiter}).
		Complete(r)
}

// Reconcile takes the rollout one move on.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	s, moves, err := r.decide(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	refusal, err := r.act(ctx, s, moves)
	if err == nil {
		err = errors.Join(refusal, r.writeStatus(ctx, s, moves.Report, refusal))
	}
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return reconcile.Result{RequeueAfter: time.Second / 10}, nil
	case err != nil || len(s.UnderWay()) == 0:
		return reconcile.Result{}, err
	default:
		return reconcile.Result{RequeueAfter: r.PollInterval}, nil
	}
}

// decide reads from the cache, but reads again from the API server before a node is cordoned or a Job started.
func (r *reconciler) decide(ctx context.Context) (_ *snapshot, none upgrade.Moves, _ error) {
	s, err := r.observe(ctx, r.client)
	if err != nil {
		return nil, none, err
	}
	if moves := upgrade.Next(s.World); !moves.Cordons && len(moves.Launch) == 0 {
		return s, moves, nil
	}
	s, err = r.observe(ctx, r.live)
	if err == nil {
		s.Obstacle, err = r.blockingBudgets(ctx, s)
	}
	if err == nil && s.Obstacle == "" {
		s.Obstacle, err = r.blockingPods(ctx, upgrade.Next(s.World))
	}
	if err != nil {
		return nil, none, err
	}
	return s, upgrade.Next(s.World), nil
}

// act applies the moves. It returns a failure to create a Job separately, since that goes into the status.
func (r *reconciler) act(ctx context.Context, s *snapshot, moves upgrade.Moves) (refusal, _ error) {
	for _, n := range moves.Changed {
		before := &s.nodes[slices.IndexFunc(s.nodes, func(node corev1.Node) bool { return node.Name == n.Name })]
		after := before.DeepCopy()
		kube.SetNode(after, n)
		if err := r.client.Patch(ctx, after, client.MergeFromWithOptions(before,
			client.MergeFromWithOptimisticLock{})); err != nil {
			return nil, err
		}
		r.recordEvent(ctx, s.wanted, kube.NodeOf(before), n)
	}
	for _, launch := range moves.Launch {
		refusal = cmp.Or(refusal, r.launch(ctx, s, launch))
	}
	return refusal, r.clean(ctx, moves.Clean)
}

// clean deletes Jobs, after asking the API server whether their node refers to them: the cache may not know yet.
func (r *reconciler) clean(ctx context.Context, names []string) error {
	for _, name := range names {
		job := &batchv1.Job{}
		node := &corev1.Node{}
		err := r.client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}, job)
		if err == nil {
			err = client.IgnoreNotFound(r.live.Get(ctx, client.ObjectKey{Name: job.Spec.Template.Spec.NodeName}, node))
		}
		if err == nil && kube.NodeOf(node).Mark.Job != name {
			err = r.client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
