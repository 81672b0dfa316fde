package gate_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// fixture is one open gate, whose project has the image "app" with version 1 of the package "a".
type fixture struct {
	*fleettest.Site
	t        *testing.T
	upstream *registrytest.Registry
	image    imagetest.Official
	project  *project.Project
	gate     *gate.Gate
}

// open takes further keys of the gate block.
func open(t *testing.T, settings string) *fixture {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	f := &fixture{Site: fleettest.New(t), t: t, upstream: registrytest.Olareg(t)}
	layout := imagetest.Layout(t.TempDir())
	f.image = layout.Official(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Debian("a 1")...)))
	f.upstream.Push(layout, f.image.Index, "app", "1")
	f.Write(project.File, fmt.Sprintf("{outfit: 1, name: p, gate: {advisories: [advisories], %s}, images: {app: '%s/app:1'}}", settings, f.upstream.Host))
	opened := f.Open()
	f.project = opened.Project
	f.gate = opened.Gate
	return f
}

func onNodes(architectures ...string) gate.NodePlatforms {
	nodes := gate.NodePlatforms{}
	for _, architecture := range architectures {
		nodes.Add(resource.Image{Name: "app"}, architecture)
	}
	return nodes
}

var native = strings.TrimPrefix(imagetest.Native, "linux/")

func (f *fixture) judge(nodes gate.NodePlatforms) []gate.Result {
	pins := imagetest.Must(f.gate.Pinner(f.project).Lock(f.t.Context(), f.project.Images()))
	return imagetest.Must(f.gate.Judge(f.t.Context(), pins, f.project.Images(), nodes))
}

func (f *fixture) mirror(nodes gate.NodePlatforms) []gate.Result {
	pins := imagetest.Must(f.gate.Pinner(f.project).Lock(f.t.Context(), f.project.Images()))
	return imagetest.Must(f.gate.Mirror(f.t.Context(), pins, f.project.Images(), nodes))
}

func (f *fixture) expect(results []gate.Result, want policy.Verdict) {
	f.t.Helper()
	if results[0].Verdict != want {
		f.t.Fatalf("%s; want %s", results[0].Summary(), want)
	}
}

func (f *fixture) admitted(results []gate.Result, architecture string, exempt bool) (gate.Admitted, error) {
	return gate.AdmittedFor(results, resource.Image{Name: "app", Digest: f.image.Index.Digest}, oci.Linux(architecture), exempt)
}

func (f *fixture) inMirror() bool {
	return len(imagetest.Must(f.gate.Embedded.Tags(store.Place{Area: store.Mirror, Name: "app"}))) > 0
}

func TestOnlyPromotionAdmitsAndItJudgesAgain(t *testing.T) {
	f := open(t, "")
	results := f.judge(onNodes(native))
	f.expect(results, policy.Accepted)
	_, err := f.admitted(results, native, true)
	fleettest.RequireError(t, err, fault.Refused, "has not been admitted")

	f.Advise("SAMPLE-1", "a")
	imagetest.Check(f.gate.Promote(t.Context(), results))
	f.expect(results, policy.Rejected)
	if f.inMirror() {
		t.Fatal("a rejected image is in the mirror")
	}

	f.Remove("advisories/SAMPLE-1.json")
	imagetest.Check(f.gate.Promote(t.Context(), results))
	admitted := imagetest.Must(f.admitted(results, native, false))
	for _, b := range admitted.Blobs() {
		content := imagetest.Must(admitted.Open(t.Context(), b))
		if size := imagetest.Must(io.Copy(io.Discard, content)); size != b.Size {
			t.Errorf("%s has %d bytes, want %d", b.Digest, size, b.Size)
		}
		imagetest.Check(content.Close())
	}
}

