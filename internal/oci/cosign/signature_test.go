package cosign_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/cosign"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

type fixture struct {
	imagetest.Layout
	signer, stranger scannertest.Signer
	key              cosign.Key
	subject, other   v1.Descriptor
}

func newFixture(t testing.TB) fixture {
	f := fixture{Layout: imagetest.Layout(t.TempDir()), signer: scannertest.NewSigner(), stranger: scannertest.NewSigner()}
	f.key = imagetest.Must(cosign.ParseKey(f.signer.PublicPEM()))
	f.subject, f.other = f.Image("amd64", v1.ImageConfig{}), f.Image("arm64", v1.ImageConfig{})
	return f
}

func (f fixture) read(id digest.Digest, limit int64) ([]byte, error) {
	data, err := os.ReadFile(f.BlobPath(id))
	if int64(len(data)) > limit {
		return nil, errors.New("too large")
	}
	return data, err
}

func (f fixture) verify(manifests ...v1.Descriptor) error {
	var attachments []oci.Attachment
	for _, manifest := range manifests {
		attachments = append(attachments, oci.Attachment{Subject: f.subject.Digest, Manifest: manifest})
	}
	return cosign.Verify(f.read, f.subject.Digest, attachments, f.key)
}

func (f fixture) content(of v1.Descriptor) []byte {
	return imagetest.Must(os.ReadFile(f.BlobPath(of.Digest)))
}

func (f fixture) layer(manifest v1.Descriptor) v1.Descriptor {
	return imagetest.Must(oci.ParseManifest(f.content(manifest))).Layers[0]
}

func (f fixture) holding(layers ...v1.Descriptor) v1.Descriptor {
	return f.Manifest(f.Blob(v1.MediaTypeEmptyJSON, []byte("{}")), layers...)
}

// edited returns a signature's manifest with text replaced in its layer, or in the statement in that.
func (f fixture) edited(manifest v1.Descriptor, old, replacement string) v1.Descriptor {
	layer := f.layer(manifest)
	content := f.content(layer)
	var bundle struct{ DSSEEnvelope struct{ Payload []byte } }
	imagetest.Check(json.Unmarshal(content, &bundle))
	if statement := string(bundle.DSSEEnvelope.Payload); strings.Contains(statement, old) {
		encode := base64.StdEncoding.EncodeToString
		old, replacement = encode([]byte(statement)), encode([]byte(strings.Replace(statement, old, replacement, 1)))
	}
	changed := f.Blob(layer.MediaType, bytes.Replace(content, []byte(old), []byte(replacement), 1))
	changed.Annotations = layer.Annotations
	return f.holding(changed)
}

func TestOnlyASignatureOfTheSubjectByTheKeyFits(t *testing.T) {
	f := newFixture(t)
	tag, bundle := f.signer.SignTag(f.Layout, f.subject), f.signer.SignBundle(f.Layout, f.subject)
	otherTag, otherBundle := f.signer.SignTag(f.Layout, f.other), f.signer.SignBundle(f.Layout, f.other)
	strangersTag, sbom := f.stranger.SignTag(f.Layout, f.subject), f.signer.Attest(f.Layout, f.subject, "https://cyclonedx.org/bom")
	bare := f.layer(tag)
	bare.Annotations = nil
	ours, theirs := f.subject.Digest.Encoded(), f.other.Digest.Encoded()

	for name, test := range map[string]struct {
		attached []v1.Descriptor
		reason   string
	}{
		"nothing":           {nil, "it has no signature"},
		"another artifact":  {[]v1.Descriptor{f.holding(f.Blob("text/spdx", []byte("x"))), f.Index(tag)}, "it has no signature"},
		"other keys":        {[]v1.Descriptor{strangersTag, f.stranger.SignBundle(f.Layout, f.subject)}, "2 signatures by another key"},
		"moved":             {[]v1.Descriptor{otherTag, otherBundle}, "2 signatures of another digest"},
		"moved and edited":  {[]v1.Descriptor{f.edited(otherTag, theirs, ours), f.edited(otherBundle, theirs, ours)}, "2 signatures by another key"},
		"an attestation":    {[]v1.Descriptor{sbom}, "1 attestation"},
		"relabelled":        {[]v1.Descriptor{f.edited(sbom, "https://cyclonedx.org/bom", "https://sigstore.dev/cosign/sign/v1")}, "by another key"},
		"other claims":      {[]v1.Descriptor{f.edited(tag, "cosign container", "other"), f.edited(bundle, "vnd.in-toto+", "")}, "2 attestations"},
		"unsigned claims":   {[]v1.Descriptor{f.holding(bare), f.edited(bundle, `"signatures"`, `"none"`)}, "2 attachments too large or malformed"},
		"junk":              {[]v1.Descriptor{f.Blob(v1.MediaTypeImageManifest, []byte("junk")), f.edited(bundle, `{"mediaType"`, "[")}, "2 attachments"},
		"larger than limit": {[]v1.Descriptor{f.holding(f.Blob(f.layer(bundle).MediaType, make([]byte, 2<<20)))}, "1 attachment too large"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := f.verify(test.attached...); !errors.Is(err, cosign.ErrUnsigned) || !strings.Contains(err.Error(), test.reason) {
				t.Errorf("got %v, want %q", err, test.reason)
			}
			for _, good := range []v1.Descriptor{tag, bundle, f.holding(bare, f.layer(strangersTag), f.layer(tag))} {
				if err := f.verify(append(slices.Clone(test.attached), good)...); err != nil {
					t.Errorf("it masks a good signature: %v", err)
				}
			}
		})
	}
}

