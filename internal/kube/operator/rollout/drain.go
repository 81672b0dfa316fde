package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

func (r *reconciler) isEvicted(pod *corev1.Pod) bool {
	return kube.IsEvicted(pod, r.OwnNamespace, metav1.NamespaceSystem)
}

// leaving returns the pods that must be off a node before it is upgraded.
func (r *reconciler) leaving(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !r.isEvicted(&pod) }), err
}

// drain asks for the eviction of a node's pods, and says which are still there.
func (r *reconciler) drain(ctx context.Context, node string) (string, error) {
	pods, err := r.leaving(ctx, node)
	if err != nil {
		return "", err
	}
	var staying []string
	for i := range pods {
		pod := &pods[i]
		// It may have come since blockingPods looked.
		if why := kube.HoldsDrain(pod); why != "" {
			staying = append(staying, fmt.Sprintf("%s stays (%s)", client.ObjectKeyFromObject(pod), why))
			continue
		}
		var err error
		if pod.DeletionTimestamp == nil {
			// The UID spares a StatefulSet's next pod, which has the same name.
			err = r.evict(ctx, &policyv1.Eviction{
				ObjectMeta:    metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
				DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
			})
		}
		switch name := client.ObjectKeyFromObject(pod); {
		case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		case err == nil:
			staying = append(staying, name.String()+" is stopping")
		default:
			cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
			staying = append(staying, fmt.Sprintf("%s stays (%s)", name, cmp.Or(cause.Message, err.Error())))
		}
	}
	return text.Some(staying), nil
}

// evict doesn't wait as the server asks, since the next reconcile tries again.
func (r *reconciler) evict(ctx context.Context, eviction *policyv1.Eviction) error {
	request := r.core.Post().Namespace(eviction.Namespace).Resource("pods").Name(eviction.Name).SubResource("eviction")
	return request.Body(eviction).MaxRetries(0).Do(ctx).Error()
}

// blockingPods names the pods that would be lost on the nodes whose drain the moves begin.
func (r *reconciler) blockingPods(ctx context.Context, moves upgrade.Moves) (string, error) {
	var held []string
	for _, n := range moves.Changed {
		if n.Mark.Phase != upgrade.Draining {
			continue
		}
		pods, err := r.leaving(ctx, n.Name)
		if err != nil {
			return "", err
		}
		for _, pod := range pods {
			if why := kube.HoldsDrain(&pod); why != "" {
				held = append(held, fmt.Sprintf("%s/%s on %s (%s)", pod.Namespace, pod.Name, n.Name, why))
			}
		}
	}
	if len(held) == 0 {
		return "", nil
	}
	return fmt.Sprintf("the next drain would destroy %s; %s", text.Some(held), kube.HowToRelease), nil
}

// blockingBudgets names the budgets that would hold the drain of any outdated node for ever.
func (r *reconciler) blockingBudgets(ctx context.Context, s *snapshot) (string, error) {
	var budgets policyv1.PodDisruptionBudgetList
	if err := r.live.List(ctx, &budgets); err != nil {
		return "", err
	}
	var guarded []corev1.Pod
	listed := map[string]bool{}
	outdated := map[string]bool{}
	for _, budget := range budgets.Items {
		var pods corev1.PodList
		if !listed[budget.Namespace] {
			if err := r.live.List(ctx, &pods, client.InNamespace(budget.Namespace)); err != nil {
				return "", err
			}
		}
		listed[budget.Namespace] = true
		guarded = append(guarded, pods.Items...)
	}
	for _, n := range s.Nodes {
		outdated[n.Name] = s.Target.Needs(n)
	}
	return kube.NeverDrained(budgets.Items, guarded, s.nodes, func(pod *corev1.Pod) bool {
		return outdated[pod.Spec.NodeName] && r.isEvicted(pod)
	}), nil
}
