package gate

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func TestOnlyAnAcceptedImageReachesTheMirror(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		images := map[string]v1.Descriptor{
			"clean":  w.publish("clean", w.image(debian("flawed 2"))),
			"empty":  w.publish("empty", w.image(filler("tool", 100))),
			"flawed": w.publish("flawed", w.layout.Index(w.image(debian("flawed 2")), w.layout.Image("unknown", v1.ImageConfig{}, debian("flawed 1")))),
		}
		w.outfit("plan", "--json").Exits(3).Verdicts("accepted", "unassessed", "rejected")
		for name, manifest := range images {
			w.notAdmitted(name, manifest)
			w.whole("candidates/"+name, manifest)
		}
		w.outfit("mirror", "--json").Exits(3).Verdicts("accepted", "unassessed", "rejected")
		w.admitted("clean", images["clean"])
		w.notAdmitted("empty", images["empty"])
		w.notAdmitted("flawed", images["flawed"])
	})
}

func TestBeingInTheMirrorIsNoEvidence(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		flawed := w.publish("app", w.image(debian("flawed 1")))
		for _, tag := range []string{"1", keep(flawed)} {
			w.registry.Push(w.layout, flawed, "shop/mirror/app", tag)
			w.registry.Push(w.layout, flawed, "shop/mirror/m/i", tag)
		}
		w.onANode()
		w.outfit("apply", "--yes").Exits(3).Says("SAMPLE-1", "no node was changed")
		if _, err := os.Stat(w.path("node/unpacked")); err == nil {
			w.t.Error("it reached the node")
		}
	})
}

func TestANewAdvisoryAgainstWhatANodeStillHoldsIsLoudAndStopsNothing(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		old := w.publish("app", w.image(debian("a 1")))
		w.onANode()
		w.outfit("apply", "--yes").Exits(0)
		w.update("app", w.image(debian("a 2")))
		w.advise("SAMPLE-2", "a")
		warning := "warning: m/i@" + old.Digest.String()[:19] + ", which is still on here, is now rejected: SAMPLE-2"
		w.outfit("mirror").Exits(0).Says(warning)
		w.outfit("plan").Exits(0).Says(warning)
		w.outfit("status", "--check").Exits(4).Says("SAMPLE-2")
		w.outfit("apply", "--yes").Exits(0)
		w.outfit("mirror").Exits(0).Says("which is kept for a rollback on here, is now rejected").Lacks("still on")
		w.outfit("status", "--check").Exits(0)
	})
}

func TestAnExpiredWaiverOrOldAdvisoriesAreLoudAndStopOnlyANewNode(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		w.publish("app", w.image(debian("flawed 1")))
		w.onANode()
		const waiver = "waivers: [{image: app, id: SAMPLE-1, until: %s, reason: unused}]"
		base, oneNode := slices.Clip(w.gate), w.rest
		w.gate = append(base, fmt.Sprintf(waiver, time.Now().UTC().AddDate(0, 0, 3).Format(time.DateOnly)))
		w.outfit("apply", "--yes").Exits(0).Says("the waiver for SAMPLE-1 in app expires after")
		w.outfit("status").Exits(0).Says("the waiver for SAMPLE-1 in app expires after")
		for loud, c := range map[string]struct {
			gate []string
			code int
		}{
			"expired after 2020-01-01":   {[]string{fmt.Sprintf(waiver, "2020-01-01")}, 3},
			"past gate.max_advisory_age": {[]string{fmt.Sprintf(waiver, "2999-01-01"), "max_advisory_age: 1m"}, 1},
		} {
			w.gate, w.rest = append(base, c.gate...), oneNode
			w.outfit("mirror").Exits(c.code).Says(loud)
			w.outfit("status", "--check").Exits(4).Says(loud)
			w.remove("node/unpacked")
			w.outfit("plan").Exits(0).Says(loud)
			w.outfit("apply", "--yes").Exits(0).Says("repaired")
			w.rest = "nodes: {here: {local: true, root: node, modules: [m]}, new: {local: true, root: new, modules: [m]}}\n"
			w.outfit("apply", "--yes").Exits(c.code).Says("no node was changed")
		}
	})
}

// endless is a small layer whose one file claims to go on past the limit.
func endless() imagetest.Layer {
	var out bytes.Buffer
	imagetest.Check(tar.NewWriter(&out).WriteHeader(&tar.Header{Name: "zeros", Size: 65 << 30}))
	return imagetest.Gzip(append(out.Bytes(), make([]byte, 1<<20)...))
}

