package gate

import (
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

func TestNoMirroredImageIsRenderedWhileARequiredSignatureIsMissing(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		ours, theirs := scannertest.NewSigner(), scannertest.NewSigner()
		layer := debian("a 1")
		signed := w.publish("app-signed", w.image(layer))
		forged := w.publish("app-theirs", w.image(debian("b 1")))
		unsigned := w.publish("app-unsigned", w.image(debian("c 1")))
		w.publish("other", w.image(debian("d 1")))
		w.signWithTag("app-signed", ours, signed)
		w.signWithTag("app-theirs", theirs, forged)
		w.requireSignature("app-*", ours)

		w.t.Log("what can't be checked isn't rendered")
		w.outfit("lock").Exits(0)
		w.outfit("render", "--kubernetes", "--offline").Exits(1).Lacks("kind: MirroredImage")

		refused := w.outfit("render", "--kubernetes").Exits(3).
			Says("image app-theirs: gate.signatures requires cosign.pub", "image app-unsigned: gate.signatures requires cosign.pub")
		for _, unwanted := range []string{"kind: MirroredImage", "image app-signed", "image other"} {
			refused.Lacks(unwanted)
		}
		w.outfit("render", "--kubernetes", "--json").Exits(3).Lacks(`"MirroredImage"`)

		w.t.Log("once all are signed they are rendered, with no layer fetched, and then offline too")
		w.attach("app-theirs", ours.SignBundle(w.layout, forged))
		w.attach("app-unsigned", ours.SignBundle(w.layout, unsigned))
		w.outfit("render", "--kubernetes").Exits(0).Says(signed.Digest.String(), unsigned.Digest.String(), "name: other").Lacks("warning")
		w.count(w.upstream.Take(), downloadOf(layer), 0)
		w.outfit("render", "--kubernetes", "--offline").Exits(0).Says(unsigned.Digest.String())
		w.outfit("mirror").Exits(0)

		w.t.Log("a key that is withdrawn counts no longer")
		imagetest.WriteFile(w.path("cosign.pub"), theirs.PublicPEM())
		w.outfit("render", "--kubernetes").Exits(3).Says("image app-signed")

		w.t.Log("a pattern that names no image is reported")
		w.images = map[string]string{"other": w.images["other"]}
		w.outfit("render", "--kubernetes").Exits(0).Says("gate.signatures names app-*, which matches no image")
	})
}
