package jobs

import (
	"context"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type podLister struct {
	client.Reader
	pods  []corev1.Pod
	lists int
}

func (l *podLister) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	l.lists++
	list.(*corev1.PodList).Items = l.pods
	return nil
}

func ended(kind batchv1.JobConditionType, reason string) batchv1.JobStatus {
	return batchv1.JobStatus{Conditions: []batchv1.JobCondition{{
		Type:    kind,
		Status:  corev1.ConditionTrue,
		Reason:  reason,
		Message: "limit",
	}}}
}

func podIn(state corev1.ContainerState, created int64) corev1.Pod {
	var pod corev1.Pod
	pod.CreationTimestamp = metav1.NewTime(time.Unix(created, 0))
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Image: "outfit", State: state}}
	return pod
}

func exited(message string, created int64) corev1.Pod {
	return podIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled", Message: message}}, created)
}

func waiting(reason string) corev1.Pod {
	return podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}, 0)
}

func TestAJobsStateTellsAFailureFromADisruption(t *testing.T) {
	failed := ended(batchv1.JobFailed, "")
	starting := batchv1.JobStatus{Active: 1}
	evicted := exited("cut short", 0)
	evicted.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	type pods = []corev1.Pod
	for name, c := range map[string]struct {
		status batchv1.JobStatus
		pods   pods
		lists  int
		want   State
	}{
		"running":       {batchv1.JobStatus{Active: 1, Ready: new(int32(1))}, nil, 0, State{}},
		"complete":      {ended(batchv1.JobComplete, ""), nil, 0, State{Ended: true, Succeeded: true}},
		"about to fail": {ended(batchv1.JobFailureTarget, ""), nil, 0, State{}},
		"starting":      {starting, pods{waiting("ContainerCreating")}, 1, State{}},
		"with no image": {
			starting,
			pods{waiting("ErrImagePull")},
			1,
			State{Hindrance: "its Job can't pull Outfit's image outfit: ErrImagePull"},
		},
		"failed twice": {failed, pods{exited("last", 2), exited("first", 1)}, 1, State{Ended: true, Message: "last"}},
		"killed": {failed, pods{exited("", 0)}, 1, State{
			Ended:   true,
			Message: "its container ended with code 137 (OOMKilled)",
		}},
		"evicted":         {failed, pods{evicted}, 1, State{Ended: true, Disrupted: true, Message: "limit"}},
		"with a lost pod": {failed, nil, 1, State{Ended: true, Disrupted: true, Message: "its pod went away: limit"}},
	} {
		live := &podLister{pods: c.pods}
		got, err := StateOf(t.Context(), live, &batchv1.Job{Status: c.status})
		if got != c.want || err != nil || live.lists != c.lists {
			t.Errorf("%s: got %+v, %v after %d requests", name, got, err, live.lists)
		}
	}
}

func TestTheKubeletExpandsNothingInAnArgument(t *testing.T) {
	if got := (Settings{}).Pod("outfit", []string{"--tag=$(HTTPS_PROXY)"}).Containers[0].Args[0]; got != "--tag=$$(HTTPS_PROXY)" {
		t.Errorf("got %s", got)
	}
}