func TestASignedPlatformDoesNotSignItsIndex(t *testing.T) {
	f := newFixture(t)
	attachments := []oci.Attachment{{Subject: f.subject.Digest, Manifest: f.signer.SignTag(f.Layout, f.subject)}}
	if err := cosign.Verify(f.read, f.Index(f.subject).Digest, attachments, f.key); !errors.Is(err, cosign.ErrUnsigned) {
		t.Errorf("got %v", err)
	}
}

func TestTheZeroKeyVerifiesNothing(t *testing.T) {
	f := newFixture(t)
	f.key = cosign.Key{}
	if err := f.verify(f.signer.SignTag(f.Layout, f.subject)); !errors.Is(err, cosign.ErrUnsigned) {
		t.Errorf("got %v", err)
	}
}

func TestWhatCannotBeReadIsNotCalledUnsigned(t *testing.T) {
	f := newFixture(t)
	lostManifest, lostLayer := f.signer.SignTag(f.Layout, f.subject), f.signer.SignBundle(f.Layout, f.subject)
	imagetest.Check(errors.Join(os.Remove(f.BlobPath(lostManifest.Digest)), os.Remove(f.BlobPath(f.layer(lostLayer).Digest))))
	for _, lost := range []v1.Descriptor{lostManifest, lostLayer} {
		if err := f.verify(lost, f.stranger.SignTag(f.Layout, f.subject)); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, cosign.ErrUnsigned) {
			t.Errorf("got %v", err)
		}
		if err := f.verify(lost, f.signer.SignBundle(f.Layout, f.subject)); err != nil {
			t.Errorf("it masks a good signature: %v", err)
		}
	}
}

func TestParseKeySaysWhatIsWrong(t *testing.T) {
	block := func(kind string, content []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	rsaKey := func(bits int) string {
		return block("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&imagetest.Must(rsa.GenerateKey(rand.Reader, bits)).PublicKey))
	}
	good := string(scannertest.NewSigner().PublicPEM())
	exchange := imagetest.Must(x509.MarshalPKIXPublicKey(imagetest.Must(ecdh.X25519().GenerateKey(rand.Reader)).PublicKey()))
	for text, want := range map[string]string{
		"":                 "not a key in PEM form",
		"ssh-ed25519 AAAA": "not a key in PEM form",
		block("ENCRYPTED SIGSTORE PRIVATE KEY", nil): "it is a private key",
		block("CERTIFICATE", nil):                    `it holds a "CERTIFICATE"`,
		block("PUBLIC KEY", []byte("junk")):          "can't be read",
		block("PUBLIC KEY", exchange):                "not one that cosign signs with",
		good + good:                                  "more than one",
		rsaKey(1024):                                 "1024 bits",
	} {
		if _, err := cosign.ParseKey([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := cosign.ParseKey([]byte(rsaKey(2048))); err != nil {
		t.Error(err)
	}
}

// The key has signed things, but never the subject as a signature, so no input may fit.
func FuzzVerify(f *testing.F) {
	x := newFixture(f)
	for _, manifest := range []v1.Descriptor{
		x.signer.SignTag(x.Layout, x.other), x.signer.SignBundle(x.Layout, x.other),
		x.signer.Attest(x.Layout, x.subject, "https://spdx.dev/Document"), x.stranger.SignTag(x.Layout, x.subject),
	} {
		f.Add(x.content(manifest), x.content(x.layer(manifest)))
	}
	f.Fuzz(func(t *testing.T, manifest, layer []byte) {
		const manifestID = "the manifest"
		read := func(id digest.Digest, _ int64) ([]byte, error) {
			if id == manifestID {
				return manifest, nil
			}
			return layer, nil
		}
		attachments := []oci.Attachment{{Subject: x.subject.Digest, Manifest: v1.Descriptor{Digest: manifestID}}}
		if err := cosign.Verify(read, x.subject.Digest, attachments, x.key); !errors.Is(err, cosign.ErrUnsigned) {
			t.Errorf("got %v", err)
		}
	})
}

func FuzzParseKey(f *testing.F) {
	x := newFixture(f)
	signed := x.signer.SignBundle(x.Layout, x.other)
	f.Add(x.stranger.PublicPEM())
	f.Fuzz(func(t *testing.T, text []byte) {
		var err error
		if x.key, err = cosign.ParseKey(text); err == nil && x.verify(signed) == nil {
			t.Errorf("%q verifies another image's signature", text)
		}
	})
}
