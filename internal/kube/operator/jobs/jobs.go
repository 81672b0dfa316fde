// Package jobs has what the operator's Jobs share: their pod spec, and reading their state.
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

	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// ManagedByLabel is set to Manager on every Job and Workflow that the operator creates. Its cache holds no others.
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

// Pod returns the spec of a pod that runs a program of the image once.
func (s Settings) Pod(program string, args []string) corev1.PodSpec {
	literal := make([]string, len(args))
	for i, arg := range args {
		literal[i] = strings.ReplaceAll(arg, "$", "$$") // or the kubelet would expand $(NAME)
	}
	pod := corev1.PodSpec{
		RestartPolicy:                corev1.RestartPolicyNever,
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		Containers: []corev1.Container{{
			Name:                     "outfit",
			Image:                    s.Image,
			Command:                  []string{program},
			Args:                     literal,
			Env:                      slices.Clone(s.Env),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
	if s.PullSecret != "" {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: s.PullSecret}}
	}
	return pod
}

// State is a Job's progress.
type State struct {
	Ended, Succeeded bool
	// Disrupted means that its pod was evicted or deleted, which is no fault of the work.
	Disrupted bool
	// Message is why it failed, from its last pod's termination message.
	Message string
	// Hindrance says why the pod of one that hasn't ended can't start. The kubelet keeps trying.
	Hindrance string
}

// StateOf reads a Job's pods only if it has failed, or if none of them runs yet.
func StateOf(ctx context.Context, live client.Reader, job *batchv1.Job) (State, error) {
	at := slices.IndexFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	switch {
	case at < 0 && (job.Status.Active == 0 || job.Status.Ready != nil && *job.Status.Ready > 0):
		return State{}, nil
	case at < 0:
		pods, err := podsOf(ctx, live, job)
		return State{Hindrance: hindranceOf(pods)}, err
	case job.Status.Conditions[at].Type == batchv1.JobComplete:
		return State{Ended: true, Succeeded: true}, nil
	case job.Status.Conditions[at].Reason == batchv1.JobReasonDeadlineExceeded:
		return State{
			Ended:   true,
			Message: "its Job didn't end before its deadline; if it never started, the Job's events say why",
		}, nil
	default:
		pods, err := podsOf(ctx, live, job)
		return failureOf(pods, job.Status.Conditions[at]), err
	}
}

func podsOf(ctx context.Context, live client.Reader, job *batchv1.Job) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := live.List(ctx, &pods, client.InNamespace(job.Namespace),
		client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)})
	return pods.Items, err
}

// pullFailures are the kubelet's reasons for a container that waits in vain for its image.
var pullFailures = []string{
	"ErrImagePull",
	"ImagePullBackOff",
	"InvalidImageName",
	"ErrImageNeverPull",
	"RegistryUnavailable",
	"SignatureValidationFailed",
}

func hindranceOf(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, container := range pod.Status.ContainerStatuses {
			if waiting := container.State.Waiting; waiting != nil && slices.Contains(pullFailures, waiting.Reason) {
				return stage.Brief(fmt.Sprintf("its Job can't pull Outfit's image %s: %s",
					container.Image, cmp.Or(waiting.Message, waiting.Reason)))
			}
		}
	}
	return ""
}

func failureOf(pods []corev1.Pod, failed batchv1.JobCondition) State {
	if len(pods) == 0 {
		return State{Ended: true, Disrupted: true, Message: "its pod went away: " + failed.Message}
	}
	last := slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	state := State{
		Ended:   true,
		Message: cmp.Or(last.Status.Message, failed.Message),
		Disrupted: slices.ContainsFunc(last.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		}),
	}
	for _, container := range last.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil && !state.Disrupted {
			state.Message = cmp.Or(ended.Message, fmt.Sprintf("its container ended with code %d (%s)",
				ended.ExitCode, ended.Reason))
		}
	}
	return state
}
