//go:build e2e

package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	ocilayout "oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/cosign"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

// cosignForm is the flag that chooses where and how cosign keeps a signature.
type cosignForm string

const (
	tagForm    cosignForm = "--new-bundle-format=false"
	bundleForm cosignForm = "--new-bundle-format=true"
)

// cosignKey is a key pair's files, made by the real cosign.
type cosignKey struct {
	t               *testing.T
	private, public string
}

func runCosign(t *testing.T, args ...string) clitest.Result {
	t.Helper()
	return clitest.Execute(t, "env", append([]string{"HOME=" + t.TempDir(), "COSIGN_PASSWORD=", "COSIGN_EXPERIMENTAL=1", "cosign"}, args...)...)
}

func newCosignKey(t *testing.T) cosignKey {
	t.Helper()
	prefix := filepath.Join(t.TempDir(), "cosign")
	runCosign(t, "generate-key-pair", "--output-key-prefix", prefix).Exits(0)
	return cosignKey{t, prefix + ".key", prefix + ".pub"}
}

func importCosignKey(t *testing.T, private crypto.Signer) cosignKey {
	t.Helper()
	prefix := filepath.Join(t.TempDir(), "cosign")
	imagetest.WriteFile(prefix+".pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: imagetest.Must(x509.MarshalPKCS8PrivateKey(private))}))
	runCosign(t, "import-key-pair", "--key", prefix+".pem", "--output-key-prefix", prefix).Exits(0)
	return cosignKey{t, prefix + ".key", prefix + ".pub"}
}

func (k cosignKey) offline(command, reference string, form cosignForm, more ...string) {
	k.t.Helper()
	flags := []string{command, "--yes", "--key", k.private, "--use-signing-config=false", "--tlog-upload=false", string(form)}
	runCosign(k.t, slices.Concat(flags, more, []string{reference})...).Exits(0)
}

// sign signs a reference in a registry on loopback.
func (k cosignKey) sign(reference string, form cosignForm, more ...string) {
	k.t.Helper()
	k.offline("sign", reference, form, more...)
}

func (k cosignKey) attest(reference string, form cosignForm) {
	k.t.Helper()
	predicate := filepath.Join(k.t.TempDir(), "predicate.json")
	imagetest.WriteFile(predicate, []byte(`{"passed": false}`))
	k.offline("attest", reference, form, "--type", "https://example.com/scan/v1", "--predicate", predicate)
}

// signable is an image in a registry, and a layout for copies to and from there.
type signable struct {
	t          *testing.T
	layout     imagetest.Layout
	repository *remote.Repository
	manifest   v1.Descriptor
	reference  string
}

func pushSignable(t *testing.T, registry, name string) signable {
	s := signable{t: t, layout: imagetest.Layout(t.TempDir()), repository: imagetest.Must(remote.NewRepository(registry + "/" + name))}
	s.repository.PlainHTTP, s.repository.SkipReferrersGC = true, true
	s.manifest = s.layout.Image("amd64", v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("name="+name)))
	s.reference = registry + "/" + name + "@" + s.manifest.Digest.String()
	s.push(s.manifest)
	return s
}

func (s signable) push(manifest v1.Descriptor) {
	imagetest.Check(oras.CopyGraph(s.t.Context(), imagetest.Must(ocilayout.NewStorage(string(s.layout))), s.repository, manifest, oras.DefaultCopyGraphOptions))
}

// attachments copies the image's referrers and cosign's tags into the layout.
func (s signable) attachments() (found []oci.Attachment) {
	ctx, subject := s.t.Context(), s.manifest.Digest
	imagetest.Check(s.repository.Referrers(ctx, s.manifest, "", func(page []v1.Descriptor) error {
		for _, referrer := range page {
			found = append(found, oci.Attachment{Subject: subject, Manifest: referrer})
		}
		return nil
	}))
	for _, kind := range []string{".sig", ".att"} {
		tag := "sha256-" + subject.Encoded() + kind
		if tagged, err := s.repository.Resolve(ctx, tag); !errors.Is(err, errdef.ErrNotFound) {
			found = append(found, oci.Attachment{Subject: subject, Tag: tag, Manifest: imagetest.Must(tagged, err)})
		}
	}
	if len(found) == 0 {
		s.t.Fatalf("nothing is attached to %s", s.reference)
	}
	for _, attached := range found {
		imagetest.Check(oras.CopyGraph(ctx, s.repository, imagetest.Must(ocilayout.NewStorage(string(s.layout))), attached.Manifest, oras.DefaultCopyGraphOptions))
	}
	return found
}

