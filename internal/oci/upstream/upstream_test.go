package upstream

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func open(t *testing.T, source oci.Source) (Repository, error) {
	pool := NewPool(Options{Scratch: blob.Folder(t.TempDir()).Scratch})
	t.Cleanup(func() { imagetest.Check(pool.Close()) })
	return pool.Open(t.Context(), source)
}

func openArchive(t *testing.T, content []byte) (Repository, error) {
	path := filepath.Join(t.TempDir(), "saved.tar")
	imagetest.WriteFile(path, content)
	return open(t, oci.Source{Transport: oci.Archive, Location: path})
}

var plainLayer = imagetest.Tar("file=content")

// savedEntries is an archive as Docker before 25 writes it, with a repeated layer linked.
func savedEntries() []string {
	config := imagetest.Must(json.Marshal(v1.Image{RootFS: v1.RootFS{DiffIDs: []digest.Digest{digest.FromBytes(plainLayer), digest.FromBytes(plainLayer)}}}))
	return []string{
		"1/layer.tar=" + string(plainLayer), "2/layer.tar->../1/layer.tar", "config.json=" + string(config),
		`manifest.json=[{"Config": "config.json", "RepoTags": ["app:1.0"], "Layers": ["1/layer.tar", "2/layer.tar"]}]`,
	}
}

func TestASavedArchiveHasOneDigestHoweverItIsPackedOrNamed(t *testing.T) {
	archive := imagetest.Tar(savedEntries()...)
	for _, content := range [][]byte{archive, imagetest.Gzip(archive).Content, imagetest.Zstd(archive).Content} {
		repository := imagetest.Must(openArchive(t, content))
		for _, tag := range []string{"", "1.0", "app:1.0", "docker.io/library/app:1.0"} {
			// Locks hold this digest, so the manifest that is made must never change.
			if got, err := repository.Resolve(t.Context(), tag); got != "sha256:c83ddb3ca4d3191f0648a668db0868b0db342876632c64aae0425ccc7d7874b7" {
				t.Errorf("%q: got %s, %v", tag, got, err)
			}
		}
		stored := imagetest.Must(repository.Blob(t.Context(), v1.Descriptor{Digest: digest.FromBytes(plainLayer)}))
		imagetest.Must(blob.ReadAll(stored, digest.FromBytes(plainLayer), 1<<20))
		if _, err := repository.Resolve(t.Context(), "2.0"); err == nil || !strings.Contains(err.Error(), "only [app:1.0]") {
			t.Errorf("a missing tag gave %v", err)
		}
	}
}

func TestANewerArchiveKeepsItsOwnDigestUnlessPlatformsAreMissing(t *testing.T) {
	layout := imagetest.Layout(t.TempDir())
	other := layout.Image("arm64", v1.ImageConfig{})
	index := layout.Index(layout.Image("amd64", v1.ImageConfig{}, imagetest.Plain(plainLayer)), other)
	layout.Tag("1.0", index)
	resolve := func() digest.Digest {
		entries, files := savedEntries(), os.DirFS(string(layout))
		for _, name := range append(imagetest.Must(fs.Glob(files, "blobs/*/*")), "index.json") {
			entries = append(entries, name+"="+string(imagetest.Must(fs.ReadFile(files, name))))
		}
		return imagetest.Must(imagetest.Must(openArchive(t, imagetest.Tar(entries...))).Resolve(t.Context(), ""))
	}
	if got := resolve(); got != index.Digest {
		t.Errorf("got %s, want %s", got, index.Digest)
	}
	imagetest.Check(os.Remove(layout.BlobPath(other.Digest)))
	if resolve() == index.Digest {
		t.Error("it was pinned to an index that it can't supply")
	}
}

var badArchives = map[string][]byte{
	"not a tar archive":          {},
	"not a whole tar archive":    imagetest.Tar(savedEntries()...)[:1000],
	"not an archive from":        plainLayer,
	"2/layer.tar: file does not": imagetest.Tar(append(savedEntries(), "2/layer.tar->/etc/passwd")...),
	"1/layer.tar: file does not": imagetest.Tar(append(savedEntries(), "1/layer.tar->../2/layer.tar")...),
	"names 0 layers":             imagetest.Tar(append(savedEntries(), "config.json={}")...),
}

func TestABadArchiveSaysWhatIsWrong(t *testing.T) {
	for want, content := range badArchives {
		if _, err := openArchive(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(imagetest.Tar(savedEntries()...))
	for _, content := range badArchives {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if repository, err := openArchive(t, content); err == nil {
			if id, err := repository.Resolve(t.Context(), ""); err == nil && id.Validate() != nil {
				t.Errorf("it resolved to %q", id)
			}
		}
	})
}
