package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/kubeadm"
	"github.com/outfit/outfit/internal/kube/operator/jobs"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// mostRestarts is for pods that a reboot ends. A step that fails isn't run again.
const mostRestarts = 6

func (r *reconciler) launch(ctx context.Context, s *snapshot, launch upgrade.Launch) error {
	step := launch.Step
	var err error
	if step.Kubernetes != "" {
		step.Components = s.components
	}
	if step.Kubernetes != "" && slices.ContainsFunc(s.Nodes, func(n upgrade.Node) bool {
		return n.Name == launch.Node && n.ControlPlane
	}) {
		err = r.configure(ctx, &step)
	}
	if err == nil {
		err = r.create(ctx, launch.Node, step)
	}
	if err != nil {
		return fmt.Errorf("the Job for %s can't be made: %s", launch.Node, err.Error()) // not wrapped, or it could be taken for a conflict
	}
	return nil
}

func (r *reconciler) configure(ctx context.Context, step *upgrade.Step) error {
	var stored corev1.ConfigMap
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: kubeadm.ConfigMap}, &stored); err != nil {
		return err
	}
	configuration, err := kubeadm.Parse(stored.Data[kubeadm.Key])
	if err != nil {
		return err
	}
	step.WithoutDNS = !configuration.HasDNS()
	if step.Check {
		configuration.SetVersion(step.Kubernetes)
		step.Configuration, err = configuration.Encode()
	}
	return err
}

// create gives the Job no owner and no deadline: either could end kubeadm halfway.
func (r *reconciler) create(ctx context.Context, node string, step upgrade.Step) error {
	encoded, err := json.Marshal(step)
	if err != nil {
		return err
	}
	pod := r.Jobs.Pod("outfit-agent", []string{"agent", upgrade.StepArgument, string(encoded)})
	pod.NodeName = node
	pod.HostPID = true
	pod.HostNetwork = true
	pod.DNSPolicy = corev1.DNSDefault
	pod.PriorityClassName = "system-node-critical"
	pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.TerminationGracePeriodSeconds = new(int64(r.StepTimeout.Seconds())) // for kubeadm to finish in
	pod.Containers[0].SecurityContext = &corev1.SecurityContext{
		Privileged: new(true),
		RunAsUser:  new(int64(0)),
		RunAsGroup: new(int64(0)),
	}
	labels := map[string]string{jobs.ManagedByLabel: jobs.Manager, kube.StayLabel: "true"}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: step.Job, Namespace: metav1.NamespaceSystem, Labels: labels},
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(mostRestarts)),
			Template:     corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action: batchv1.PodFailurePolicyActionFailJob,
				OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
					Operator: batchv1.PodFailurePolicyOnExitCodesOpIn,
					Values:   []int32{int32(fault.Failed), int32(fault.Invalid)},
				},
			}}},
		},
	}))
}