func TestAMirroredImageThatIsNowRejectedGoesOnlyWhereItIsExempt(t *testing.T) {
	f := open(t, "")
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
	f.Advise("SAMPLE-1", "a")
	imagetest.Check(f.gate.Refresh())
	results := f.mirror(onNodes(native))
	_, err := f.admitted(results, native, false)
	fleettest.RequireError(t, err, fault.Refused, "has not been admitted")
	imagetest.Must(f.admitted(results, native, true))
	_, err = f.gate.Export(results)
	fleettest.RequireError(t, err, fault.Refused, "app is rejected")
}

func TestWhichPlatformsAreJudged(t *testing.T) {
	const all = "386 amd64 arm/v5 arm/v7 arm64/v8 ppc64le riscv64 s390x"
	registry := "registry: " + registrytest.Olareg(t).Host
	for name, c := range map[string]struct {
		settings string
		nodes    gate.NodePlatforms
		want     string
	}{
		"no node":             {"", nil, all},
		"one node":            {"", onNodes("arm64"), "arm64/v8"},
		"a mixed fleet":       {"", onNodes("s390x", "amd64", "amd64"), "amd64 s390x"},
		"a node never seen":   {"", onNodes("amd64", ""), all},
		"a gate registry":     {registry + "/a", onNodes("amd64"), all},
		"the setting":         {"platforms: [linux/arm/v7, linux/loong64]", onNodes("amd64"), "arm/v7"},
		"setting in registry": {registry + "/b, platforms: [linux/386]", nil, "386"},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, c.settings)
			results := f.mirror(c.nodes)
			f.expect(results, policy.Accepted)
			var got []string
			for _, covered := range results[0].Covered {
				got = append(got, strings.TrimPrefix(covered.Platform, "linux/"))
			}
			slices.Sort(got)
			if strings.Join(got, " ") != c.want {
				t.Errorf("judged %v, want %s", got, c.want)
			}
		})
	}
}

func TestAPlatformThatWasNotJudgedIsNotAdmitted(t *testing.T) {
	for name, settings := range map[string]string{
		"embedded": "",
		"registry": "platforms: [linux/s390x], registry: " + registrytest.Olareg(t).Host,
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, settings)
			results := f.mirror(onNodes("s390x"))
			imagetest.Must(f.admitted(results, "s390x", false))
			for _, exempt := range []bool{false, true} {
				_, err := f.admitted(results, "riscv64", exempt)
				fleettest.RequireError(t, err, fault.Refused, "not for linux/riscv64")
			}
		})
	}
}

func TestANewArchitectureIsJudgedBeforeItJoinsTheMirror(t *testing.T) {
	f := open(t, "")
	f.Advise("SAMPLE-1", "only-on-riscv64")
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
	f.upstream.Take()
	f.expect(f.mirror(onNodes(native, "riscv64")), policy.Rejected)
	f.expect(f.mirror(onNodes("s390x")), policy.Accepted)
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
	if got := f.image.PlatformsIn(fmt.Sprint(f.upstream.Take())); !slices.Equal(got, []string{"linux/riscv64", "linux/s390x"}) {
		t.Errorf("upstream was asked about %v", got)
	}
	listed, _, err := f.gate.Embedded.Platforms(store.Entry{Place: store.Place{Area: store.Mirror, Name: "app"}, Digest: f.image.Index.Digest})
	if err != nil || len(listed) != 2 || slices.Contains(listed, oci.Linux("riscv64")) {
		t.Errorf("the mirror lists %v: %v", listed, err)
	}
}

func TestAnImageWithNoneOfTheWantedPlatformsFails(t *testing.T) {
	f := open(t, "")
	results := f.mirror(onNodes("loong64"))
	fleettest.RequireError(t, gate.Refusal(results), fault.Failed, "it has no linux/loong64 platform")
	if f.inMirror() {
		t.Error("an index with nothing judged is in the mirror")
	}
}

