package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// Carried is an image on its way to another site. Its verdict doesn't travel.
type Carried struct {
	Name        string           `json:"name"`
	Digest      digest.Digest    `json:"digest"`
	Attachments []oci.Attachment `json:"attachments,omitempty"`
	// Recipe is set for a composed image, and Files has the digests of its local inputs.
	Recipe digest.Digest            `json:"recipe,omitempty"`
	Files  map[string]digest.Digest `json:"files,omitempty"`
}

// composedKey is the memo's, for the image that a bundle has brought for a recipe.
func composedKey(name string, recipe digest.Digest) string {
	return fmt.Sprintf("composed %s %s", recipe, name)
}

// filesKey is the memo's, for the Files of such an image.
func filesKey(name string, recipe, brought digest.Digest) string {
	return fmt.Sprintf("files %s %s %s", recipe, name, brought)
}

// Cargo is admitted images, with every platform and attachment.
type Cargo struct {
	Images []Carried
	// Blobs include the manifests.
	Blobs []v1.Descriptor
	// Ecosystems are those that the project's own advisories were asked about.
	Ecosystems []string

	holders map[digest.Digest]Admitted
}

// Carry is for the results of Mirror, which must all be accepted.
func (g *Gate) Carry(results []Result) (*Cargo, error) {
	if err := Refusal(results); err != nil {
		return nil, err
	}
	cargo, settings := &Cargo{Images: []Carried{}, holders: map[digest.Digest]Admitted{}}, g.project.Spec.Gate
	for _, r := range results {
		cargo.Images = append(cargo.Images, Carried{r.Name, r.Digest, r.job.graph.Attachments, r.job.made.recipe, r.job.made.files})
		blobs := r.job.graph.Blobs()
		for _, node := range r.job.graph.Nodes() {
			blobs = append(blobs, node.Descriptor)
		}
		for _, b := range blobs {
			if cargo.holders[b.Digest].job == nil {
				cargo.holders[b.Digest], cargo.Blobs = Admitted{gate: g, job: r.job}, append(cargo.Blobs, b)
			}
		}
		for _, p := range r.job.platforms {
			if settings.Scanner == spec.Builtin || len(settings.Advisories) > 0 {
				cargo.Ecosystems = append(cargo.Ecosystems, p.inventory.Ecosystems()...)
			}
		}
	}
	return cargo, nil
}

// Open returns one of Blobs.
func (c *Cargo) Open(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	return c.holders[b.Digest].Open(ctx, b)
}

// Receive makes a candidate of an image whose blobs have been put into the embedded store.
// From there it goes the way of any other, with no need of its upstream.
func (g *Gate) Receive(ctx context.Context, carried Carried) (err error) {
	j := newJob(carried.Name, carried.Digest)
	if j.graph.Image, err = g.nodes(ctx, j, carried.Digest); err == nil {
		err = g.gather(ctx, j, among(carried.Attachments))
	}
	if err == nil {
		err = g.Embedded.List(ctx, j.entry.In(store.Candidates), j.graph)
	}
	if err == nil && carried.Recipe != "" {
		files, _ := json.Marshal(carried.Files) // it is text
		if err = g.memo.Set(filesKey(carried.Name, carried.Recipe, carried.Digest), string(files)); err == nil {
			err = g.memo.Set(composedKey(carried.Name, carried.Recipe), carried.Digest.String())
		}
	}
	if err != nil {
		return fmt.Errorf("image %s: %w", carried.Name, err)
	}
	return g.rememberAttachments(j)
}

// takeFromBundle gives a composed image the digest that a bundle has brought for its very
// recipe, if an input is missing here and no local one has been edited.
func (c composer) takeFromBundle(made *composition) (taken bool, edited string) {
	brought, err := digest.Parse(c.memo.Get(composedKey(c.image.Origin, made.recipe)))
	if err != nil || json.Unmarshal([]byte(c.memo.Get(filesKey(c.image.Origin, made.recipe, brought))), &made.files) != nil {
		return false, ""
	}
	for _, file := range slices.Sorted(maps.Keys(made.files)) {
		if local := c.collectLocal(spec.Input{File: file}); !errors.Is(local.err, fs.ErrNotExist) && local.source.Digest != made.files[file] {
			return false, file
		}
	}
	platforms, _ := oci.Runnables(c.Embedded.Blobs.Read, brought) // if it is gone, composing says what is missing
	for _, p := range platforms {
		for _, in := range c.image.Recipe(c.image.Variant, p.Platform, new(yamldoc.Faults)).Inputs() { // composing reports those
			if !c.isAtHand(in, p.Platform) {
				made.digest, made.warnings = brought, []string{spec.DownloadURL(in.String()).Public() + " isn't here, so this is the image that a bundle brought"}
				return true, ""
			}
		}
	}
	return false, ""
}

func (c composer) isAtHand(in spec.Input, platform oci.Platform) bool {
	id, _ := c.pinOf(in) // without one, nothing is found
	switch {
	case in.Image.Transport == oci.Project:
		return true // the bundle has brought it, if need be
	case in.URL != "":
		return c.hasDownload(in, id)
	case in.File != "" || in.Image.IsOnDisk():
		_, err := os.Stat(project.Resolve(c.image.Folder, cmp.Or(in.File, in.Image.Location)))
		return !errors.Is(err, fs.ErrNotExist)
	}
	offered, err := oci.Runnables(c.Embedded.Blobs.Read, id)
	chosen, lacking := oci.ChoosePart(offered, platform)
	return err == nil && lacking == nil && !slices.ContainsFunc(chosen.Manifest.Layers, func(layer v1.Descriptor) bool { return !c.Embedded.Blobs.Has(layer) })
}
