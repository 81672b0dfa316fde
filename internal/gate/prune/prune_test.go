package prune_test

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// afterReleases mirrors one version of the image "app" after another. The lock has the last.
func afterReleases(t *testing.T, tags ...string) (f *fleet.Fleet, versions []digest.Digest) {
	s := fleettest.New(t)
	for _, tag := range tags {
		versions = append(versions, s.Image(tag, "a"))
		s.Write(project.File, "{outfit: 1, name: p, gate: {advisories: [advisories]}, images: {app: 'oci:layout:"+tag+"'}}")
		f = s.Open()
		pins := imagetest.Must(f.Gate.Pinner(f.Project).Lock(t.Context(), nil))
		imagetest.Check(gate.Refusal(imagetest.Must(f.Gate.Mirror(t.Context(), pins, f.Project.Images(), nil))))
	}
	return f, versions
}

func TestOnlyWhatNeitherTheLockNorANodeNeedsIsRemoved(t *testing.T) {
	f, versions := afterReleases(t, "unused", "held", "locked")
	// A node may know an image by a name that it no longer has.
	plan := imagetest.Must(prune.NewPlan(t.Context(), f.Gate, f.Project, []resource.Image{{Name: "renamed", Digest: versions[1]}}))
	imagetest.Check(plan.Run(t.Context()))
	if len(plan.Images) != 2 || plan.Freed == 0 {
		t.Fatalf("it removed %d entries and %d bytes, want a candidate and its copy in the mirror", len(plan.Images), plan.Freed)
	}
	for _, c := range plan.Images {
		if c.Digest != versions[0] || c.Outcome != prune.Removed {
			t.Errorf("got %+v", c)
		}
	}
	for n, id := range versions {
		if _, kept := f.Gate.Embedded.Blobs.Size(id); kept != (n > 0) {
			t.Errorf("version %d is kept: %t", n, kept)
		}
	}
}

func TestAPlanMayShrinkAfterItWasAgreedToButNotGrow(t *testing.T) {
	f, versions := afterReleases(t, "old", "new")
	larger := imagetest.Must(prune.NewPlan(t.Context(), f.Gate, f.Project, nil))
	smaller := imagetest.Must(prune.NewPlan(t.Context(), f.Gate, f.Project, []resource.Image{{Name: "app", Digest: versions[0]}}))
	imagetest.Check(smaller.Within(larger))
	if larger.Within(smaller) == nil {
		t.Error("a plan that removes more passed for the agreed one")
	}
}