// verify takes the image's attachments to be subject's, and expects a refusal or, if that is empty, none.
func (s signable) verify(subject digest.Digest, key cosignKey, refusal string) {
	s.t.Helper()
	attachments := s.attachments()
	for i := range attachments {
		attachments[i].Subject = subject
	}
	read := func(id digest.Digest, _ int64) ([]byte, error) { return os.ReadFile(s.layout.BlobPath(id)) }
	err := cosign.Verify(read, subject, attachments, imagetest.Must(cosign.ParseKey(imagetest.Must(os.ReadFile(key.public)))))
	if refusal == "" && err != nil || refusal != "" && (!errors.Is(err, cosign.ErrUnsigned) || !strings.Contains(err.Error(), refusal)) {
		s.t.Errorf("%s: got %v, want %q", s.reference, err, refusal)
	}
}

func TestCosignsSignaturesAreVerified(t *testing.T) {
	t.Parallel()
	registry, _ := registrytest.StartDocker(t, "127.0.0.1")
	key, other := newCosignKey(t), newCosignKey(t)
	for name, sign := range map[string]func(cosignKey, string){
		"tag":      func(k cosignKey, reference string) { k.sign(reference, tagForm) },
		"bundle":   func(k cosignKey, reference string) { k.sign(reference, bundleForm) },
		"referrer": func(k cosignKey, reference string) { k.sign(reference, tagForm, "--registry-referrers-mode=oci-1-1") },
	} {
		s := pushSignable(t, registry, name)
		sign(other, s.reference)
		s.verify(s.manifest.Digest, key, "1 signature by another key")
		sign(key, s.reference)
		s.verify(s.manifest.Digest, key, "")
		s.verify(digest.FromString("another image"), key, "1 signature of another digest")
		if isTagged := s.attachments()[0].Tag != ""; isTagged != (name == "tag") {
			t.Errorf("cosign didn't use the %s form", name)
		}
	}
	if _, err := cosign.ParseKey(imagetest.Must(os.ReadFile(key.private))); err == nil || !strings.Contains(err.Error(), "private key") {
		t.Errorf("cosign.key: %v", err)
	}
}

func TestCosignsAttestationsAreNoSignatures(t *testing.T) {
	t.Parallel()
	registry, _ := registrytest.StartDocker(t, "127.0.0.1")
	key, s := newCosignKey(t), pushSignable(t, registry, "attested")
	key.attest(s.reference, tagForm)
	s.verify(s.manifest.Digest, key, "it has no signature")
	key.attest(s.reference, bundleForm)
	s.verify(s.manifest.Digest, key, "1 attestation")
}

func TestCosignsOtherKindsOfKeyAreVerified(t *testing.T) {
	t.Parallel()
	registry, _ := registrytest.StartDocker(t, "127.0.0.1")
	_, edwards, err := ed25519.GenerateKey(rand.Reader)
	for kind, private := range map[string]crypto.Signer{
		"rsa":     imagetest.Must(rsa.GenerateKey(rand.Reader, 3072)),
		"p384":    imagetest.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"p521":    imagetest.Must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
		"ed25519": imagetest.Must(edwards, err),
	} {
		key := importCosignKey(t, private)
		for name, form := range map[string]cosignForm{"tag": tagForm, "bundle": bundleForm} {
			s := pushSignable(t, registry, kind+"/"+name)
			key.sign(s.reference, form)
			s.verify(s.manifest.Digest, key, "")
		}
	}
}

func TestCosignAcceptsWhatTheTestSignerWrites(t *testing.T) {
	t.Parallel()
	registry, _ := registrytest.StartDocker(t, "127.0.0.1")
	signer, right, wrong := scannertest.NewSigner(), filepath.Join(t.TempDir(), "right.pub"), newCosignKey(t).public
	imagetest.WriteFile(right, signer.PublicPEM())

	tagged, bundled := pushSignable(t, registry, "tag"), pushSignable(t, registry, "bundle")
	signed := signer.SignTag(tagged.layout, tagged.manifest)
	tagged.push(signed)
	imagetest.Check(tagged.repository.Tag(t.Context(), signed, scannertest.SignatureTag(tagged.manifest.Digest)))
	bundled.push(signer.SignBundle(bundled.layout, bundled.manifest))

	for form, s := range map[cosignForm]signable{tagForm: tagged, bundleForm: bundled} {
		runCosign(t, "verify", "--insecure-ignore-tlog", string(form), "--key", right, s.reference).Exits(0).Says(s.manifest.Digest.String())
		if refused := runCosign(t, "verify", "--insecure-ignore-tlog", string(form), "--key", wrong, s.reference); refused.Code == 0 {
			t.Errorf("cosign accepts any key:\n%s", refused)
		}
	}
}
