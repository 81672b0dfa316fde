package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/operator/jobs"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// maxReason is the end of a failed step's output, which goes into an annotation and the status.
const maxReason = 1500

type snapshot struct {
	upgrade.World
	// wanted is nil without a NodeVersion. Nodes that are being upgraded then finish, and are uncordoned.
	wanted     *api.NodeVersion
	nodes      []corev1.Node
	components []upgrade.Component
}

// observe also evicts from the nodes that are being drained, since only trying tells which pods stay.
func (r *reconciler) observe(ctx context.Context, from client.Reader) (*snapshot, error) {
	s := &snapshot{
		wanted: &api.NodeVersion{},
		World: upgrade.World{
			Now:          time.Now().UTC(),
			DrainTimeout: r.DrainTimeout,
			StepTimeout:  r.StepTimeout,
			Jobs:         map[string]upgrade.Job{},
			Staying:      map[string]string{},
		},
	}
	if err := from.Get(ctx, client.ObjectKey{Name: api.NodeVersionName}, s.wanted); apierrors.IsNotFound(err) {
		s.wanted = nil
	} else if err != nil {
		return nil, err
	}
	err := r.observeCluster(ctx, from, s)
	if err == nil {
		err = r.observeJobs(ctx, from, s)
	}
	if err != nil || len(s.UnderWay()) == 0 {
		return s, err
	}
	err = r.observeComponents(ctx, s)
	for _, n := range s.Nodes {
		if err == nil && n.Mark.Phase == upgrade.Draining && n.Mark.Target == s.Target.ID() && n.Cordoned {
			s.Staying[n.Name], err = r.drain(ctx, n.Name)
		}
	}
	return s, err
}

func (r *reconciler) observeCluster(ctx context.Context, from client.Reader, s *snapshot) error {
	info, err := r.server.ServerVersion()
	if err != nil {
		return err
	}
	var nodes corev1.NodeList
	var pods corev1.PodList
	answered, err := version.Parse(info.GitVersion)
	err = errors.Join(err, from.List(ctx, &nodes),
		r.live.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem),
			&client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: kube.ControlPlanePods}}))
	s.nodes = nodes.Items
	if err == nil {
		s.Cluster, err = kube.ClusterOf(answered, s.nodes, pods.Items, s.wanted)
	}
	return err
}

func (r *reconciler) observeJobs(ctx context.Context, from client.Reader, s *snapshot) error {
	var list batchv1.JobList
	if err := from.List(ctx, &list, client.InNamespace(metav1.NamespaceSystem), client.HasLabels{kube.StayLabel}); err != nil {
		return err
	}
	for i := range list.Items {
		job := &list.Items[i]
		state, err := jobs.StateOf(ctx, r.live, job)
		if err != nil {
			return err
		}
		seen := upgrade.Job{Ended: state.Ended, Hindrance: state.Hindrance}
		if state.Ended && !state.Succeeded {
			seen.Failure = fmt.Sprintf("%s\n  its whole log: kubectl logs -n %s job/%s",
				lastLineFirst(state.Message), job.Namespace, job.Name)
		}
		s.Jobs[job.Name] = seen
	}
	return nil
}

// lastLineFirst leads with the step's own error, which is all that `kubectl get` shows.
func lastLineFirst(log string) string {
	lines := strings.Split(strings.ToValidUTF8(strings.TrimSpace(log[max(len(log)-maxReason, 0):]), ""), "\n")
	if len(log) > maxReason && len(lines) > 1 {
		lines = lines[1:]
	}
	last := len(lines) - 1
	return strings.Join(append([]string{strings.TrimPrefix(lines[last], "error: ")}, lines[:last]...), "\n  | ")
}

func (r *reconciler) observeComponents(ctx context.Context, s *snapshot) error {
	if s.Target.Components == "" {
		return nil
	}
	var stored corev1.ConfigMap
	err := r.live.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: s.Target.Components}, &stored)
	if err == nil {
		s.components, err = upgrade.DecodeComponents(stored.Name, stored.Data, s.Target.Kubernetes)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil {
		s.Unusable = fmt.Sprintf("the components in the ConfigMap kube-system/%s can't be used: %v", s.Target.Components, err)
	}
	return nil
}
