package gate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

var architectures = []string{"amd64", "arm64"}

func layerOf(entries ...string) imagetest.Layer { return imagetest.Gzip(imagetest.Tar(entries...)) }

// offer pushes an index upstream, and the project doesn't name it.
func (w *world) offer(name, tag string, layers func(architecture string) []imagetest.Layer) v1.Descriptor {
	var manifests []v1.Descriptor
	for _, architecture := range architectures {
		manifests = append(manifests, w.layout.Image(architecture, v1.ImageConfig{}, layers(architecture)...))
	}
	index := w.layout.Index(manifests...)
	w.upstream.Push(w.layout, index, name, tag)
	return index
}

func (w *world) offerBase(tag, edition string) v1.Descriptor {
	return w.offer("base", tag, func(architecture string) []imagetest.Layer {
		return []imagetest.Layer{debian("a 1"), layerOf("bin->usr/bin", "usr/bin/sh=#!"+edition+architecture)}
	})
}

func toolLayer(edition, architecture string) imagetest.Layer {
	return layerOf("opt/tool=#!tool " + edition + " for " + architecture)
}

func (w *world) offerTool(tag, edition string) v1.Descriptor {
	return w.offer("tool", tag, func(architecture string) []imagetest.Layer {
		return []imagetest.Layer{debian("flawed 1"), toolLayer(edition, architecture)}
	})
}

// compose has the project's images be these lines, with UPSTREAM for that registry.
func (w *world) compose(images string) {
	w.rest = strings.ReplaceAll(images, "UPSTREAM", w.upstream.Host)
}

// withMatrix composes four runners, and the binary-only image that they copy from.
func (w *world) withMatrix(publishTo string) {
	for _, tag := range []string{"1", "2"} {
		w.offerBase(tag, tag)
		w.offerTool(tag, tag)
	}
	for _, architecture := range architectures {
		w.write("dist/"+architecture, "#!runner 1 for "+architecture)
	}
	w.gate = append(w.gate, "waivers: [{image: bin, id: unassessed, until: 2999-01-01, reason: a script}]")
	w.compose(fmt.Sprintf(`
  bin: {base: scratch, tag: v1, platforms: [linux/amd64, linux/arm64], copy: [{file: "dist/${platform:arch}", dest: /runner, mode: "0755"}], publish: [%[1]s/bin]}
  runner:
    matrix: {base: [1, 2], tool: [1, 2]}
    tag: ${matrix:base}-${matrix:tool}
    base: UPSTREAM/base:${matrix:base}
    copy:
      - {image: "project:bin", src: /runner, dest: /bin/runner}
      - {image: "UPSTREAM/tool:${matrix:tool}", src: /opt/tool, dest: /bin/}
    links: {/bin/alias: tool}
    publish: [%[1]s/runner]
`, publishTo))
}

func digestsIn(r clitest.Result) map[string]digest.Digest {
	digests := map[string]digest.Digest{}
	for _, i := range clitest.Decode[struct {
		Images []struct {
			Name   string
			Digest digest.Digest
		}
	}](r).Images {
		digests[i.Name] = i.Digest
	}
	return digests
}

func (w *world) mirrored(flags ...string) map[string]digest.Digest {
	w.t.Helper()
	return digestsIn(w.outfit(append([]string{"mirror", "--json"}, flags...)...).Exits(0))
}

