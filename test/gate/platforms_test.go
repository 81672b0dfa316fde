package gate

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// official has the project name an image of ten platforms, and with onNode has a local node use it.
func (w *world) official(onNode bool) imagetest.Official {
	image := w.layout.Official(v1.ImageConfig{}, debian("a 1"))
	w.publish("app", image.Index)
	if onNode {
		w.write("modules/m/module.yaml", "name: m\nversion: 1.0.0\nimages: {box: 'project:app'}\n"+
			"install: [{id: tree, type: extract, image: box, src: /usr, path: /opt/app}]\n")
		w.rest = "nodes: {here: {local: true, root: node, modules: [m]}}\n"
	}
	return image
}

// fetched checks which platforms upstream has been asked about since the last look.
func (w *world) fetched(image imagetest.Official, want ...string) {
	w.t.Helper()
	if got := image.PlatformsIn(fmt.Sprint(w.upstream.Take())); !slices.Equal(got, want) {
		w.t.Errorf("upstream was asked about %v, want %v", got, want)
	}
}

func TestOnlyTheNodesPlatformIsFetchedAndJudged(t *testing.T) {
	w := newWorld(t, embedded)
	image := w.official(true)
	w.advise("SAMPLE-2", "only-on-riscv64")
	w.outfit("apply", "--yes").Exits(0).Says("weren't judged: linux/386", "linux/riscv64", "windows/amd64")
	w.fetched(image, imagetest.Native)
	if got := w.tagged("mirror/app", "1"); got != image.Index.Digest {
		t.Errorf("the mirror has %q, not upstream's index", got)
	}

	t.Log("no other command fetches more")
	for _, args := range [][]string{{"status", "--check"}, {"mirror"}, {"scan", "app"}, {"why", "a"}, {"report"}, {"prune", "--yes"}, {"apply", "--yes"}} {
		w.outfit(args...).Exits(0)
		w.fetched(image)
	}

	t.Log("a flag or the project chooses others")
	w.outfit("scan", "app", "--platform", "linux/riscv64").Exits(3).Says("SAMPLE-2")
	w.fetched(image, "linux/riscv64")
	w.outfit("scan", "app", "--platform", "linux/loong64").Exits(1).Says("it has no linux/loong64 platform")
	w.outfit("scan", "app", "--platform", "windows/amd64").Exits(2)
	base := slices.Clip(w.gate)
	w.gate = append(base, "platforms: ["+imagetest.Native+", linux/riscv64]")
	w.outfit("mirror").Exits(3).Says("SAMPLE-2", "only on linux/riscv64")
	w.gate = append(base, "platforms: [linux/s390x]")
	w.outfit("plan").Exits(3).Says("was judged for linux/s390x, and not for " + imagetest.Native)
	w.gate = append(base, "platforms: []")
	w.outfit("check").Exits(2).Says("gate.platforms names no platform")
}

func TestAGateRegistryGetsTheWholeIndexAndEachLinuxPlatformIsJudged(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		image := w.official(true)
		w.outfit("mirror").Exits(0).Says("8 packages", "weren't judged: windows/amd64")
		w.admitted("app", image.Index)
		w.advise("SAMPLE-2", "only-on-riscv64")
		w.outfit("mirror").Exits(3).Says("only on linux/riscv64")
	})
}

// serves checks which platforms a server gives any part of.
func (w *world) serves(address string, image imagetest.Official, want int) {
	w.t.Helper()
	var served string
	for _, content := range image.Content {
		for _, id := range content {
			for _, kind := range []string{"manifests", "blobs"} {
				if status, _ := w.ask(http.MethodGet, address+"/v2/app/"+kind+"/"+id.String()); status != http.StatusNotFound {
					served += id.String()
				}
			}
		}
	}
	got := image.PlatformsIn(served)
	if len(got) != want || !slices.Contains(got, imagetest.Native) || slices.Contains(got, "windows/amd64") {
		w.t.Errorf("it serves %v, want %d Linux platforms", got, want)
	}
}

func TestServeJudgesTheOtherPlatformsAndWithholdsThoseThatFail(t *testing.T) {
	w := newWorld(t, embedded)
	image := w.official(true)
	w.outfit("mirror").Exits(0)
	w.advise("SAMPLE-2", "only-on-riscv64")
	w.serves(w.serve(":0"), image, 1)
	w.remove("advisories/SAMPLE-2.json")
	w.serves(w.serve(":0"), image, 7)
}

func TestABundleCarriesEachLinuxPlatformAndNoOther(t *testing.T) {
	w := newWorld(t, embedded)
	image := w.official(false)
	exported := w.export()
	site := w.site()
	site.receive(exported, "--offline").Exits(0).Says("8 packages")
	site.serves(site.serve(":0"), image, 7)
	w.fetched(image, "linux/386", "linux/amd64", "linux/arm", "linux/arm64", "linux/ppc64le", "linux/riscv64", "linux/s390x")

	t.Log("which isn't enough for a registry")
	site = w.site()
	site.gate = append(site.gate, "registry: "+registrytest.Olareg(t).Host+"/shop")
	site.receive(exported, "--offline").Exits(1).Says("a bundle brought only some of its platforms")
}

func TestAPlatformThatIsSpelledOddlyIsStillJudged(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		flawed := w.layout.Image("amd64", v1.ImageConfig{}, debian("a 1", "flawed 1"))
		flawed.Platform = &v1.Platform{OS: "Linux", Architecture: "x86_64"}
		w.publish("app", w.layout.Index(flawed, w.layout.Image("amd64", v1.ImageConfig{}, debian("a 1"))))
		w.advise("SAMPLE-2", "flawed")
		w.gate = append(w.gate, "platforms: [linux/amd64]")
		w.outfit("mirror").Exits(3).Says("SAMPLE-2")
	})
}

func TestServeWarnsOfAPlatformThatItHoldsAndNoNodeUses(t *testing.T) {
	w := newWorld(t, embedded)
	w.official(true)
	w.export()
	w.advise("SAMPLE-2", "only-on-riscv64")
	w.outfit("mirror").Exits(0)
	// The address fails only after the images have been judged.
	w.outfit("serve", "--listen", "nowhere:").Exits(2).Says("SAMPLE-2")
}

func TestTheHintOfARejectedBundleWaivesItsOtherPlatforms(t *testing.T) {
	w := newWorld(t, embedded)
	w.official(true)
	w.advise("SAMPLE-2", "only-on-riscv64")
	w.outfit("bundle", "export", filepath.Join(t.TempDir(), "b")).Exits(3).Says("outfit waive app --all-platforms --until")
	terms := []string{"--until", "2999-01-01", "--reason", "unused", "--yes"}
	w.outfit(append([]string{"waive", "app"}, terms...)...).Exits(0).Says("Nothing blocks")
	w.outfit(append([]string{"waive", "app", "--all-platforms"}, terms...)...).Exits(0).Says("id: SAMPLE-2")
}

func TestASiteAdmitsTheLinuxPlatformsThatABundleBrought(t *testing.T) {
	w := newWorld(t, embedded)
	image := w.official(false)
	site := w.site()
	w.gate = append(w.gate, "platforms: ["+imagetest.Native+"]")
	site.receive(w.export(), "--offline").Exits(0).Says("weren't judged: linux/386")
	w.fetched(image, imagetest.Native)
}
