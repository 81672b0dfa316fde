package executor

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// ownerOf returns an object whose prepare, named "attempt", is in a phase.
func ownerOf(phase api.Phase) *api.MirroredImage {
	owner := &api.MirroredImage{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"}}
	_ = json.Unmarshal([]byte(`[{"name": "upstream-login"}]`), &owner.Spec.PullSecrets)
	owner.Status.Digests = []api.DigestStatus{{Prepare: &api.Attempt{WorkflowName: "attempt", Phase: phase}}}
	return owner
}

func TestOnlyAPrepareIsGivenThePullSecrets(t *testing.T) {
	for _, kind := range []Kind{Jobs{}, Workflows{}} {
		for _, step := range stage.Kinds() {
			work, err := kind.Build(ownerOf(api.PhasePending), "attempt", stage.Task{Kind: step})
			if err != nil {
				t.Fatal(err)
			}
			data, _ := json.Marshal(work)
			if given := strings.Contains(string(data), "upstream-login"); given != (step == stage.Prepare) {
				t.Errorf("%T for %s: %s", kind, step, data)
			}
		}
	}
}

func TestAWorkflowsEndTellsAnOutageFromAFailure(t *testing.T) {
	for _, c := range []struct {
		phase, message string
		age            time.Duration
		want           stage.Result
	}{
		{"", "", 0, ""},
		{"", "", 2 * time.Hour, stage.Failed},
		{"Running", "", 2 * time.Hour, ""},
		{"Succeeded", "", 0, stage.Succeeded},
		{"Error", "pod deleted", 0, stage.Unavailable},
		{"Failed", "Error (exit code 1): outfit stage unavailable: 503", 0, stage.Unavailable},
		{"Failed", "outfit stage failed: the log says pod deleted", 0, stage.Failed},
		{"Failed", "", 0, stage.Failed},
	} {
		work := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"phase": c.phase, "message": c.message}}}
		work.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-c.age)))
		var got stage.Result
		if outcome := (Workflows{Deadline: time.Hour}).outcomeOf(work); outcome != nil {
			got = outcome.Result
		}
		if got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

// apiServer has one Job, which its cache doesn't list yet, and no Secret.
type apiServer struct {
	client.Client
	job *batchv1.Job
	err error
}

func (apiServer) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func (s apiServer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if s.err != nil {
		return s.err
	}
	if job, isJob := into.(*batchv1.Job); isJob && s.job != nil {
		*job = *s.job
		return nil
	}
	return apierrors.NewNotFound(corev1.Resource("any"), key.Name)
}

func TestTheActiveAttemptIsMissingOnlyIfTheAPIServerSaysSo(t *testing.T) {
	owner := ownerOf(api.PhaseRunning)
	own := &batchv1.Job{ObjectMeta: metadataOf(owner, "attempt", stage.Prepare)}
	for name, c := range map[string]struct {
		server                  apiServer
		exists, foreign, failed bool
	}{
		"not cached yet":  {server: apiServer{job: own}, exists: true},
		"someone else's":  {server: apiServer{job: &batchv1.Job{}}, exists: true, foreign: true},
		"gone":            {},
		"the server down": {server: apiServer{err: errors.New("down")}, failed: true},
	} {
		remote := &Remote{Kind: Jobs{}, Client: c.server, Live: c.server, Inline: &Inline{}}
		observed, err := remote.Observe(t.Context(), owner)
		work, exists := observed["attempt"]
		if exists != c.exists || work.Foreign != c.foreign || (err != nil) != c.failed {
			t.Errorf("%s: got %v, %v", name, observed, err)
		}
	}
}

func TestAnInlineAttemptRunsOnceAndOnlyAfterItIsRecorded(t *testing.T) {
	synctest.Test(t, runInline)
}

func runInline(t *testing.T) {
	changed := make(chan types.NamespacedName, 10)
	inline := &Inline{Secrets: apiServer{}, Changed: func(key types.NamespacedName) { changed <- key }}
	outcome := func(phase api.Phase) *stage.Outcome {
		observed, _ := inline.Observe(t.Context(), ownerOf(phase))
		return observed["attempt"].Outcome
	}
	for range 2 {
		if err := inline.Start(t.Context(), ownerOf(api.PhasePending), "attempt", stage.Task{Kind: stage.Prepare}); err != nil {
			t.Fatal(err)
		}
	}
	outcome(api.PhasePending)
	synctest.Wait()
	if got := outcome(api.PhasePending); got != nil || len(changed) != 1 {
		t.Errorf("before it was recorded: %v, after %d changes", got, len(changed))
	}
	outcome(api.PhaseRunning)
	synctest.Wait()
	if got := outcome(api.PhaseRunning); got == nil || got.Result != stage.Unavailable || len(changed) != 2 {
		t.Errorf("with its pull secret missing: %v, after %d changes", got, len(changed))
	}
}
