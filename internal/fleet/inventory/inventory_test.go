package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

type site struct {
	*fleettest.Site
	t *testing.T
}

// newSite has the images 1, 2 and 3, and a module app that uses the first.
func newSite(t *testing.T, nodes ...string) site {
	t.Parallel()
	s := site{fleettest.New(t), t}
	for _, tag := range []string{"1", "2", "3"} {
		s.Image(tag, "lib"+tag)
	}
	s.App("1")
	s.Declare(nodes...)
	return s
}

// apply returns the number of steps.
func (s site) apply(names ...string) int {
	r := imagetest.Must(rollout.Start(s.t.Context(), s.Open(), names, rollout.ToApply))
	defer r.Close()
	p := imagetest.Must(r.Plan(s.t.Context(), func([]gate.Result) {}))
	steps, _ := imagetest.Must(r.Apply(s.t.Context(), p, rollout.Options{Batch: 1})).Changes()
	return steps
}

func (s site) copyFolder(from, to string) {
	s.Remove(to)
	imagetest.Check(os.CopyFS(s.Path(to), os.DirFS(s.Path(from))))
}

func (s site) requireStates(status FleetStatus, want ...State) {
	s.t.Helper()
	var got []State
	for _, node := range status.Nodes {
		got = append(got, node.State)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the states are %v, want %v", got, want)
	}
}

func TestStatusTellsEachNodeApartAndOutlastsOneThatFails(t *testing.T) {
	s := newSite(t, "a=app", "b=app", "c=app", "d=app")
	s.apply("a", "b", "d")
	s.Write("b/app/tag", "edited")
	s.Remove("d")
	s.Advise("SAMPLE-1", "lib1")
	status, err := Status(t.Context(), s.Open(), nil)
	fleettest.RequireError(t, err, fault.Failed, "node d: it has lost the key")
	s.requireStates(status, OK, Drifted, NotApplied, Unknown)
	problems := status.Problems()
	if len(problems) != 4 || !strings.Contains(problems[3], "is rejected: SAMPLE-1") {
		t.Errorf("got %q", problems)
	}
}

func TestRecoveryCatchesUpWithANodeThatIsAhead(t *testing.T) {
	s := newSite(t, "a=app")
	s.apply()
	s.copyFolder(state.Folder, "older")
	s.App("2")
	s.apply()
	s.copyFolder("older", state.Folder)
	s.requireStates(imagetest.Must(Status(t.Context(), s.Open(), nil)), Ahead)

	recovery := imagetest.Must(Recover(t.Context(), s.OpenBare(project.Salvaged), ""))
	if !recovery.Nodes[0].Restored || recovery.Nodes[0].Release.Number != 2 || recovery.Backup == "" {
		t.Errorf("got %+v", recovery)
	}
	s.requireStates(imagetest.Must(Status(t.Context(), s.Open(), nil)), OK)
}

func TestALostStateIsRecoveredWithItsCredentials(t *testing.T) {
	s := newSite(t, "a=db", "b=web")
	s.Module("db", "provides: [database]\ngrants: {database: /grants}\ninstall: []")
	s.Module("web", "requires: [database]\nsecrets: {database: /secret}\ninstall: []")
	s.apply()
	s.Remove(state.Folder)
	imagetest.Must(Recover(t.Context(), s.OpenBare(project.Salvaged), ""))
	if steps := s.apply(); steps != 0 {
		t.Errorf("the next apply has %d steps", steps)
	}
	if again := imagetest.Must(Recover(t.Context(), s.OpenBare(project.Salvaged), "")); len(again.Files) > 0 {
		t.Errorf("a second recovery changes %v", again.Files)
	}
}

