package oci

import (
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var (
	pin     = "@" + digest.FromString("").String()
	sources = map[string]string{
		"nginx": "docker.io/library/nginx:latest", "team/app:1.10": "docker.io/team/app:1.10",
		"localhost:5000/a" + pin: "localhost:5000/a" + pin, "a:1" + pin: "docker.io/library/a:1" + pin,
		"oci:./a@b:1": "oci:./a@b:1", "oci:x" + pin: "oci:x" + pin, "archive:x.tar:app:1": "archive:x.tar:app:1",
		"": "", "oci:": "", "UPPER": "", "a@sha256:short": "", "oci:x@sha256:short": "", "https://example.com/a": "",
	}
)

func TestReferencesTakeDockersDefaults(t *testing.T) {
	for text, want := range sources {
		if got, err := ParseSource(text); got.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzSource(f *testing.F) {
	for text := range sources {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if source, err := ParseSource(text); err == nil && (source.Location == "" || source.Digest != "" && source.Digest.Validate() != nil) {
			t.Errorf("%q gave %+v", text, source)
		}
	})
}

func runnables(layout imagetest.Layout, root v1.Descriptor) ([]Runnable, error) {
	return Runnables(func(id digest.Digest, _ int64) ([]byte, error) { return os.ReadFile(layout.BlobPath(id)) }, root.Digest)
}

func TestAnAttestationIsKnownByItsContentAndNeverChosen(t *testing.T) {
	layout := imagetest.Layout(t.TempDir())
	statement := imagetest.Layer{MediaType: "application/vnd.in-toto+json", Content: []byte("{}")}
	files := imagetest.Plain(imagetest.Tar("a"))
	found := imagetest.Must(runnables(layout, layout.Index(
		layout.Image("arm64", v1.ImageConfig{}, statement),
		layout.Index(layout.Image("unknown", v1.ImageConfig{}, files)),
		layout.Manifest(layout.Blob("application/octet-stream", []byte("{}")), layout.Blob(files.MediaType, files.Content)),
		layout.Image("amd64", v1.ImageConfig{}, statement, files))))
	if len(found) != 3 || found[0].Platform.Architecture != "unknown" {
		t.Errorf("found %+v", found)
	}
	if _, err := Choose(found, Linux("arm64")); err == nil {
		t.Error("an attestation was chosen to run")
	}
}

func TestTheVariantThatEveryMachineRunsIsChosen(t *testing.T) {
	images := []Runnable{{Platform: Platform{"windows", "amd64", ""}}, {Platform: Platform{"linux", "amd64", "v3"}}, {Platform: Linux("amd64")}}
	if got := imagetest.Must(Choose(images, Linux("amd64"))); got.Platform != Linux("amd64") {
		t.Errorf("chose %s", got.Platform)
	}
}

var badManifests = map[string]string{
	`{"schemaVersion": 1}`:                                                             "schema version 1",
	`{"schemaVersion": 2, "mediaType": "x"}`:                                           "not supported",
	`{"schemaVersion": 2, "config": {"digest": "sha256:../../x"}}`:                     "not a valid descriptor",
	`{"schemaVersion": 2, "config": {"digest": "` + pin[1:] + `"}, "manifests": [{}]}`: "both an image and an index",
	`<html>`: "not valid",
}

func TestManifestsThatLieOrPassALimitAreRefused(t *testing.T) {
	layout := imagetest.Layout(t.TempDir())
	refused := func(root v1.Descriptor, want string) {
		if _, err := runnables(layout, root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for text, want := range badManifests {
		refused(layout.Blob("", []byte(text)), want)
	}
	refused(layout.Blob("", make([]byte, MaxManifestBytes+1)), "limit of 4 MiB")
	nested := layout.Image("amd64", v1.ImageConfig{})
	for range MaxIndexNesting {
		nested = layout.Index(nested)
	}
	imagetest.Must(runnables(layout, nested))
	refused(layout.Index(nested), "limit of 8")
	lying := layout.Image("amd64", v1.ImageConfig{})
	lying.Size++
	refused(layout.Index(lying), "bytes, but it has")
}

func FuzzManifest(f *testing.F) {
	for text := range badManifests {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := ParseManifest(data); err == nil && m.IsRunnable() && (m.IsIndex() || m.Config.Digest.Validate() != nil) {
			t.Errorf("got %+v", m)
		}
	})
}

func TestAKeepTagIsTheStartOfAnyDigestsHex(t *testing.T) {
	hex := strings.Repeat("0123456789abcdef", 4)
	for id, want := range map[string]string{"sha256:" + hex: "keep-" + hex, "sha512:" + hex + hex: "keep-" + hex, "sha256:ab": "keep-ab", "": "keep-"} {
		if got := KeepTag(digest.Digest(id)); got != want {
			t.Errorf("%q: got %q, want %q", id, got, want)
		}
	}
}