// changes checks which images have other digests.
func (w *world) changes(before, after map[string]digest.Digest, want ...string) {
	w.t.Helper()
	var got []string
	for name := range after {
		if before[name] != after[name] {
			got = append(got, name)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.t.Errorf("%v have changed, want %v", got, want)
	}
}

func TestAMatrixReadsEachInputOnceAndRebuildsOnlyWhatMoved(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		w.withMatrix("example.com")
		first, requests := w.mirrored(), w.upstream.Take()
		w.changes(nil, first, "bin", "runner:1-1", "runner:1-2", "runner:2-1", "runner:2-2")
		for _, layer := range []imagetest.Layer{debian("a 1"), debian("flawed 1"), toolLayer("1", "amd64"), toolLayer("2", "arm64")} {
			w.count(requests, downloadOf(layer), 1)
		}
		w.count(requests, "/tool/manifests/1$", 1)
		if got := w.tagged("mirror/runner", "2-1"); got != first["runner:2-1"] {
			w.t.Errorf("the mirror's tag is at %q", got)
		}

		w.t.Log("tags that move change nothing until the lock does")
		moved := w.offerTool("2", "2.1")
		w.outfit("prune", "--yes").Exits(0)
		w.changes(first, w.mirrored("--locked"))
		w.count(w.upstream.Take(), "", 0)
		w.outfit("outdated").Exits(0).Says("runner:1-2", "runner:2-2", moved.Digest.String()[:19], "/tool:2").Lacks("runner:1-1")
		w.outfit("lock", "--update", "runner").Exits(0).Says("runner:2-2").Lacks("runner:2-1")
		second, requests := w.mirrored(), w.upstream.Take()
		w.changes(first, second, "runner:1-2", "runner:2-2")
		w.count(requests, "^GET .*/base/blobs/", 0)
		w.count(requests, downloadOf(debian("flawed 1")), 0)
		w.outfit("outdated").Exits(0).Says("Nothing is outdated")

		w.t.Log("a mistyped version costs no pin, and pruning spares an image whose local file has changed")
		w.offerBase("1", "later")
		whole := w.rest
		w.rest = strings.Replace(whole, "tool: [1, 2]", "tool: [22]", 1)
		w.outfit("mirror").Exits(1)
		w.rest = whole
		w.write("dist/arm64", "#!edited")
		if w.outfit("prune", "--yes").Exits(0).Says("removed"); w.tagged("mirror/runner", "1-1") != second["runner:1-1"] {
			w.t.Error("the only admitted version is gone")
		}
		w.write("dist/arm64", "#!runner 1 for arm64")
		w.changes(second, w.mirrored("--locked"))

		w.t.Log("an input that is deleted upstream is reported, and the store still has it")
		imagetest.Check(w.upstream.Repository("tool").Delete(w.t.Context(), moved))
		w.outfit("outdated").Exits(0).Says("can no longer be fetched")
		w.outfit("prune", "--yes").Exits(0)
		w.changes(second, w.mirrored("--offline"))
		w.remove(".outfit")
		w.outfit("mirror", "runner:1-2").Exits(1).Says("runner:1-2", "copying "+w.upstream.Host+"/tool:2")
	})
}

func TestComposingLaundersNothing(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		w.offerBase("1", "")
		w.offer("donor", "1", func(string) []imagetest.Layer {
			return []imagetest.Layer{layerOf(append(imagetest.Debian("flawed 1", "sound 1"), "usr/bin/bad=#!bad", "usr/bin/good=#!good",
				"var/lib/dpkg/info/flawed.list=/usr/bin/bad\n", "var/lib/dpkg/info/sound.list=/usr/bin/good\n")...)}
		})
		w.compose(`
  a-bad: {base: UPSTREAM/base:1, copy: [{image: UPSTREAM/donor:1, src: /usr/bin/bad, dest: /renamed}]}
  b-based: {base: "project:a-bad", links: {/x: renamed}}
  c-copied: {base: UPSTREAM/base:1, copy: [{image: "project:b-based", src: /x, dest: /again}]}
  d-good: {base: UPSTREAM/base:1, copy: [{image: UPSTREAM/donor:1, src: /usr/bin/good, dest: /good}]}
  e-rest: {base: UPSTREAM/base:1, copy: [{image: "project:a-bad", src: /bin/sh, dest: /sh}]}
`)
		for range 2 { // the second goes by what the first remembered
			w.outfit("mirror", "--json").Exits(3).Verdicts("rejected", "rejected", "rejected", "accepted", "accepted").Says(`"path": "/renamed"`, `"path": "/again"`, "SAMPLE-1")
		}
		w.advise("SAMPLE-2", "sound")
		w.outfit("scan", "d-good").Exits(3).Says("SAMPLE-2")

		w.t.Log("nor can a copy cover up what the base has")
		for _, record := range []string{"/var/lib/dpkg/status", "/usr/lib/os-release"} {
			w.compose(fmt.Sprintf("  app: {base: UPSTREAM/donor:1, copy: [{image: UPSTREAM/base:1, src: %s, dest: %[1]s}]}\n", record))
			w.outfit("mirror").Exits(2).Says(record + " says which packages the base has")
		}
	})
}

