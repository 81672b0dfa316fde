package build

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// composedKey is the memo's, for the image that a bundle has brought for a recipe.
func composedKey(name string, recipe digest.Digest) string {
	return fmt.Sprintf("composed %s %s", recipe, name)
}

// filesKey is the memo's, for the local inputs of such an image.
func filesKey(name string, recipe, imported digest.Digest) string {
	return fmt.Sprintf("files %s %s %s", recipe, name, imported)
}

// NoteImported records that a bundle has brought a composed image, which can then stand in where an input is missing.
func NoteImported(memo *kvcache.Cache, name string, imported digest.Digest, made Composition) error {
	files, _ := json.Marshal(made.Files) // it is text
	if err := memo.Set(filesKey(name, made.Recipe, imported), string(files)); err != nil {
		return err
	}
	return memo.Set(composedKey(name, made.Recipe), imported.String())
}

// fromBundle returns the image that a bundle has brought for this very recipe, if an input is missing here.
// It returns nothing if the image can be composed, or if a local input has been edited, which it then names.
func (c composer) fromBundle(recipe digest.Digest) (_ Composition, edited string) {
	memo := c.Copier.Memo
	imported, err := digest.Parse(memo.Get(composedKey(c.image.Origin, recipe)))
	if err != nil {
		return Composition{}, ""
	}
	var files map[string]digest.Digest
	if err := json.Unmarshal([]byte(memo.Get(filesKey(c.image.Origin, recipe, imported))), &files); err != nil {
		return Composition{}, ""
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if c.isEdited(file, files[file]) {
			return Composition{}, file
		}
	}
	missing, isMissing := c.missingInput(imported)
	if !isMissing {
		return Composition{}, ""
	}
	warning := spec.DownloadURL(missing.String()).Public() + " isn't here, so this is the image that a bundle brought"
	return Composition{digest: imported, Files: files, Warnings: []string{warning}}, ""
}

// isEdited reports whether a local input is here, and isn't what a bundle's image was made from.
func (c composer) isEdited(file string, bundled digest.Digest) bool {
	local, err := c.readLocal(file)
	if errors.Is(err, fs.ErrNotExist) || local.source.Digest == bundled {
		return false
	}
	// A bundle from 0.1.0 has the digest of a folder with nothing left out.
	whole, err := fromDisk(project.Resolve(c.image.Folder, file), nil)
	return err != nil || whole.Digest() != bundled
}

// missingInput returns an input that one of an imported image's platforms needs, and that isn't on this machine.
func (c composer) missingInput(imported digest.Digest) (spec.Input, bool) {
	// If the imported image is gone, it has no platforms, and composing says what is missing.
	nodes, _ := c.Copier.Local.FetchedNodes(imported)
	fetched, _ := oci.RunnablesAmong(c.blobs().Read, nodes)
	platforms := oci.PlatformsOf(fetched)
	for _, child := range (oci.Graph{Image: nodes}).Omitted() {
		platforms = append(platforms, oci.StatedPlatform(child))
	}
	for n, platform := range platforms {
		for _, in := range recipeOf(c.image, platform).Inputs() {
			if !c.isAtHand(in, platform, n < len(fetched)) {
				return in, true
			}
		}
	}
	return spec.Input{}, false
}

func (c composer) isAtHand(in spec.Input, platform oci.Platform, bundleHasPlatform bool) bool {
	id, _ := c.pinOf(in) // without one, nothing is found
	switch {
	case in.Image.Transport == oci.Project:
		return bundleHasPlatform // a bundle brings all of the project's images
	case in.URL != "":
		return c.Downloader.has(in, id)
	case in.File != "" || in.Image.IsOnDisk():
		_, err := os.Stat(project.Resolve(c.image.Folder, cmp.Or(in.File, in.Image.Location)))
		return !errors.Is(err, fs.ErrNotExist)
	default:
		return c.hasLayers(id, platform)
	}
}

func (c composer) hasLayers(image digest.Digest, platform oci.Platform) bool {
	nodes, err := c.Copier.Local.FetchedNodes(image)
	if err != nil {
		return false
	}
	offered, err := oci.RunnablesAmong(c.blobs().Read, nodes)
	if err != nil {
		return false
	}
	chosen, err := oci.ChoosePart(offered, platform)
	return err == nil && !slices.ContainsFunc(chosen.Manifest.Layers, func(layer v1.Descriptor) bool { return !c.blobs().Has(layer) })
}
