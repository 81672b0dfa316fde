package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/oci/store"
)

// Pinned is an image whose digest is known.
type Pinned struct {
	// Name is the image's name at the gate. Origin differs from it for an image that is project:NAME.
	Name, Origin string
	// Repository and Tag are what the store lists the image under.
	Repository, Tag string
	Digest          digest.Digest
	// Source is nil for a composed image, and for one that the project no longer names.
	Source *oci.Source
	// Reference is how the project writes the image's source.
	Reference string
	// Provenance is attached to an image that was composed here.
	Provenance *oci.Attachment

	// Selection is the platforms that are to be judged.
	Selection oci.Selection
	// AllPlatforms copies the other platforms too, as a registry requires.
	AllPlatforms bool
	// Unlisted is an image that isn't looked for in the store, and whose attachments matter only for a required signature.
	Unlisted bool
}

// NewPinned returns an image of which only the name and digest are known.
func NewPinned(name string, id digest.Digest) Pinned {
	return Pinned{Name: name, Origin: name, Repository: oci.RepositoryOf(name), Digest: id}
}

// Names are those that waivers and required signatures go by.
func (p Pinned) Names() []string {
	return []string{p.Name, p.Origin, oci.RepositoryOf(p.Name), oci.RepositoryOf(p.Origin)}
}

// In returns the image's entry in one area of a store.
func (p Pinned) In(area store.Area) store.Entry {
	return store.Entry{Place: store.Place{Area: area, Name: p.Repository}, Digest: p.Digest, Tag: p.Tag}
}

// copying names the upstream that an error is about.
func (p Pinned) copying(err error) error {
	if err == nil || p.Source == nil {
		return err
	}
	return fmt.Errorf("copying %s: %w", p.Source, err)
}

// Image is a pinned image, and what has been found out about it.
type Image struct {
	Pinned
	// Area lists the image, if any does. Complete means that nothing of Graph is missing there.
	Area     store.Area
	Complete bool
	Graph    oci.Graph

	// Platforms are those to be judged, each with its configuration. Skipped are the others.
	Platforms []oci.Runnable
	Skipped   []oci.Platform
	// Unsigned says why a required signature isn't met.
	Unsigned string
	Warnings []string

	// selected are the manifests that Selection leads to.
	selected  []oci.Node
	described bool
}

// Entry returns the image as the store knows it.
func (i Image) Entry() store.Entry { return i.In(i.Area) }

// InMirror reports whether the mirror has all of the image.
func (i Image) InMirror() bool { return i.Area == store.Mirror && i.Complete }

// NoPlatform returns the error for a platform that the image lacks.
func (i Image) NoPlatform(wanted fmt.Stringer) error {
	return oci.NoPlatform(wanted, slices.Concat(oci.PlatformsOf(i.Platforms), i.Skipped))
}

// Plan finds an image's manifests, and what the store has of it. It fetches no layer.
func (c *Copier) Plan(ctx context.Context, pinned Pinned) (Image, error) {
	image, err := c.Find(ctx, pinned)
	if err != nil {
		return image, fmt.Errorf("looking for it in the gate's store: %w", err)
	}
	image, err = c.Read(ctx, image)
	if err != nil || image.Area == "" {
		return image, err
	}
	image, err = c.Describe(ctx, image)
	if err != nil {
		return image, err
	}
	image.Complete, err = c.Target.Whole(ctx, image.Entry(), image.Graph, c.Recheck)
	return image, err
}

// Find returns the image with the area that lists it, if any does.
func (c *Copier) Find(ctx context.Context, pinned Pinned) (Image, error) {
	if pinned.Unlisted {
		return Image{Pinned: pinned}, nil
	}
	area, err := c.Target.Find(ctx, pinned.In(""))
	return Image{Pinned: pinned, Area: area}, err
}

// Read adds an image's manifests.
func (c *Copier) Read(ctx context.Context, image Image) (Image, error) {
	image, err := c.read(ctx, image)
	return image, image.copying(err)
}

func (c *Copier) read(ctx context.Context, image Image) (_ Image, err error) {
	children := image.Selection.Children
	if image.AllPlatforms {
		children = oci.AllChildren
	}
	image.Graph.Image, err = c.nodes(ctx, image, image.Digest, children)
	if err != nil {
		return image, err
	}
	image.selected = image.Graph.Image
	if image.AllPlatforms && len(image.Graph.Image) > 1 {
		image.selected, err = c.nodes(ctx, image, image.Digest, image.Selection.Children)
		if err != nil {
			return image, err
		}
	}
	return image, checkSizes(image.Graph)
}

func checkSizes(graph oci.Graph) error {
	for _, node := range graph.Image {
		if node.Manifest.IsRunnable() && node.Manifest.Config.Size > oci.MaxConfigBytes {
			return fmt.Errorf("the configuration %s is larger than the limit of 16 MiB", node.Manifest.Config.Digest)
		}
	}
	for _, b := range graph.Blobs() {
		if b.Size > layer.MaxBytes {
			return fmt.Errorf("%s is larger than the limit of 64 GiB", b.Digest)
		}
	}
	return nil
}

// Describe adds the platforms and attachments of an image that has been read, and checks its signatures.
func (c *Copier) Describe(ctx context.Context, image Image) (Image, error) {
	if image.described {
		return image, nil
	}
	var withPlatforms, described Image
	err := parallel.All(func() (err error) {
		withPlatforms, err = c.findPlatforms(ctx, image)
		return err
	}, func() (err error) {
		described, err = c.attach(ctx, image)
		return err
	})
	described.Platforms = withPlatforms.Platforms
	described.Skipped = withPlatforms.Skipped
	described.described = err == nil
	return described, image.copying(err)
}

// Open adds an image's manifests and platforms, for one that only files are taken from. The caller names the image in an error.
func (c *Copier) Open(ctx context.Context, image Image) (Image, error) {
	image, err := c.read(ctx, image)
	if err != nil {
		return image, err
	}
	return c.findPlatforms(ctx, image)
}

// Verify asks the store for every part of an image that was taken to be complete.
func (c *Copier) Verify(ctx context.Context, image Image) (_ Image, err error) {
	if image.Complete {
		image.Complete, err = c.Target.Whole(ctx, image.Entry(), image.Graph, true)
	}
	if err == nil && !image.Complete {
		c.Progress.Note(fmt.Sprintf("image %s: the mirror has lost some of it", image.Name))
	}
	return image, err
}
