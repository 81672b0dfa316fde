package data

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var checkedWeb = container("web", `ports: ["8080"]`, "ready: {command: exit 0}")

func requireInterruption(t *testing.T, p rollout.Plan, reason resource.StopReason, ofRunning bool) {
	t.Helper()
	steps := p.Nodes[0].Steps
	if len(steps) != 1 || steps[0].Replacement == nil {
		t.Fatalf("got %+v", steps)
	}
	if got := steps[0].Replacement; !got.Interrupts || got.Reason != reason || got.OfRunning != ofRunning {
		t.Errorf("got %+v, want an interruption for the reason %s", *got, reason)
	}
}

func TestAPlanKnowsTheVolumeOfAnImageThatTheNodeLacksAndSoDoesARollback(t *testing.T) {
	s := newSite(t)
	s.Module("app", install("plain", checkedWeb))
	s.Declare("a=app")
	for _, step := range s.apply().Nodes[0].Steps {
		if step.Replacement != nil {
			t.Errorf("nothing ran, and yet %s has %+v", step.ID, *step.Replacement)
		}
	}
	s.Module("app", install("data", checkedWeb))
	requireInterruption(t, s.apply(), resource.HasImageVolume, false)

	r := imagetest.Must(rollout.StartRollback(t.Context(), s.OpenBare(project.WithState), "", nil))
	defer r.Close()
	requireInterruption(t, imagetest.Must(r.Plan(t.Context(), func([]gate.Result) {})), resource.NodeHasRoot, false)
}

func TestStatingTheOrderRestartsNothing(t *testing.T) {
	s := newSite(t)
	s.Module("app", install("plain", container("web")))
	s.Declare("a=app")
	s.apply()
	s.Engine.Before = func(verb, name string) error {
		t.Errorf("the engine was told to %s %s", verb, name)
		return nil
	}
	s.Module("app", install("plain", container("web", "update: start-first", "replicas: 1")))
	if steps := s.apply().Nodes[0].Steps; len(steps) != 1 || steps[0].Action != plan.Record || steps[0].Replacement != nil {
		t.Errorf("got %+v", steps)
	}
	s.settled()
}

func TestReplicasAreRefusedAnImagesVolume(t *testing.T) {
	s := newSite(t)
	s.Module("db", install("data", container("server", "replicas: 2")))
	s.Declare("a=db")
	if _, err := s.try(); err == nil || !strings.Contains(err.Error(), "its 2 replicas would all write to its image's volume at /data") {
		t.Errorf("got %v", err)
	}
}

func TestANodeWithARootRunsOneContainerForReplicasWithAPort(t *testing.T) {
	s := newSite(t)
	s.Module("app", install("plain", container("web", `ports: ["8080"]`, "replicas: 2")))
	s.Declare("a=app")
	if notes := strings.Join(s.apply().Nodes[0].Notes, "\n"); !strings.Contains(notes, "app.web runs one container, not 2") {
		t.Errorf("the notes are %q", notes)
	}
	s.settled()
}