func TestABadImageFailsAloneAndDamagesNothing(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		base, corrupt := debian("a 1"), filler("corrupt", 1<<20)
		good := w.publish("good", w.image(base))
		w.outfit("mirror").Exits(0)

		config, truthful := w.config(v1.MediaTypeImageConfig, runtime.GOARCH), w.layout.Blob(base.MediaType, base.Content)
		sized := func(d v1.Descriptor, size int64) v1.Descriptor {
			d.Size = size
			return d
		}
		bad := map[string]v1.Descriptor{
			"longer than its stated":     w.layout.Manifest(config, sized(truthful, truthful.Size-1)),
			"not its stated":             w.layout.Manifest(config, sized(truthful, truthful.Size+1)),
			"larger than the limit of 6": w.layout.Manifest(config, sized(truthful, 65<<30)),
			"limit of 16 MiB":            w.layout.Manifest(w.layout.Blob(config.MediaType, make([]byte, 16<<20+1)), truthful),
			"the index says that":        w.layout.Index(sized(good, good.Size+1)),
			"unpacks to more than":       w.image(base, endless()),
			"can't be read":              w.image(base, imagetest.Gzip([]byte(strings.Repeat("not a tar", 100)))),
		}
		for problem, manifest := range bad {
			w.local("bad", manifest)
			w.outfit("lock", "--update", "bad").Exits(0)
			w.outfit("mirror", "--json").Exits(1).Verdicts("failed", "accepted").Says(problem)
			w.notAdmitted("bad", manifest)
		}

		manifest := w.publish("bad", w.image(base, corrupt))
		w.upstream.Inject(registrytest.On(downloadOf(corrupt), 1, registrytest.Corrupt))
		w.outfit("mirror", "--json").Exits(1).Verdicts("failed", "accepted").Says("expected " + idOf(corrupt).String())
		if w.notAdmitted("bad", manifest); w.has("candidates/bad", v1.Descriptor{Digest: idOf(corrupt)}) {
			w.t.Error("the corrupt blob was stored")
		}
		w.admitted("good", good)
		w.outfit("mirror").Exits(0)
		w.admitted("bad", manifest)
	})
}

func TestAFullDiskFailsThatImageAndDamagesNothing(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		large, small := w.publish("large", w.image(debian("a 1"), filler("large", 4<<20))), w.publish("small", w.image(debian("a 1")))
		cmd := w.command("mirror", "--json")
		cmd.Path, cmd.Args = imagetest.Must(exec.LookPath("sh")), append([]string{"sh", "-c", `ulimit -f 2048; exec "$@"`, "sh"}, cmd.Args...)
		w.run(cmd).Exits(1).Verdicts("failed", "accepted").Says("file too large")
		w.notAdmitted("large", large)
		w.admitted("small", small)
		if left := imagetest.Must(os.ReadDir(w.path(".outfit/store/tmp"))); len(left) > 0 {
			w.t.Errorf("it left %v", left)
		}
		w.outfit("mirror").Exits(0)
		w.admitted("large", large)
	})
}

func TestContentMissingFromTheMirrorIsPromotedAgain(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		base := debian("a 1")
		app := w.publish("app", w.image(base))
		w.outfit("mirror").Exits(0)
		for _, command := range [][]string{{"mirror", "--recheck"}, {"prune"}} {
			w.lose(base, "mirror/app", "candidates/app")
			w.outfit(command...).Exits(0)
			w.admitted("app", app)
		}

		w.t.Log("and when a node needs it, but only if it is still accepted")
		w.onANode()
		w.outfit("mirror").Exits(0)
		w.lose(base, "mirror/m/i")
		w.advise("SAMPLE-2", "a")
		w.outfit("mirror", "--recheck").Exits(3)
		if w.registry != nil && w.has("mirror/m/i", v1.Descriptor{Digest: idOf(base)}) {
			w.t.Error("a rejected image was promoted again")
		}
		w.remove("advisories/SAMPLE-2.json")
		w.outfit("apply", "--yes").Exits(0)
		w.admitted("m/i", app)
	})
}

func TestAnImageIsKnownByItsContentWhateverItsMediaTypes(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		clean := w.image(debian("a 1"))
		for name, c := range map[string]struct {
			config, layer string
			content       imagetest.Layer
		}{
			"json":   {v1.MediaTypeImageConfig, "application/vnd.oci.image.layer.v1+json", debian("flawed 1")},
			"octets": {"application/octet-stream", "application/vnd.oci.image.layer.v1", imagetest.Plain(imagetest.Tar(imagetest.Debian("flawed 1")...))},
		} {
			disguised := v1.Manifest{Config: w.config(c.config, "arm64"), Layers: []v1.Descriptor{w.layout.Blob(c.layer, c.content.Content)}}
			w.publish(name+"-child", w.layout.Index(clean, w.manifest(disguised)))
			w.outfit("mirror", name+"-child").Exits(3).Says("SAMPLE-1")
			w.count(w.upstream.Take(), downloadOf(c.content), 1)

			disguised.Subject = new(w.publish(name, clean))
			referrer := w.attach(name, w.manifest(disguised))
			w.outfit("mirror", name).Exits(0).Says(referrer.Digest.String() + ", which is attached to it, was left behind")
		}

		w.t.Log("an archive that is merely attached travels")
		archive := w.attach("app", w.manifest(v1.Manifest{
			ArtifactType: "application/vnd.example.sources", Subject: new(w.publish("app", clean)),
			Config: w.layout.Blob(v1.MediaTypeEmptyJSON, []byte("{}")), Layers: []v1.Descriptor{w.layout.Blob(v1.MediaTypeImageLayerGzip, filler("sources", 1).Content)},
		}))
		w.outfit("mirror", "app").Exits(0)
		w.whole("mirror/app", archive)
	})
}

func TestATagThatAnotherToolPutInTheMirrorIsCompleted(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		app := w.publish("app", w.image(debian("a 1")))
		sbom := w.attach("app", w.referrer(app, "sbom"))
		w.registry.Push(w.layout, app, "shop/mirror/app", "1")
		w.outfit("mirror").Exits(0)
		if w.admitted("app", app); !w.refers(sbom, app) {
			w.t.Error("the SBOM stayed behind")
		}
	})
}