func TestRecoveryChangesNothingUnlessEveryNodeAnswers(t *testing.T) {
	s := newSite(t, "a=app", "b=app")
	s.apply()
	s.Remove(state.NodeFile("a"))
	s.Remove("b")
	_, err := Recover(t.Context(), s.OpenBare(project.Salvaged), "")
	fleettest.RequireError(t, err, fault.Failed, "nothing was recovered")
	if s.Read(state.NodeFile("a")) != "" {
		t.Error("the node that answered was recovered")
	}
}

func TestTheAuditSaysWhatRunsWhatIsKeptAndWhatIsPlanned(t *testing.T) {
	s := newSite(t, "a=app")
	s.apply()
	s.App("2")
	s.apply()
	s.App("3")
	s.Advise("SAMPLE-1", "lib1")
	s.Remove("a") // it asks no node
	audit := imagetest.Must(Audit(t.Context(), s.Open()))
	var got []string
	for _, image := range audit.Images {
		for _, place := range image.Places {
			got = append(got, fmt.Sprint(place.Presence, " ", place.Release, " ", image.Verdict))
		}
	}
	slices.Sort(got)
	want := []string{"kept 1 rejected", "planned 0 accepted", "running 2 accepted"}
	if !slices.Equal(got, want) || len(audit.Gaps) > 0 {
		t.Errorf("got %q with the gaps %q, want %q", got, audit.Gaps, want)
	}
}

// withUnneededImage has image 1 only for a rollback, 2 on the node and in the lock, and 3 only in the store.
func withUnneededImage(t *testing.T) site {
	s := newSite(t, "a=app")
	s.apply()
	s.App("3")
	f := s.Open()
	_, _, err := f.Gate.LockAndMirror(t.Context(), f.Project, f.Project.Images(), nil)
	imagetest.Check(err)
	s.App("2")
	s.apply()
	return s
}

func (s site) prune(confirm func(*prune.Plan) error) (PruneResult, error) {
	s.Close()
	s.Alone = true
	open := func(context.Context) (*fleet.Fleet, error) { return s.Open(), nil }
	return Prune(s.t.Context(), PruneOptions{Folder: s.Folder, Progress: s.Progress, Open: open, Confirm: confirm})
}

func TestPruneRemovesOnlyWhatNothingNeedsAndOnlyIfConfirmed(t *testing.T) {
	s := withUnneededImage(t)
	declined := errors.New("no")
	result, err := s.prune(func(*prune.Plan) error { return declined })
	if !errors.Is(err, declined) || result.Started || len(result.Images) == 0 {
		t.Fatalf("got %+v and %v", result, err)
	}
	unneeded := s.Image("3", "lib3")
	removed := imagetest.Must(s.prune(nil)).Images
	for _, image := range removed {
		if image.Digest != unneeded || image.Outcome != prune.Removed {
			t.Errorf("got %+v", image)
		}
	}
	if left := imagetest.Must(s.prune(nil)).Images; len(removed) != len(result.Images) || len(left) > 0 {
		t.Errorf("%d of %d were removed, and %d are left", len(removed), len(result.Images), len(left))
	}
}

func TestPruneAsksTheNodesAgainAfterTheUser(t *testing.T) {
	s := withUnneededImage(t)
	result, err := s.prune(func(*prune.Plan) error {
		s.Remove("a")
		return nil
	})
	fleettest.RequireError(t, err, fault.Failed, "nothing was removed")
	if result.Started {
		t.Error("the plan was run")
	}
}

func TestOnlyANodeWithAnAttestationFileCanBeAttested(t *testing.T) {
	s := newSite(t, "a")
	_, err := Attest(t.Context(), s.Open(), nil)
	fleettest.RequireError(t, err, fault.Invalid, "no node has an attestation")
	_, err = Attest(t.Context(), s.Open(), []string{"a"})
	fleettest.RequireError(t, err, fault.Invalid, "the node a has no attestation")
	s.Write("a.attestation.json", "mine")
	_, err = Record(t.Context(), s.Open(), "a", false)
	fleettest.RequireError(t, err, fault.Invalid, "a.attestation.json exists")
}
