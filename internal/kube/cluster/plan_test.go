package cluster

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAnotherReferenceForTheSameImageVersionIsRefused(t *testing.T) {
	for reference, want := range map[string]upgrade.Outcome{"": upgrade.Current, "os:1": upgrade.Current, "os:fixed": upgrade.Refused} {
		u := &Upgrade{}
		u.Image.Outcome = upgrade.Current
		u.target.Image = spec.ClusterImage{Reference: reference}
		u.refuseChangedTarget(upgrade.Target{Image: "os:1"})
		if refused := fault.KindOf(u.Refusal()) == fault.Refused; u.Image.Outcome != want || refused != (want == upgrade.Refused) {
			t.Errorf("%q: got %s, and %v", reference, u.Image.Outcome, u.Refusal())
		}
	}
}

func TestThePlanNamesThePodsThatHoldADrainOrLoseScratchData(t *testing.T) {
	const (
		owned    = `"ownerReferences": [{"kind": "Job", "controller": true}]`
		emptyDir = `"spec": {"nodeName": "a", "volumes": [{"emptyDir": {}}]}`
		pods     = `{"items": [
			{"metadata": {"namespace": "n", "name": "bare"}, "spec": {"nodeName": "a"}},
			{"metadata": {"namespace": "n", "name": "cache", ` + owned + `}, ` + emptyDir + `},
			{"metadata": {"name": "quiet-app", ` + owned + `}, "spec": {"nodeName": "a"}},
			{"metadata": {"name": "quiet-stage", "labels": {"outfit.dev/stage": "prepare"}, ` + owned + `}, ` + emptyDir + `},
			{"metadata": {"name": "quiet-finished"}, "status": {"phase": "Failed"}, ` + emptyDir + `},
			{"metadata": {"name": "quiet-unscheduled"}}]}`
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, cmp.Or(map[string]string{"/api/v1/pods": pods}[r.URL.Path], "{}"))
	}))
	defer server.Close()
	var said strings.Builder
	imagetest.Check(openAt(t, server.URL, &said).warnOfBlockers(t.Context(), snapshot{}))
	for _, want := range []string{"safe-to-evict=true\n  n/bare on a: no controller", "emptyDir data of these pods\n  n/cache on a\n"} {
		if !strings.Contains(said.String(), want) || strings.Contains(said.String(), "quiet") {
			t.Errorf("want %q and no quiet pod in\n%s", want, &said)
		}
	}
}

func TestARetryNeedsAFailedNode(t *testing.T) {
	u := &Upgrade{target: UpgradeTarget{Retry: true}}
	cluster := snapshot{stored: &api.NodeVersion{}, Cluster: upgrade.Cluster{Nodes: []upgrade.Node{{Name: "a"}, {Name: "b"}}}}
	if err := u.planBudgetAndRetry(cluster); fault.KindOf(err) != fault.Invalid {
		t.Errorf("got %v", err)
	}
	cluster.Nodes[1].Mark.Phase = upgrade.Failed
	imagetest.Check(u.planBudgetAndRetry(cluster))
	if !slices.Equal(u.Changes, []string{"~ try b again"}) || u.nodeVersion(cluster).Annotations[api.RetryAnnotation] == "" {
		t.Errorf("the changes are %q", u.Changes)
	}
}

func TestOnlyWhatWasAgreedAndStillHoldsIsWritten(t *testing.T) {
	current := version.MustParse("1.33.0")
	cluster := snapshot{Cluster: upgrade.Cluster{ControlPlane: current, Nodes: []upgrade.Node{{Name: "a", Ready: true, Kubelet: current}}}}
	for name, c := range map[string]struct {
		to      string
		agreed  upgrade.Outcome
		written bool
	}{
		"agreed":                 {"1.34.0", upgrade.Proceed, true},
		"refused in the plan":    {"1.34.0", upgrade.Refused, false},
		"refused since the plan": {"1.35.0", upgrade.Proceed, false},
	} {
		u := &Upgrade{request: upgrade.Request{Kubernetes: version.MustParse(c.to)}}
		u.Kubernetes.Outcome = c.agreed
		(&Cluster{Progress: progress.NewLines(io.Discard)}).decideAgain(u, cluster, u.Decision)
		if written := u.nodeVersion(cluster) != nil; written != c.written {
			t.Errorf("%s: written is %t, after %+v", name, written, u.Kubernetes)
		}
	}
}

func TestANewAttestationKeepsTheOldOneAndTheSalt(t *testing.T) {
	stored := &corev1.ConfigMap{Data: map[string]string{}}
	apply := func(digit string) []string {
		text := fmt.Sprintf(`{"measurements": {"4": {"expected": %q}}}`, strings.Repeat(digit, 64))
		config := imagetest.Must(attestation.Parse("attestation.json", []byte(text)))
		lines := imagetest.Must(ApplyAttestation(config).apply(stored))
		stored.ResourceVersion = "1"
		return lines
	}
	apply("a")
	first := stored.Data[configKey]
	salt := string(stored.BinaryData[saltKey])
	if lines := apply("b"); len(lines) != 2 || stored.Data[backupKey] != first {
		t.Errorf("the changes are %q, and the backup is %q", lines, stored.Data[backupKey])
	}
	if len(salt) != 32 || string(stored.BinaryData[saltKey]) != salt {
		t.Error("the salt is missing, or has changed")
	}
	if lines := apply("b"); len(lines) > 0 {
		t.Errorf("an equal configuration changes %q", lines)
	}
}

func TestAnAPIServerArgumentIsNamedOnce(t *testing.T) {
	for want, change := range map[string]APIServerChange{
		"the argument audit is named twice": {RemoveArgs: []string{"--audit"}},
		"by its name alone":                 {RemoveArgs: []string{"other=1"}},
	} {
		if err := change.Read([]string{"audit=on"}, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLongNamesStayDistinctWithinTheirLimits(t *testing.T) {
	long := strings.Repeat("a", 253)
	if a, b := fileName("shop", long+"1"), fileName("shop", long+"2"); a == b || len(a) > 255 {
		t.Errorf("the files are %s and %s", a, b)
	}
	if a, b := objectName(long+"1"), objectName(long+"2"); a == b || len(a) > 63 {
		t.Errorf("the objects are %s and %s", a, b)
	}
}
