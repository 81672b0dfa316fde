package rollout

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

func (r *reconciler) writeStatus(ctx context.Context, s *snapshot, report upgrade.Report, refusal error) error {
	wanted := s.wanted
	if wanted == nil {
		return nil
	} else if refusal != nil && report.Hold == "" {
		report.Message = refusal.Error()
	}
	status := api.NodeVersionStatus{
		ObservedGeneration:          wanted.Generation,
		Conditions:                  wanted.Status.DeepCopy().Conditions,
		LastHandledRetry:            wanted.Annotations[api.RetryAnnotation],
		Message:                     report.Message,
		ActiveClusterVersionUpgrade: report.Kubernetes,
		UpToDate:                    report.UpToDate,
		Outdated:                    report.Outdated,
		Upgrading:                   report.Upgrading,
		Failed:                      report.Failed,
	}
	status.SpentForce = wanted.Status.SpentForce
	if !s.Target.ForcedFrom.IsZero() && !report.Kubernetes {
		status.SpentForce = s.Target.Force()
	}
	outdated := len(report.Outdated)+len(report.Upgrading)+len(report.Failed) > 0
	reason := "UpToDate"
	if outdated {
		reason = cmp.Or(string(report.Hold), "Progressing")
	}
	set := func(kind string, holds bool) {
		condition := metav1.Condition{
			Type:               kind,
			Status:             metav1.ConditionFalse,
			Reason:             reason,
			Message:            report.Message,
			ObservedGeneration: wanted.Generation,
		}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	set(api.ConditionOutdated, outdated)
	set(api.ConditionReady, !outdated)
	set(api.ConditionReconciling, outdated && report.Hold == "")
	set(api.ConditionStalled, report.Hold != "")
	if equality.Semantic.DeepEqual(status, wanted.Status) {
		return nil
	}
	wanted.Status = status
	return r.client.Status().Update(ctx, wanted)
}

func (r *reconciler) recordEvent(ctx context.Context, wanted *api.NodeVersion, before, after upgrade.Node) {
	phase := string(cmp.Or(after.Mark.Phase, "done"))
	kind := corev1.EventTypeNormal
	if after.Mark.Phase == upgrade.Failed {
		kind = corev1.EventTypeWarning
	}
	message := strings.TrimSuffix("the node "+after.Name+": "+phase+": "+after.Mark.Reason, ": ")
	log.FromContext(ctx).Info(message)
	if wanted != nil && before.Mark.Phase != after.Mark.Phase {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: after.Name}}
		r.recorder.Eventf(wanted, node, kind, strings.ToUpper(phase[:1])+phase[1:], "Upgrade", "%s", stage.Brief(message))
	}
}
