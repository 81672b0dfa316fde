package gate

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/oci"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// What follows looks into a store of either kind without Outfit's own code.

func (w *world) storeLayout() imagetest.Layout { return imagetest.Layout(w.path(".outfit/store")) }

func keep(manifest v1.Descriptor) string { return "keep-" + manifest.Digest.Encoded() }

// tagged returns what a tag names in a repository such as mirror/app, or "".
func (w *world) tagged(repository, tag string) digest.Digest {
	if w.registry != nil {
		return registrytest.Resolve(w.registry.Repository("shop/"+repository), tag)
	}
	data, err := os.ReadFile(w.path(".outfit/store/index.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	for _, manifest := range indexIn(imagetest.Must(data, err)) {
		if manifest.Annotations[v1.AnnotationRefName] == repository+":"+tag {
			return manifest.Digest
		}
	}
	return ""
}

func indexIn(data []byte) []v1.Descriptor {
	var index v1.Index
	imagetest.Check(json.Unmarshal(data, &index))
	return index.Manifests
}

func (w *world) storage(repository string) content.ReadOnlyStorage {
	if w.registry != nil {
		return w.registry.Repository("shop/" + repository)
	}
	return oci.NewStorageFromFS(os.DirFS(string(w.storeLayout())))
}

func (w *world) has(repository string, described v1.Descriptor) bool {
	return imagetest.Must(w.storage(repository).Exists(w.t.Context(), described))
}

// whole checks that a repository has a manifest and all that it names, to the byte.
func (w *world) whole(repository string, described v1.Descriptor) {
	w.t.Helper()
	if _, err := content.FetchAll(w.t.Context(), w.storage(repository), described); err != nil {
		w.t.Fatalf("%s: %v", repository, err)
	}
	for _, part := range imagetest.Must(content.Successors(w.t.Context(), w.storage(repository), described)) {
		if len(part.URLs) == 0 {
			w.whole(repository, part)
		}
	}
}

// admitted checks that the mirror has an image whole, under both its tags.
func (w *world) admitted(name string, manifest v1.Descriptor) {
	w.t.Helper()
	for _, tag := range []string{"1", keep(manifest)} {
		if got := w.tagged("mirror/"+name, tag); got != manifest.Digest {
			w.t.Fatalf("mirror/%s:%s is %q, want %s", name, tag, got, manifest.Digest)
		}
	}
	w.whole("mirror/"+name, manifest)
}

func (w *world) notAdmitted(name string, manifest v1.Descriptor) {
	w.t.Helper()
	if w.tagged("mirror/"+name, keep(manifest)) != "" || w.registry != nil && w.has("mirror/"+name, manifest) {
		w.t.Fatalf("mirror/%s has %s", name, manifest.Digest)
	}
}

// refers reports whether mirror/app lists referrer as being about subject.
func (w *world) refers(referrer, subject v1.Descriptor) bool {
	const repository = "mirror/app"
	var listed []v1.Descriptor
	if w.registry != nil {
		listed = imagetest.Must(w.registry.Repository("shop/"+repository).Predecessors(w.t.Context(), subject))
	} else if list := w.tagged(repository, "sha256-"+subject.Digest.Encoded()); list != "" {
		listed = indexIn(imagetest.Must(os.ReadFile(w.storeLayout().BlobPath(list))))
	}
	return slices.ContainsFunc(listed, func(d v1.Descriptor) bool { return d.Digest == referrer.Digest && d.ArtifactType != "" })
}

// lose deletes a layer behind Outfit's back.
func (w *world) lose(layer imagetest.Layer, repositories ...string) {
	if w.registry == nil {
		imagetest.Check(os.Remove(w.storeLayout().BlobPath(idOf(layer))))
		return
	}
	for _, repository := range repositories {
		imagetest.Check(w.registry.Repository("shop/"+repository).Blobs().Delete(w.t.Context(), v1.Descriptor{Digest: idOf(layer)}))
	}
}