func TestAScannerThatCannotSeeACopiedPackageDoesNotAdmit(t *testing.T) {
	w, zot := withZot(t)
	w.offerBase("1", "")
	w.offer("donor", "1", func(string) []imagetest.Layer {
		return []imagetest.Layer{layerOf(append(imagetest.Debian("flawed 1"), "bad=#!bad", "var/lib/dpkg/info/flawed.list=/bad\n")...)}
	})
	w.compose("  app: {base: UPSTREAM/base:1, copy: [{image: UPSTREAM/donor:1, src: /bad, dest: /bad}]}\n")
	zot.Set("*", scannertest.ZotAnswer{})
	w.outfit("mirror", "--json").Exits(3).Verdicts("unassessed").Says("/bad is from its donor's package flawed, which zot can't see")
	w.gate = append(w.gate, "advisories: [advisories]")
	w.outfit("mirror", "--json").Exits(3).Verdicts("rejected").Says("SAMPLE-1")
}

func TestComposingDoesNotGetRoundARequiredSignature(t *testing.T) {
	w, signer := newWorld(t, embedded), scannertest.NewSigner()
	vendor := w.publish("vendor", w.image(debian("a 1")))
	w.compose("  ours: {base: \"project:vendor\", links: {/a: b}}\n  further: {base: \"project:ours\", links: {/c: d}}\n")
	w.requireSignature("vendor", signer)
	w.outfit("mirror", "further").Exits(3).Says("it is composed from vendor")
	w.signWithTag("vendor", signer, vendor)
	w.outfit("mirror", "further").Exits(0)
}

func TestABundleCarriesComposedImagesWithoutTheirInputs(t *testing.T) {
	w := newWorld(t, embedded)
	w.withMatrix("example.com")
	w.write("conf", "as exported")
	w.rest = strings.Replace(w.rest, "    links:", "      - {file: conf, dest: /conf}\n    links:", 1)
	here, whole, site := w.mirrored(), w.export(), w.site()
	site.gate, site.rest = w.gate, w.rest
	w.upstream.Take()
	site.receive(whole).Exits(0)
	site.outfit("prune", "--yes").Exits(0)
	w.changes(here, site.mirrored("--locked"))
	site.outfit("why", "runner:1-2:/bin/tool").Exits(0).Says("/opt/tool in " + w.upstream.Host + "/tool:2@sha256:")
	w.count(w.upstream.Take(), "", 0)

	w.t.Log("nor is one whose local file has been edited")
	site.write("conf", "edited")
	site.outfit("mirror", "runner:1-1", "--offline").Exits(1).Says("can't stand in, because conf has changed")
	site.remove("conf")
	site.outfit("mirror", "runner:1-1", "--offline").Exits(0)

	w.t.Log("an image that is defined otherwise at the site isn't taken for the bundle's")
	site.rest = strings.Replace(site.rest, "/bin/alias", "/bin/other", 1)
	site.outfit("mirror", "runner:1-1", "--offline").Exits(1).Says("--offline")
}

