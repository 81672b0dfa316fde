package mirror

import (
	"context"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/kube/operator/executor"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
)

func TestAnObjectMayTightenThePolicyButLoosenItOnlyIfAllowed(t *testing.T) {
	own := policy.Policy{RejectAtOrAbove: policy.High}
	loose := api.Policy{
		RejectAtOrAbove: "critical",
		OnlyFixable:     new(true),
		Waivers:         []api.Waiver{{ID: "CVE-1", Until: "2027-01-01"}},
	}

	got, overruled := effectivePolicy(own, loose, false)
	if got.RejectAtOrAbove != policy.High || got.OnlyFixable || len(got.Waivers) > 0 ||
		!strings.Contains(overruled, "rejectAtOrAbove, onlyFixable and waivers") {
		t.Errorf("not allowed: got %+v, %q", got, overruled)
	}
	got, overruled = effectivePolicy(own, loose, true)
	if got.RejectAtOrAbove != policy.Critical || !got.OnlyFixable || len(got.Waivers) != 1 || overruled != "" {
		t.Errorf("allowed: got %+v, %q", got, overruled)
	}
	own.OnlyFixable = true
	got, overruled = effectivePolicy(own, api.Policy{RejectAtOrAbove: "low", OnlyFixable: new(false)}, false)
	if got.RejectAtOrAbove != policy.Low || got.OnlyFixable || overruled != "" {
		t.Errorf("tightened: got %+v, %q", got, overruled)
	}
}

func TestOneObjectsWaiversNeverReachAnother(t *testing.T) {
	own := policy.Policy{Waivers: make([]policy.Waiver, 0, 4)}
	first, _ := effectivePolicy(own, api.Policy{Waivers: []api.Waiver{{ID: "CVE-1"}}}, true)
	effectivePolicy(own, api.Policy{Waivers: []api.Waiver{{ID: "CVE-2"}}}, true)
	if first.Waivers[0].ID != "CVE-1" {
		t.Errorf("the first object now has %v", first.Waivers)
	}
}

func TestAStatusSaysWhyAFindingDoesNotApplyAndCountsItApart(t *testing.T) {
	ruledOut := policy.Finding{ID: "CVE-1", Package: "p", Severity: policy.Critical, NotAffected: "it is for Windows"}
	findings := []policy.Finding{{ID: "CVE-2", Blocking: true}, ruledOut, ruledOut}
	if got := notApplicable(findings); !slices.Equal(got, []string{"CVE-1 in p doesn't apply: it is for Windows"}) {
		t.Errorf("it says %q", got)
	}
	if got := count(findings); got != (api.Findings{Unrated: 1, Blocking: 1, NotAffected: 2}) {
		t.Errorf("it counts %+v", got)
	}
}

// apiServer has some pods, and an object at the version "2".
type apiServer struct {
	client.Client
	pods []corev1.Pod
}

func (s apiServer) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*corev1.PodList).Items = s.pods
	return nil
}

func (apiServer) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.SetResourceVersion("2")
	return nil
}

func newReconciler(server apiServer) *reconciler {
	return &reconciler{client: server, live: server, inline: &executor.Inline{}, memories: map[types.NamespacedName]*memory{}}
}

func TestARetiringDigestIsInUseWhileAPodReallyRunsIt(t *testing.T) {
	const repository = "gate.example.com/mirror/shop/web"
	old := "sha256:" + strings.Repeat("1", 64)
	other := "sha256:" + strings.Repeat("2", 64)
	object := &api.MirroredImage{}
	object.Status.Digests = []api.DigestStatus{{Digest: old, Tag: "1"}}
	for name, c := range map[string]struct {
		image, running string
		phase          corev1.PodPhase
		uses           bool
	}{
		"by digest":                   {repository + "@" + old, "", corev1.PodPending, true},
		"by its tag, not yet pulled":  {repository + ":1", "", corev1.PodPending, true},
		"by a tag that has moved on":  {repository + ":2", old, corev1.PodRunning, true},
		"by its tag, running another": {repository + ":1", other, corev1.PodRunning, false},
		"from another repository":     {repository + "2@" + old, "", corev1.PodRunning, false},
		"after it has ended":          {repository + "@" + old, old, corev1.PodSucceeded, false},
	} {
		pod := &corev1.Pod{}
		pod.Name = "pod"
		pod.Spec.Containers = []corev1.Container{{Name: "c", Image: c.image}}
		pod.Status.Phase = c.phase
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", ImageID: repository + "@" + c.running}}
		slim, _ := SlimPod(pod)
		users, err := newReconciler(apiServer{pods: []corev1.Pod{*slim.(*corev1.Pod)}}).usersOf(t.Context(), object, repository)
		if (users[old] != "") != c.uses || err != nil {
			t.Errorf("%s: got %v, %v", name, users, err)
		}
	}
}

func TestNothingIsStartedOrCleanedForAStaleCopyOfAnObject(t *testing.T) {
	for _, actions := range []lifecycle.Actions{{Start: &lifecycle.Start{}}, {Clean: []string{"attempt"}}} {
		var current []bool
		for _, cached := range []string{"1", "2"} {
			object := &api.MirroredImage{}
			object.ResourceVersion = cached
			is, err := newReconciler(apiServer{}).store(t.Context(), object, object.Status, actions)
			if err != nil {
				t.Fatal(err)
			}
			current = append(current, is)
		}
		if !slices.Equal(current, []bool{false, true}) {
			t.Errorf("%+v: got %v", actions, current)
		}
	}
}

func TestAnObjectThatWasRecreatedInheritsNothing(t *testing.T) {
	r := newReconciler(apiServer{})
	object := &api.MirroredImage{}
	object.UID = "first"
	r.memoryOf(object).superseded = "1"
	if r.memoryOf(object).superseded != "1" {
		t.Error("the same object was forgotten")
	}
	object.UID = "second"
	if r.memoryOf(object).superseded != "" {
		t.Error("the new object has the old one's memory")
	}
}
