package build

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// part is a base or a donor, once its manifests and configurations are in the embedded store. It isn't judged.
type part struct {
	mirror.Image
	// provenance is empty unless the part was composed too.
	provenance layers.Provenance
}

// partPlatforms are those that are read of the image's parts. A part may have only an earlier variant of one.
func (c composer) partPlatforms() oci.Selection {
	var selection oci.Selection
	for _, platform := range c.image.Platforms {
		selection = append(selection, platform, oci.Linux(platform.Architecture))
	}
	return selection
}

func (c composer) part(ctx context.Context, in spec.Input) (part, error) {
	if in.Image.Transport == oci.Project {
		own, err := c.catalog.ImageAt(in.Image, in.At)
		if err != nil {
			return part{}, err
		}
		return c.ownPart(ctx, own, c.partPlatforms())
	}
	id, err := c.pinOf(in)
	if err != nil {
		return part{}, err
	}
	selection := c.partPlatforms()
	return c.parts.Get(fmt.Sprint(in.Image, Locate(c.image.Folder, in.Image), id, selection), func() (part, error) {
		opened, err := c.OpenUpstream(ctx, c.image.Folder, in.Image, id, selection)
		return part{Image: opened}, err
	})
}

// OpenUpstream reads the manifests of an input that isn't one of the project's images. Its path, if it has one, starts in folder.
func (t Tools) OpenUpstream(ctx context.Context, folder string, source oci.Source, id digest.Digest, selection oci.Selection) (mirror.Image, error) {
	if err := t.Prepare(); err != nil {
		return mirror.Image{}, err
	}
	pinned := mirror.NewPinned(source.String(), id)
	pinned.Source = new(Locate(folder, source))
	pinned.Reference = source.String()
	pinned.Selection = selection
	pinned.Unlisted = true
	return t.Copier.Open(ctx, mirror.Image{Pinned: pinned})
}

// ownPart takes one of the project's images from the gate's store if that has it.
func (b *Builder) ownPart(ctx context.Context, declared project.Image, selection oci.Selection) (part, error) {
	return b.parts.Get(fmt.Sprint(declared.Name, " ", selection), func() (part, error) {
		built, err := b.Build(ctx, declared)
		if err != nil {
			return part{}, err
		}
		built.Selection = selection
		image := mirror.Image{Pinned: built.Pinned}
		if !declared.IsComposed() {
			image, err = b.Copier.Find(ctx, built.Pinned)
			if err != nil {
				return part{}, err
			}
		}
		image, err = b.Copier.Open(ctx, image)
		return part{Image: image, provenance: built.provenance}, err
	})
}

// buildPart is Build for an image that another is composed from. Its UnsignedPart covers its own signature too.
func (b *Builder) buildPart(ctx context.Context, declared project.Image) (Image, error) {
	built, err := b.Build(ctx, declared)
	if err != nil || built.UnsignedPart != "" || !b.Copier.RequiresSignature(built.Pinned) {
		return built, err
	}
	missing, err := b.MissingSignature(ctx, built)
	if missing != "" {
		built.UnsignedPart = fmt.Sprintf("it is composed from %s, and for that %s", declared.Name, missing)
	}
	return built, err
}

// MissingSignature says which required signature one of the project's images lacks, or is "".
func (b *Builder) MissingSignature(ctx context.Context, built Image) (string, error) {
	return b.signatures.Get(built.Name, func() (string, error) {
		image, err := b.Copier.Find(ctx, built.Pinned)
		if err != nil {
			return "", err
		}
		return b.Copier.MissingSignature(ctx, image)
	})
}