func TestADownloadIsPinnedAndFetchedOnce(t *testing.T) {
	w := newWorld(t, embedded)
	server, archive := registrytest.NewProxy(t, http.FileServer(http.Dir(w.path("served")))), layerOf("v1/tool=#!tool", "v1/doc=text")
	w.write("served/tool.tgz", string(archive.Content))
	w.write("served/plain", "#!plain")
	w.offerBase("1", "")
	const images = `
  app:
    base: UPSTREAM/base:1
    copy:
      - {url: "http://SERVER/tool.tgz?token=hush", src: v1/tool, dest: /bin/}
      - {url: "http://SERVER/tool.tgz?token=hush", src: v1/doc, dest: /doc}
      - {url: "http://SERVER/plain", sha256: HASH, dest: /bin/, mode: "0755"}
`
	stating := func(content string) {
		w.compose(strings.NewReplacer("SERVER", server.Host, "HASH", digest.FromString(content).Encoded()).Replace(images))
	}
	stating("other")
	w.outfit("mirror").Exits(1).Says("app", "/plain", "its hash is wrong", digest.FromString("other").Encoded(), digest.FromString("#!plain").Encoded())
	stating("#!plain")
	first := w.mirrored()
	w.count(server.Take(), "", 2)
	if lock := string(imagetest.Must(os.ReadFile(w.path("outfit.lock")))); !strings.Contains(lock, idOf(archive).String()) {
		t.Errorf("the lock lacks the download's digest:\n%s", lock)
	}
	w.outfit("why", "app:/bin/tool").Exits(0).Says("/v1/tool in http://" + server.Host + "/tool.tgz@" + idOf(archive).String()).Lacks("hush")
	w.outfit("prune", "--yes").Exits(0)
	w.changes(first, w.mirrored("--offline"))

	t.Log("a hash that is left over from another URL is wrong, though the store has its content")
	w.write("served/newer", "#!newer")
	w.rest = strings.Replace(w.rest, "/plain", "/newer", 1)
	w.outfit("mirror").Exits(1).Says("/newer", "its hash is wrong")
	stating("#!plain")

	t.Log("content that changes behind its URL is refused until the lock is updated")
	w.write("served/tool.tgz", string(layerOf("v1/tool=#!other", "v1/doc=text").Content))
	w.remove(".outfit")
	w.outfit("mirror").Exits(1).Says("its hash is wrong", idOf(archive).String()).Lacks("hush")
	w.outfit("outdated").Exits(0).Says("/tool.tgz", "can no longer be fetched")
	w.outfit("lock", "--update").Exits(0)
	w.changes(first, w.mirrored(), "app")

	t.Log("an entry that escapes, or a download that is gone, is named")
	w.write("served/tool.tgz", string(layerOf("v1/tool=#!", "../escape=").Content))
	w.outfit("lock", "--update").Exits(0)
	w.outfit("mirror").Exits(2).Says("app", `the entry "../escape" reaches outside the archive`)
	w.remove("served/tool.tgz")
	w.outfit("lock", "--update").Exits(1).Says("image app", "the server doesn't have it").Lacks("hush")
}

func fetched[T v1.Index | v1.Manifest](w *world, from content.Fetcher, described v1.Descriptor) (document T) {
	imagetest.Check(json.Unmarshal(imagetest.Must(content.FetchAll(w.t.Context(), from, described)), &document))
	return document
}