func TestAGateKeepsNoFailure(t *testing.T) {
	inject := func(fault registrytest.Fault) func(*fixture) {
		return func(f *fixture) { f.upstream.Inject(fault) }
	}
	denied := registrytest.Refuse(http.StatusBadRequest, "UNSUPPORTED")
	for name, sabotage := range map[string]func(*fixture){
		"the tag is refused":    inject(denied),
		"a manifest is refused": inject(registrytest.On("^GET .*/manifests/sha256:", registrytest.Always, denied)),
		"a blob is refused":     inject(registrytest.On("/blobs/", registrytest.Always, denied)),
		"a blob is corrupt":     inject(registrytest.On("/blobs/", registrytest.Always, registrytest.Corrupt)),
		"an advisory is broken": func(f *fixture) { f.Write("advisories/broken.json", "{") },
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, "")
			sabotage(f)
			f.expect(f.mirror(onNodes(native)), policy.Failed)
			f.upstream.Inject(nil)
			f.Remove("advisories/broken.json")
			f.expect(f.mirror(onNodes(native)), policy.Accepted)
		})
	}
}

func TestAnInterruptedCallSpoilsNoLaterOne(t *testing.T) {
	f := open(t, "")
	pins := imagetest.Must(f.gate.Pinner(f.project).Lock(t.Context(), f.project.Images()))
	ctx, cancel := context.WithCancel(t.Context())
	f.upstream.Inject(registrytest.On("/blobs/", 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		cancel()
		registrytest.Hang(w, r, next)
	}))
	if _, err := f.gate.Mirror(ctx, pins, f.project.Images(), onNodes(native)); err == nil || f.inMirror() {
		t.Fatalf("the call went on, and ended with %v", err)
	}
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
}

func TestAGateThatStaysOpenFollowsTheDays(t *testing.T) {
	f := open(t, fmt.Sprintf("waivers: [{image: app, id: SAMPLE-1, until: %s, reason: known}]", time.Now().AddDate(0, 0, 2).Format(time.DateOnly)))
	now := time.Now()
	g := imagetest.Must(gate.Open(t.Context(), gate.ConfigOf(f.project), gate.Options{Progress: f.Progress, Now: func() time.Time { return now }}))
	defer g.Close()
	f.gate = g
	f.Advise("SAMPLE-1", "a")
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
	now = now.AddDate(0, 0, 4) // the waiver has ended
	f.expect(f.mirror(onNodes(native)), policy.Rejected)
	f.Remove("advisories/SAMPLE-1.json")
	now = now.AddDate(0, 0, 1)
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
	now = now.AddDate(0, 0, 4) // the advisories are too old
	f.expect(f.mirror(onNodes(native)), policy.Failed)
}

func TestARefreshedGateLetsAPruneRun(t *testing.T) {
	f := open(t, "")
	f.mirror(onNodes(native))
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := gate.Exclude(impatient, f.project.Cache, f.Progress); err == nil {
		t.Fatal("a prune could run while results are in use")
	}
	imagetest.Check(f.gate.Refresh())
	imagetest.Check(imagetest.Must(gate.Exclude(t.Context(), f.project.Cache, f.Progress)).Close())
	f.expect(f.mirror(onNodes(native)), policy.Accepted)
}

func TestABriefResultKeepsTheFindingsThatItsVerdictTurnsOn(t *testing.T) {
	for threshold, want := range map[string]int{"low": 1, "high": 0} {
		f := open(t, "reject_at_or_above: "+threshold)
		f.Write("advisories/SAMPLE-1.json", string(imagetest.Advisory("SAMPLE-1", "Debian:12", "a", "2", "low")))
		whole := f.judge(onNodes(native))[0]
		f.gate.Brief = true
		brief := f.judge(onNodes(native))[0]
		if len(whole.Findings) != 1 || len(brief.Findings) != want || brief.Summary() != whole.Summary() {
			t.Errorf("at %s: %d of %d findings, want %d of 1; %q, want %q",
				threshold, len(brief.Findings), len(whole.Findings), want, brief.Summary(), whole.Summary())
		}
	}
}
