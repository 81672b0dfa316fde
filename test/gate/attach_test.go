package gate

import (
	"net/http"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

// referrer is an artifact about subject, whose file is called a tar as `oras attach` does.
func (w *world) referrer(subject v1.Descriptor, kind string) v1.Descriptor {
	subject.Platform = nil
	return w.manifest(v1.Manifest{
		ArtifactType: "application/vnd.example." + kind, Subject: &subject, Config: w.layout.Blob(v1.MediaTypeEmptyJSON, []byte("{}")),
		Layers: []v1.Descriptor{w.layout.Blob(v1.MediaTypeImageLayer, []byte(kind+" of "+subject.Digest.String()))},
	})
}

func (w *world) attach(name string, referrer v1.Descriptor) v1.Descriptor {
	w.upstream.Push(w.layout, referrer, name, "")
	return referrer
}

func (w *world) signWithTag(name string, signer scannertest.Signer, subject v1.Descriptor) v1.Descriptor {
	signature := signer.SignTag(w.layout, subject)
	w.upstream.Push(w.layout, signature, name, scannertest.SignatureTag(subject.Digest))
	return signature
}

func TestSignaturesAndOtherReferrersTravel(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		child := w.image(debian("a 1"))
		root := w.publish("app", w.layout.Index(child))
		sbom, ofChild := w.attach("app", w.referrer(root, "sbom")), w.attach("app", w.referrer(child, "provenance"))
		ofSBOM := w.attach("app", w.referrer(sbom, "signature"))
		signature := w.signWithTag("app", scannertest.NewSigner(), root)
		flawed := debian("flawed 1")
		smuggled := w.attach("app", w.manifest(v1.Manifest{
			Subject: &root, Config: w.config(v1.MediaTypeImageConfig, "amd64"), Layers: []v1.Descriptor{w.layout.Blob(flawed.MediaType, flawed.Content)},
		}))
		w.outfit("mirror").Exits(0).Says(smuggled.Digest.String() + ", which is attached to it, was left behind: it is a runnable image")

		w.t.Log("one that comes later is found when asked for")
		later := w.attach("app", w.referrer(root, "later"))
		w.outfit("mirror", "--recheck").Exits(0)
		for _, pair := range [][2]v1.Descriptor{{sbom, root}, {later, root}, {ofChild, child}, {ofSBOM, sbom}} {
			if w.whole("mirror/app", pair[0]); !w.refers(pair[0], pair[1]) {
				w.t.Errorf("%s isn't listed as a referrer of %s", pair[0].Digest, pair[1].Digest)
			}
		}
		if w.whole("mirror/app", signature); w.tagged("mirror/app", scannertest.SignatureTag(root.Digest)) != signature.Digest {
			w.t.Error("cosign's tag is missing")
		}
		if w.refers(smuggled, root) || w.has("mirror/app", v1.Descriptor{Digest: idOf(flawed)}) {
			w.t.Error("an image reached the mirror unscanned")
		}
	})
}

func TestReferrersTravelFromALayoutToo(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		signer, app := scannertest.NewSigner(), w.image(debian("a 1"))
		sbom := w.referrer(app, "sbom")
		w.layout.Tag("1", app)
		w.layout.Tag("sha256-"+app.Digest.Encoded(), w.layout.Index(sbom))
		signer.SignTag(w.layout, app)
		w.images["app"] = "oci:" + string(w.layout) // its one image, whatever is attached to that
		w.requireSignature("app", signer)
		w.outfit("mirror").Exits(0)
		if !w.refers(sbom, app) {
			w.t.Error("the SBOM stayed behind")
		}
	})
}

func (w *world) requireSignature(pattern string, signers ...scannertest.Signer) {
	keys := ""
	for _, signer := range signers {
		keys += string(signer.PublicPEM())
	}
	w.write("cosign.pub", keys)
	w.gate = append(w.gate, "signatures: [{image: '"+pattern+"', key: cosign.pub}]")
}