func TestOnlyAdmittedImagesArePublishedEachWithItsProvenanceAndSBOM(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		w.withMatrix(w.upstream.Host + "/out")
		runners := w.upstream.Repository("out/runner")
		first := w.mirrored()
		w.count(w.upstream.Take(), "/out/", 0)

		w.t.Log("one image that can't be composed holds back the rest")
		whole := w.rest
		w.compose(whole + "  wrong: {base: UPSTREAM/base:1, copy: [{image: UPSTREAM/tool:1, src: /opt/none, dest: /x}]}\n")
		w.outfit("mirror", "--publish").Exits(2).Says("wrong", "it has no /opt/none", "withheld")
		w.count(w.upstream.Take(), "/out/", 0)

		w.t.Log("one that is rejected holds back only itself")
		w.compose(whole + "  wrong: {base: UPSTREAM/tool:1, tag: t, publish: [UPSTREAM/out/wrong]}\n")
		w.outfit("mirror", "--publish").Exits(3).Says("it is rejected", "published")
		w.rest += "  alias: project:wrong\n"
		w.gate[len(w.gate)-1] = strings.Replace(w.gate[len(w.gate)-1], "[", "[{image: alias, id: SAMPLE-1, until: 2999-01-01, reason: a lab}, ", 1)
		w.outfit("mirror", "alias", "bin", "--publish").Exits(0)
		requests := w.upstream.Take()
		w.count(requests, "/out/wrong/", 0)
		w.count(requests, uploadOf(debian("a 1")), 1)
		root := imagetest.Must(runners.Resolve(w.t.Context(), "1-2"))
		var attached []string
		for _, referrer := range imagetest.Must(runners.Predecessors(w.t.Context(), root)) {
			document := imagetest.Must(content.FetchAll(w.t.Context(), runners, fetched[v1.Manifest](w, runners, referrer).Layers[0]))
			attached = append(attached, fmt.Sprint(referrer.ArtifactType, " ", strings.Contains(string(document), "/tool:2"), " ", strings.Contains(string(document), "pkg:deb/debian/a@1")))
		}
		slices.Sort(attached)
		if want := []string{"application/vnd.cyclonedx+json false true", "application/vnd.cyclonedx+json false true", "application/vnd.in-toto+json true false"}; root.Digest != first["runner:1-2"] || !slices.Equal(attached, want) {
			w.t.Errorf("%s has %v", root.Digest, attached)
		}
		platform := fetched[v1.Manifest](w, runners, fetched[v1.Index](w, runners, root).Manifests[1])
		if platform.Layers[0].Digest != idOf(debian("a 1")) || len(platform.Layers) != 5 || platform.Annotations[v1.AnnotationBaseImageName] != w.upstream.Host+"/base:1" ||
			platform.Annotations[v1.AnnotationBaseImageDigest] != w.offerBase("1", "1").Digest.String() {
			w.t.Errorf("the manifest is %+v", platform)
		}

		w.t.Log("publishing again writes nothing, and a refusal is an error")
		w.rest = whole
		w.outfit("mirror", "--publish", "--json").Exits(0).Says(`"outcome": "unchanged"`).Lacks(`"outcome": "published"`)
		w.count(w.upstream.Take(), "^(PUT|POST|PATCH)", 0)
		w.write("dist/arm64", "#!runner 2")
		w.upstream.Inject(registrytest.On("^POST /v2/out/runner/", always, registrytest.Refuse(http.StatusForbidden, "DENIED")))
		if w.outfit("mirror", "--publish").Exits(1).Says("publishing runner:1-1 as"); registrytest.Resolve(runners, "1-2") != root.Digest {
			w.t.Error("the tag moved")
		}
		w.upstream.Inject(nil)
		w.outfit("mirror", "--publish").Exits(0).Says("the tag was at " + root.Digest.String()[:19])

		w.t.Log("another project copies from the binary-only image, and can trace it")
		other := w.site()
		other.upstream, other.gate = w.upstream, []string{"advisories: [" + w.path("advisories") + "]"}
		other.compose("  published: UPSTREAM/out/runner:1-2\n  theirs: {base: UPSTREAM/base:1, copy: [{image: UPSTREAM/out/bin:v1, src: /runner, dest: /r}]}\n")
		other.outfit("mirror").Exits(0)
		other.outfit("why", "published:/bin/runner").Exits(0).Says("from the local dist/arm64@" + digest.FromString("#!runner 2").String())
		other.outfit("why", "theirs:/r").Exits(0).Says("/runner in " + w.upstream.Host + "/out/bin:v1@")
	})
}

func TestCopiedPackagesInAnUnknownFormLeaveAnImageUnassessed(t *testing.T) {
	w := newWorld(t, embedded)
	plain := w.publish("plain", w.image(debian("a 1")))
	var manifest v1.Manifest
	imagetest.Check(json.Unmarshal(imagetest.Must(content.FetchAll(t.Context(), w.upstream.Repository("plain"), plain)), &manifest))
	manifest.Layers[0].Annotations = map[string]string{"dev.outfit.packages": `{"charges": [{"name": "flawed"}]}`}
	app := w.publish("app", w.layout.Manifest(manifest.Config, manifest.Layers...))
	w.outfit("mirror", "--json").Exits(3).Verdicts("unassessed", "accepted").Says("dev.outfit.packages")
	w.notAdmitted("app", app)
}
