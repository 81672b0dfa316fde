package scannertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const bundleType = "application/vnd.dev.sigstore.bundle.v0.3+json"

// Signer signs as cosign does with a key pair and no transparency log.
type Signer struct{ key *ecdsa.PrivateKey }

// NewSigner makes a key pair.
func NewSigner() Signer {
	return Signer{imagetest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

// PublicPEM returns what cosign.pub would hold.
func (s Signer) PublicPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: s.public()})
}

func (s Signer) public() []byte { return imagetest.Must(x509.MarshalPKIXPublicKey(s.key.Public())) }

func (s Signer) sign(message []byte) string {
	sum := sha256.Sum256(message)
	return base64.StdEncoding.EncodeToString(imagetest.Must(ecdsa.SignASN1(rand.Reader, s.key, sum[:])))
}

// SignatureTag returns the tag under which cosign keeps subject's signatures.
func SignatureTag(subject digest.Digest) string {
	return fmt.Sprintf("%s-%s.sig", subject.Algorithm(), subject.Encoded())
}

// SignTag stores a signature in the tag form, and points SignatureTag at it.
func (s Signer) SignTag(layout imagetest.Layout, subject v1.Descriptor) v1.Descriptor {
	payload := fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":"example.com/test"},`+
		`"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"},"optional":null}`, subject.Digest)
	layer := layout.Blob("application/vnd.dev.cosign.simplesigning.v1+json", payload)
	layer.Annotations = map[string]string{"dev.cosignproject.cosign/signature": s.sign(payload)}
	config := imagetest.Must(json.Marshal(v1.Image{RootFS: v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}}}))
	manifest := layout.Manifest(layout.Blob(v1.MediaTypeImageConfig, config), layer)
	layout.Tag(SignatureTag(subject.Digest), manifest)
	return manifest
}

// SignBundle stores a signature in the bundle form: a manifest that refers to subject.
// It is not added to the layout's index.
func (s Signer) SignBundle(layout imagetest.Layout, subject v1.Descriptor) v1.Descriptor {
	return s.Attest(layout, subject, "https://sigstore.dev/cosign/sign/v1")
}

// Attest is SignBundle for a statement of any type.
func (s Signer) Attest(layout imagetest.Layout, subject v1.Descriptor, predicateType string) v1.Descriptor {
	const payloadType = "application/vnd.in-toto+json"
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{%q:%q}}],"predicateType":%q,"predicate":{}}`,
		subject.Digest.Algorithm(), subject.Digest.Encoded(), predicateType)
	signed := s.sign(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(statement), statement))
	hint := sha256.Sum256(s.public())
	bundle := fmt.Appendf(nil, `{"mediaType":%q,"verificationMaterial":{"publicKey":{"hint":%q}},`+
		`"dsseEnvelope":{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}}`,
		bundleType, base64.StdEncoding.EncodeToString(hint[:]), base64.StdEncoding.EncodeToString(statement), payloadType, signed)
	manifest := layout.Blob(v1.MediaTypeImageManifest, imagetest.Must(json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest, ArtifactType: bundleType,
		Config:  layout.Blob(v1.MediaTypeEmptyJSON, []byte("{}")),
		Layers:  []v1.Descriptor{layout.Blob(bundleType, bundle)},
		Subject: &v1.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size},
	})))
	manifest.ArtifactType = bundleType
	return manifest
}