func TestARequiredSignatureMustBeByTheKeyAndOfTheDigest(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		retired, ours, theirs := scannertest.NewSigner(), scannertest.NewSigner(), scannertest.NewSigner()
		images := map[string]v1.Descriptor{}
		for _, name := range []string{"app-bundle", "app-flawed", "app-moved", "app-tag", "app-theirs", "app-unsigned", "other"} {
			images[name] = w.publish(name, w.image(debian(name[min(4, len(name)):]+" 1")))
		}
		w.attach("app-bundle", ours.SignBundle(w.layout, images["app-bundle"]))
		w.signWithTag("app-flawed", ours, images["app-flawed"])
		tagged := w.signWithTag("app-tag", ours, images["app-tag"])
		w.upstream.Push(w.layout, tagged, "app-moved", scannertest.SignatureTag(images["app-moved"].Digest))
		w.signWithTag("app-theirs", theirs, images["app-theirs"])
		w.requireSignature("app-*", retired, ours)
		w.gate = append(w.gate, "waivers: [{image: '*', id: unassessed, until: 2999-01-01, reason: excuses no signature}]")
		w.outfit("mirror", "--json").Exits(3).Says("gate.signatures requires cosign.pub, but").
			Verdicts("accepted", "rejected", "rejected", "accepted", "rejected", "rejected", "accepted")
		w.notAdmitted("app-unsigned", images["app-unsigned"])

		w.t.Log("one that is made after the image was copied is found")
		w.attach("app-unsigned", ours.SignBundle(w.layout, images["app-unsigned"]))
		w.outfit("mirror", "app-unsigned", "--offline").Exits(3).Says("new signatures couldn't be looked for")
		w.outfit("mirror", "app-unsigned").Exits(0)
		w.upstream.Take()
		w.outfit("mirror", "app-unsigned", "app-tag").Exits(0)
		w.count(w.upstream.Take(), "", 0)

		w.t.Log("one that upstream has since deleted still counts")
		imagetest.Check(w.upstream.Repository("app-tag").Delete(w.t.Context(), tagged))
		w.outfit("mirror", "app-tag", "--recheck").Exits(0)

		w.t.Log("a key that is withdrawn no longer admits what the mirror already has")
		imagetest.WriteFile(w.path("cosign.pub"), retired.PublicPEM())
		w.outfit("mirror", "app-tag").Exits(3)

		w.t.Log("a pattern that names no image is reported")
		w.images = map[string]string{"other": w.images["other"]}
		w.outfit("mirror").Exits(0).Says("gate.signatures names app-*, which matches no image")
	})
}

func TestAListOfTagsSparesRequestsButHidesNoSignature(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		signer, child := scannertest.NewSigner(), w.image(debian("a 1"))
		app := w.publish("app", w.layout.Index(child))
		signature, statement := w.signWithTag("app", signer, app), signer.SignTag(w.layout, child)
		attested := "sha256-" + child.Digest.Encoded() + ".att"
		w.upstream.Push(w.layout, statement, "app", attested)
		// As a pull-through cache lists only what it has cached.
		w.upstream.Inject(registrytest.On("/tags/list", always, func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			imagetest.Must(rw.Write([]byte(`{"tags": ["1"]}`)))
		}))
		w.outfit("mirror").Exits(0)
		w.count(w.upstream.Take(), `\.(att|sbom)$`, 0)
		w.whole("mirror/app", signature)
		if w.outfit("mirror", "--recheck").Exits(0); w.tagged("mirror/app", attested) != statement.Digest {
			w.t.Error("the attestation stayed behind")
		}

		w.t.Log("a list that is true, or isn't whole, hides nothing")
		for name, fault := range map[string]registrytest.Fault{"whole": nil, "paged": registrytest.On("/tags/list", always,
			func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
				rw.Header().Set("Link", `</v2/paged/tags/list?last=1>; rel="next"`)
				imagetest.Must(rw.Write([]byte(`{"tags": ["1"]}`)))
			})} {
			w.publish(name, app)
			w.upstream.Push(w.layout, statement, name, attested)
			w.upstream.Inject(fault)
			if w.outfit("mirror", name).Exits(0); w.tagged("mirror/"+name, attested) != statement.Digest {
				w.t.Errorf("%s: the attestation stayed behind", name)
			}
		}
	})
}
