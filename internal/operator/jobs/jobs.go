// Package jobs is what the operator's Jobs share: their pod, and reading how they ended.
package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ManagedByLabel is Manager on all work that the operator makes, and its cache holds no other.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	Manager        = "outfit-operator"
)

// Settings are the same for every Job.
type Settings struct {
	// Image is the operator's own, which has all of Outfit's programs.
	Image      string
	PullSecret string
	// Env has the proxies.
	Env []corev1.EnvVar
}

// Pod returns one that runs a program of the image once.
func (s Settings) Pod(program string, args []string) corev1.PodSpec {
	literal := make([]string, len(args))
	for i, arg := range args {
		literal[i] = strings.ReplaceAll(arg, "$", "$$") // or the kubelet would expand $(NAME)
	}
	pod := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		Containers: []corev1.Container{{
			Name: "outfit", Image: s.Image, Command: []string{program}, Args: literal, Env: slices.Clone(s.Env),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
	if s.PullSecret != "" {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: s.PullSecret}}
	}
	return pod
}

// End is how a Job ended.
type End struct {
	Succeeded bool
	// Disrupted means that its pod was evicted or deleted, which is no fault of the work.
	Disrupted bool
	Message   string
}

// EndOf returns nil for a Job that hasn't ended. A failure has its last pod's own words.
//
//nolint:nilnil // as said
func EndOf(ctx context.Context, live client.Reader, job *batchv1.Job) (*End, error) {
	at := slices.IndexFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	if at < 0 {
		return nil, nil
	}
	condition := job.Status.Conditions[at]
	if condition.Type == batchv1.JobComplete {
		return &End{Succeeded: true}, nil
	} else if condition.Reason == batchv1.JobReasonDeadlineExceeded {
		return &End{Message: "its Job didn't end before its deadline; if it never started, the Job's events say why"}, nil
	}
	var pods corev1.PodList
	if err := live.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)}); err != nil {
		return nil, err
	} else if len(pods.Items) == 0 {
		return &End{Disrupted: true, Message: "its pod went away: " + condition.Message}, nil
	}
	last := slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	end := &End{Message: cmp.Or(last.Status.Message, condition.Message), Disrupted: slices.ContainsFunc(last.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})}
	for _, container := range last.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil && !end.Disrupted {
			end.Message = cmp.Or(ended.Message, fmt.Sprintf("its container ended with code %d (%s)", ended.ExitCode, ended.Reason))
		}
	}
	return end, nil
}
