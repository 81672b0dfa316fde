package worker

import (
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// fixture is a runner, and a subject whose linux/riscv64 platform has a medium finding.
type fixture struct {
	*Runner
	t        *testing.T
	upstream *registrytest.Registry
	subject  stage.Subject
}

func newFixture(t *testing.T) *fixture {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	config := gate.DefaultConfig(t.TempDir(), t.TempDir())
	config.Settings.Advisories = []spec.AdvisorySource{"advisory.json"}
	imagetest.WriteFile(filepath.Join(config.Folder, "advisory.json"), imagetest.Advisory("SAMPLE-1", "Debian:12", "only-on-riscv64", "2", "medium"))
	runner := imagetest.Must(Open(t.Context(), config, gate.Options{Progress: progress.NewLines(io.Discard), Now: time.Now}))
	t.Cleanup(func() { imagetest.Check(runner.Close()) })

	layout := imagetest.Layout(t.TempDir())
	image := layout.Official(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Debian("a 1")...)))
	upstream := registrytest.Olareg(t)
	upstream.Push(layout, image.Index, "app", "1")
	return &fixture{Runner: runner, t: t, upstream: upstream, subject: stage.Subject{
		Registry:  registrytest.Olareg(t).Host,
		Namespace: "shop",
		Name:      "app",
		Upstream:  upstream.Host + "/app",
		Digest:    image.Index.Digest,
		Tag:       "1",
	}}
}

func (f *fixture) run(kind stage.Kind, want stage.Result) {
	f.t.Helper()
	if got := f.Run(f.t.Context(), stage.Task{Kind: kind, Subject: f.subject}, nil); got.Result != want {
		f.t.Fatalf("%s: got %+v, want %s", kind, got, want)
	}
}

func (f *fixture) examine(area store.Area, threshold policy.Severity) Examination {
	by := f.config.Settings.Policy()
	by.RejectAtOrAbove = threshold
	return f.Examine(f.t.Context(), f.subject, area, by, true)
}

func TestEachStageCanBeRunAgain(t *testing.T) {
	f := newFixture(t)
	f.run(stage.Promotion, stage.Failed)
	for _, step := range []struct {
		kind                stage.Kind
		candidate, mirrored bool
	}{
		{stage.Prepare, true, false},
		{stage.Promotion, true, true},
		{stage.Cleanup, false, false},
	} {
		f.run(step.kind, stage.Succeeded)
		f.run(step.kind, stage.Succeeded)
		for area, want := range map[store.Area]bool{store.Candidates: step.candidate, store.Mirror: step.mirrored} {
			if e := f.examine(area, policy.High); e.Absent == want || e.Accepted() != want {
				t.Errorf("after %s, in %s: absent is %t, and %s", step.kind, area, e.Absent, e.Summary())
			}
		}
	}
}

func TestEachLinuxPlatformIsJudgedByTheObjectsPolicy(t *testing.T) {
	f := newFixture(t)
	f.run(stage.Prepare, stage.Succeeded)
	if e := f.examine(store.Candidates, policy.Medium); e.Verdict != policy.Rejected || len(e.Covered) != 8 {
		t.Errorf("%s, on %v", e.Summary(), e.Covered)
	}
}

func TestKnowingADigestGivesATenantNothingThatUpstreamRefuses(t *testing.T) {
	f := newFixture(t)
	f.run(stage.Prepare, stage.Succeeded)
	f.subject.Namespace = "other"
	f.upstream.Inject(registrytest.On("/blobs/", registrytest.Always, registrytest.Refuse(http.StatusForbidden, "DENIED")))
	f.run(stage.Prepare, stage.Failed)
	f.upstream.Inject(nil)
	f.run(stage.Prepare, stage.Succeeded)
}
