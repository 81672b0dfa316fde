package gate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// manifest stores one with spacing that no encoder would give it again.
func (w *world) manifest(m v1.Manifest) v1.Descriptor {
	if m.Versioned = (specs.Versioned{SchemaVersion: 2}); m.MediaType == "" {
		m.MediaType = v1.MediaTypeImageManifest
	}
	return w.layout.Blob(m.MediaType, imagetest.Must(json.MarshalIndent(m, " ", "\t ")))
}

func (w *world) config(mediaType, platform string) v1.Descriptor {
	return w.layout.Blob(mediaType, fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers"}}`, platform))
}

func TestEveryPlatformAttestationAndMediaTypeArrivesUnchanged(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		statement := w.manifest(v1.Manifest{
			Config: w.config(v1.MediaTypeImageConfig, "unknown"),
			Layers: []v1.Descriptor{w.layout.Blob("application/vnd.in-toto+json", []byte(`{"not": "a tar"}`))},
		})
		mixed := w.publish("mixed", w.layout.Index(
			w.layout.Image("amd64", v1.ImageConfig{}, imagetest.Zstd(imagetest.Tar(imagetest.Debian("a 1")...)), filler("gzip", 100)),
			w.layout.Image("arm64", v1.ImageConfig{}, imagetest.Plain(imagetest.Tar(imagetest.Debian("a 1", "b 1")...))),
			statement))
		docker := w.publish("docker", w.manifest(v1.Manifest{
			MediaType: "application/vnd.docker.distribution.manifest.v2+json",
			Config:    w.config("application/vnd.docker.container.image.v1+json", "amd64"),
			Layers:    []v1.Descriptor{w.layout.Blob("application/vnd.docker.image.rootfs.diff.tar.gzip", debian("c 1").Content)},
		}))
		w.outfit("mirror").Exits(0).Says("3 packages, no findings", "covered: Debian:12 (3 packages, advisories of", "on linux/amd64, linux/arm64")
		w.admitted("mixed", mixed)
		w.admitted("docker", docker)
		w.whole("candidates/mixed", mixed)
	})
}

func TestEachBlobIsFetchedOnceAndTheRestAreMounts(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		base, shared := debian("a 1"), filler("shared", 1<<20)
		published := map[string]v1.Descriptor{}
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			published[name] = w.publish(name, w.image(base, shared, filler(name, 100)))
		}
		w.outfit("mirror").Exits(0).Says("copying 5 images (1.0")
		upstream, gate := w.upstream.Take(), w.gateRequests()
		w.count(upstream, downloadOf(shared), 1)
		w.count(upstream, "^GET .*/blobs/", 2+5+5)
		w.count(gate, "^GET .*/blobs/", 0) // so each layer was indexed on its way in
		if w.registry != nil {
			w.count(gate, "^PUT .*/blobs/", 2+5+5)
			if _, err := os.Stat(w.storeLayout().BlobPath(idOf(shared))); err == nil {
				w.t.Error("a layer stayed on the local disk")
			}
		}
		for name, manifest := range published {
			w.admitted(name, manifest)
		}

		w.t.Log("a later image finds the shared layer too, even if it is mirrored alone")
		later := w.publish("later", w.image(base, shared, filler("later", 100)))
		w.outfit("mirror", "later").Exits(0)
		w.count(w.upstream.Take(), "^GET .*/blobs/", 2)
		w.admitted("later", later)
	})
}

func TestWithNothingChangedUpstreamIsNotAskedAndTheMirrorOncePerImage(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		signed := w.publish("signed", w.layout.Index(w.image(debian("a 1")), w.layout.Image("s390x", v1.ImageConfig{}, debian("b 1"))))
		w.attach("signed", w.referrer(signed, "sbom"))
		w.publish("rejected", w.image(debian("flawed 1")))
		pinned := w.publish("pinned", w.image(debian("c 1")))
		w.images["pinned"] = w.upstream.Host + "/pinned@" + pinned.Digest.String()
		w.outfit("mirror", "--json").Verdicts("accepted", "rejected", "accepted")
		_, _ = w.upstream.Take(), w.gateRequests()

		w.outfit("mirror", "--json").Verdicts("accepted", "rejected", "accepted").Lacks("copying")
		w.t.Log("nor do new advisories need any layer")
		w.advise("SAMPLE-2", "b")
		w.outfit("mirror", "--json").Verdicts("accepted", "rejected", "rejected")
		w.count(w.upstream.Take(), "", 0)
		if gate := w.gateRequests(); w.registry != nil {
			w.count(gate, "", 2*3)
			w.count(gate, "^HEAD .*/manifests/", 2*3)
		}
	})
}

