package mirror

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/kube/operator/executor"
	"github.com/outfit/outfit/internal/kube/operator/worker"
)

const parallelObjects = 8

// Options are the operator's settings.
type Options struct {
	Gate           *worker.Runner
	Registry       string
	Policy         policy.Policy
	AllowLoosening bool
	// Kind is nil for the inline executor.
	Kind executor.Kind
	// PollInterval is how often to look for changes that send no event, such as new advisories.
	PollInterval time.Duration
	// RescanInterval is how often every digest is judged again, changed or not.
	RescanInterval time.Duration
	// Deadline bounds one attempt or scan.
	Deadline time.Duration
}

func (o Options) maxBackOff() time.Duration { return 5 * o.PollInterval }

// Setup adds the controller to a manager. ctx must last as long as that.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	wakes := make(chan event.TypedGenericEvent[types.NamespacedName], 1024)
	wake := func(key types.NamespacedName) {
		select {
		case wakes <- event.TypedGenericEvent[types.NamespacedName]{Object: key}:
		case <-ctx.Done():
		}
	}
	r := &reconciler{
		Options:  options,
		client:   mgr.GetClient(),
		live:     mgr.GetAPIReader(),
		recorder: mgr.GetEventRecorder("outfit-operator"),
		inline:   &executor.Inline{Gate: options.Gate, Secrets: mgr.GetAPIReader(), Deadline: options.Deadline, Changed: wake},
		scans:    newScanQueue(options, wake),
		memories: map[types.NamespacedName]*memory{},
	}
	toRequest := func(_ context.Context, key types.NamespacedName) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: key}}
	}
	builder := ctrl.NewControllerManagedBy(mgr).For(&api.MirroredImage{}).
		WatchesRawSource(source.Channel(wakes, handler.TypedEnqueueRequestsFromMapFunc(toRequest))).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: parallelObjects,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second/10, options.maxBackOff()),
		})
	r.executor = r.inline
	if options.Kind != nil {
		remote := &executor.Remote{Kind: options.Kind, Client: r.client, Live: r.live, Inline: r.inline}
		if err := remote.Index(ctx, mgr.GetFieldIndexer()); err != nil {
			return err
		}
		r.executor = remote
		builder = builder.Owns(options.Kind.New())
	}
	var err error
	r.metrics, err = registerMetrics(ctx, r.client)
	if err != nil {
		return err
	}
	if err := indexPods(ctx, mgr.GetFieldIndexer(), options.Registry); err != nil {
		return err
	}
	if err := mgr.Add(manager.RunnableFunc(r.keepCurrent)); err != nil {
		return err
	}
	return builder.Complete(r)
}
