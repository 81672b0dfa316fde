package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// apiServer has the node "a" and Jobs of any name on it. It records what is written.
type apiServer struct {
	client.Client
	node     corev1.Node
	patchErr error
	writes   []string
	created  *batchv1.Job
}

func (s *apiServer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch into := into.(type) {
	case *corev1.Node:
		*into = s.node
	case *batchv1.Job:
		into.Name = key.Name
	default:
		return errors.New("it is forbidden")
	}
	return nil
}

func (s *apiServer) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	data, err := patch.Data(object)
	if err != nil || !strings.Contains(string(data), `"resourceVersion":"7"`) {
		return errors.New("the patch isn't tied to the version that was read")
	}
	s.writes = append(s.writes, "patch "+object.GetName())
	return s.patchErr
}

func (s *apiServer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	s.writes = append(s.writes, "create "+object.GetName())
	s.created = object.(*batchv1.Job)
	return nil
}

func (s *apiServer) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	s.writes = append(s.writes, "delete "+object.GetName())
	return nil
}

type statusWriter struct {
	client.SubResourceWriter
	server *apiServer
}

func (s *apiServer) Status() client.SubResourceWriter { return statusWriter{server: s} }

func (w statusWriter) Update(context.Context, client.Object, ...client.SubResourceUpdateOption) error {
	w.server.writes = append(w.server.writes, "status")
	return nil
}

func newCluster() (*apiServer, *reconciler, *snapshot) {
	server := &apiServer{}
	server.node.Name = "a"
	server.node.ResourceVersion = "7"
	return server, &reconciler{client: server, live: server}, &snapshot{nodes: []corev1.Node{server.node}}
}

func upgrading() upgrade.Moves {
	return upgrade.Moves{
		Changed: []upgrade.Node{{Name: "a", Cordoned: true, Mark: upgrade.Mark{Phase: upgrade.Upgrading, Job: "new"}}},
		Launch:  []upgrade.Launch{{Node: "a", Step: upgrade.Step{Job: "new", Kubernetes: "v1.35.0"}}},
		Clean:   []string{"old"},
	}
}

func TestAJobStartsOnlyOnceItsNodeIsMarked(t *testing.T) {
	server, r, s := newCluster()
	server.patchErr = errors.New("someone else wrote first")
	if _, err := r.act(t.Context(), s, upgrading()); !errors.Is(err, server.patchErr) || len(server.writes) != 1 {
		t.Errorf("got %v after %v", err, server.writes)
	}

	server, r, s = newCluster()
	refusal, err := r.act(t.Context(), s, upgrading())
	if refusal != nil || err != nil || !slices.Equal(server.writes, []string{"patch a", "create new", "delete old"}) {
		t.Fatalf("got %v and %v after %v", refusal, err, server.writes)
	}
	job := server.created
	if len(job.OwnerReferences) > 0 || job.Spec.ActiveDeadlineSeconds != nil || job.Spec.Template.Spec.NodeName != "a" {
		data, _ := json.Marshal(job)
		t.Errorf("the Job could be ended halfway, or run elsewhere: %s", data)
	}
}

func TestAControlPlaneWhoseConfigurationCannotBeReadGetsNoJob(t *testing.T) {
	server, r, s := newCluster()
	s.Nodes = []upgrade.Node{{Name: "a", ControlPlane: true}}
	refusal, err := r.act(t.Context(), s, upgrading())
	if refusal == nil || err != nil || server.created != nil {
		t.Errorf("got %v and %v after %v", refusal, err, server.writes)
	}
}

func TestAJobThatItsNodeHasComeToReferToIsKept(t *testing.T) {
	server, r, _ := newCluster()
	kube.SetNode(&server.node, upgrading().Changed[0])
	if err := r.clean(t.Context(), []string{"new", "old"}); err != nil || !slices.Equal(server.writes, []string{"delete old"}) {
		t.Errorf("got %v after %v", err, server.writes)
	}
}

func TestTheConditionsFollowTheReportAndAreWrittenOnce(t *testing.T) {
	for want, report := range map[string]upgrade.Report{
		"Ready":                {UpToDate: []string{"a"}},
		"Outdated Reconciling": {Upgrading: []string{"a"}},
		"Outdated Stalled":     {Failed: []string{"a"}, Hold: upgrade.NodeFailed},
	} {
		server, r, s := newCluster()
		s.wanted = &api.NodeVersion{}
		for range 2 {
			if err := r.writeStatus(t.Context(), s, report, nil); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for _, c := range s.wanted.Status.Conditions {
			if c.Status == "True" {
				got = append(got, c.Type)
			}
		}
		if strings.Join(got, " ") != want || len(server.writes) != 1 {
			t.Errorf("%v are true after %v, want %s", got, server.writes, want)
		}
	}
}

func TestAFailureLeadsWithTheStepsOwnError(t *testing.T) {
	got := lastLineFirst(strings.Repeat("é", maxReason) + "\n+ kubeadm upgrade\nerror: it timed out\n")
	if want := "it timed out\n  | + kubeadm upgrade"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
