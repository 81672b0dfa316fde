package gate

import (
	"cmp"
	"context"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/scan"
)

// candidate is an image on its way to a verdict. Each step returns a new one, and does nothing after a failure.
type candidate struct {
	session     *Session
	image       mirror.Image
	composition build.Composition
	// err is why the image got no further.
	err error
}

// plan finds a pinned image's manifests, unless err says why it has no pin.
func (s *Session) plan(ctx context.Context, pinned build.Image, err error) candidate {
	c := candidate{session: s, image: mirror.Image{Pinned: pinned.Pinned}, composition: pinned.Composition, err: err}
	if c.err == nil {
		c.image, c.err = s.Copier.Plan(ctx, pinned.Pinned)
	}
	return c
}

// store copies the image to the candidates.
func (c candidate) store(ctx context.Context) candidate {
	if c.err == nil {
		c.image, c.err = c.session.Copier.Store(ctx, c.image)
	}
	return c
}

// verify asks the store for every part of the image.
func (c candidate) verify(ctx context.Context) candidate {
	if c.err == nil {
		c.image, c.err = c.session.Copier.Verify(ctx, c.image)
	}
	return c
}

// imagesOf returns those that haven't failed.
func imagesOf(candidates ...candidate) []mirror.Image {
	var images []mirror.Image
	for _, c := range candidates {
		if c.err == nil {
			images = append(images, c.image)
		}
	}
	return images
}

// inventoried is an image with the packages of each platform that is judged.
type inventoried struct {
	candidate
	platforms []platform
}

// lifetimes returns as much of each platform's assessment as takes no advisories.
func (i inventoried) lifetimes() []policy.Assessment {
	var assessments []policy.Assessment
	for _, p := range i.platforms {
		assessments = append(assessments, policy.Assessment{Platform: p.Platform.String(), Lifetimes: p.inventory.Lifetimes()})
	}
	return assessments
}

// ecosystems returns those of each platform's packages.
func (i inventoried) ecosystems() []string {
	var ecosystems []string
	for _, p := range i.platforms {
		ecosystems = append(ecosystems, p.inventory.Ecosystems()...)
	}
	return ecosystems
}

// platform is one runnable image and its packages. Config has its entrypoint, environment and history.
type platform struct {
	oci.Runnable
	inventory scan.Inventory
	// copied is the part of the inventory that only its manifest tells of: the packages that a composed image took files from.
	copied scan.Inventory
}

// listPackages reads a layer only if no index of it is kept.
func (c candidate) listPackages(ctx context.Context) inventoried {
	if c.err == nil {
		c.image, c.err = c.session.Copier.Describe(ctx, c.image)
	}
	if c.err == nil && len(c.image.Platforms) == 0 && len(c.image.Skipped) > 0 {
		c.err = c.image.NoPlatform(c.image.Selection)
	}
	if c.err != nil {
		return inventoried{candidate: c}
	}
	platforms, errs := parallel.Try(c.image.Platforms, parallelPlatforms, func(r oci.Runnable) (platform, error) {
		return c.listPlatform(ctx, r)
	})
	c.err = cmp.Or(errs...)
	return inventoried{candidate: c, platforms: platforms}
}

func (c candidate) listPlatform(ctx context.Context, r oci.Runnable) (platform, error) {
	inventory, err := c.session.Indexer.Inventory(r.Manifest.ReadableLayers(), c.session.Copier.LayerSource(ctx, c.image))
	if err != nil {
		return platform{Runnable: r}, err
	}
	copied := inventory.CopiedIn(r.Manifest.Layers)
	inventory = inventory.With(copied)
	if r.Manifest.HasForeignLayers() {
		inventory.Gaps = append(inventory.Gaps, "it has foreign layers, which can't be read")
	}
	return platform{Runnable: r, inventory: inventory, copied: copied}, nil
}