func TestAKilledRunIsFinishedWithNothingFetchedAgain(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		stored, slow := filler("stored", 1<<20), filler("slow", 1<<20)
		second := w.publish("second", w.image(debian("a 1"), stored, slow))
		w.upstream.Inject(registrytest.On(downloadOf(slow), 1, registrytest.Midway(1000, registrytest.Hang)))
		cmd := w.command("mirror")
		imagetest.Check(cmd.Start())
		w.await("a layer to be stored", func() bool {
			return w.has("candidates/second", v1.Descriptor{Digest: idOf(stored), Size: int64(len(stored.Content))})
		})
		imagetest.Check(cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
		w.notAdmitted("second", second)
		w.upstream.Take()
		w.upstream.Inject(nil)

		first := w.publish("first", w.image(debian("a 1"), stored))
		w.outfit("mirror", "first").Exits(0)
		w.outfit("mirror").Exits(0)
		requests := w.upstream.Take()
		w.count(requests, downloadOf(stored), 0)
		w.count(requests, downloadOf(slow), 1)
		w.admitted("first", first)
		w.admitted("second", second)
	})
}

func (w *world) await(what string, happened func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestForeignLayersAreNotFollowed(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		elsewhere := registrytest.NewProxy(w.t, http.NotFoundHandler())
		base := debian("a 1")
		foreign := v1.Descriptor{
			MediaType: "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip", Digest: digest.FromString("foreign"), Size: 7,
			URLs: []string{"http://" + elsewhere.Host + "/layer"},
		}
		w.local("app", w.layout.Manifest(w.config(v1.MediaTypeImageConfig, runtime.GOARCH), foreign, w.layout.Blob(base.MediaType, base.Content)))
		w.outfit("mirror").Exits(3).Says("unassessed", "it has foreign layers", "it is incomplete offline")
		w.gate = append(w.gate, "waivers: [{image: app, id: unassessed, until: 2999-01-01, reason: known}]")
		w.outfit("mirror").Exits(0).Says("it is incomplete offline")
		w.onANode()
		w.outfit("apply", "--yes").Exits(1).Says("image m/i is incomplete offline")
		w.count(elsewhere.Take(), "", 0)
	})
}

// onANode gives the project a local node that takes /var out of its image app.
func (w *world) onANode() {
	w.rest = "nodes: {here: {local: true, root: node, modules: [m]}}\n"
	w.write("modules/m/module.yaml", "name: m\nversion: 1.0.0\nimages: {i: 'project:app'}\n"+
		"install: [{id: x, type: extract, image: i, src: /var, path: /unpacked}]\n")
}

func TestAFreshCheckoutNeedsNoUpstreamAndWritesNothing(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		base := debian("a 1")
		app := w.publish("app", w.image(base))
		w.attach("app", w.referrer(app, "sbom"))
		w.onANode()
		w.outfit("mirror").Exits(0)
		w.remove(".outfit")
		_, _ = w.upstream.Take(), w.gateRequests()
		w.outfit("apply", "--yes", "--offline").Exits(0)
		imagetest.Must(os.Stat(w.path("node/unpacked/lib/dpkg/status")))
		w.count(w.upstream.Take(), "", 0)
		w.count(w.gateRequests(), "^(PUT|POST|PATCH|DELETE)", 0)

		w.t.Log("and a new image is planned together with those that the registry has")
		w.remove(".outfit")
		w.publish("another", w.image(base, filler("another", 100)))
		w.outfit("mirror").Exits(0)
		w.count(w.upstream.Take(), downloadOf(base), 0)
	})
}

func TestATagFollowsTheLockBackAndForth(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		old := w.publish("app", w.image(debian("a 1")))
		w.outfit("mirror").Exits(0)
		lock := string(imagetest.Must(os.ReadFile(w.path("outfit.lock"))))
		current := w.publish("app", w.image(debian("a 2")))
		w.outfit("lock", "--update").Exits(0)
		w.outfit("mirror").Exits(0)
		w.admitted("app", current)
		w.write("outfit.lock", lock)
		w.outfit("mirror", "--offline").Exits(0)
		w.admitted("app", old)

		w.t.Log("in a fresh checkout too, where a tag that has moved is no lost content")
		w.onANode()
		w.outfit("mirror").Exits(0)
		w.remove(".outfit")
		w.outfit("lock", "--update").Exits(0)
		w.outfit("mirror").Exits(0)
		w.admitted("app", current)
		w.remove(".outfit")
		w.write("outfit.lock", lock)
		w.outfit("apply", "--yes").Exits(0).Lacks("has lost")
		w.admitted("m/i", old)
	})
}
