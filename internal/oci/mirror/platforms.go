package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
)

// findPlatforms sorts an image's runnable manifests into those to be judged and the rest.
func (c *Copier) findPlatforms(ctx context.Context, image Image) (Image, error) {
	found, errs := parallel.Try(image.Graph.Image, parallelBlobs, func(node oci.Node) ([]oci.Runnable, error) {
		return c.asRunnable(ctx, image, node)
	})
	if err := cmp.Or(errs...); err != nil {
		return image, err
	}
	var platforms []oci.Runnable
	var skipped []oci.Platform
	for _, runnable := range slices.Concat(found...) {
		if image.maySkip(runnable) {
			skipped = append(skipped, runnable.Platform)
		} else {
			platforms = append(platforms, runnable)
		}
	}
	for _, child := range image.Graph.Omitted() {
		if stated := oci.StatedPlatform(child); !stated.IsUnknown() {
			skipped = append(skipped, stated)
		}
	}
	image.Platforms = platforms
	image.Skipped = skipped
	return image, nil
}

// maySkip reports whether a manifest that is copied need not be judged. That is so only if the
// selection passed it over, and its own configuration agrees with the index about its platform.
func (i Image) maySkip(r oci.Runnable) bool {
	if hasNode(i.selected, r.Descriptor.Digest) || r.Platform.IsUnknown() {
		return false
	}
	return slices.ContainsFunc(i.Graph.Image, func(index oci.Node) bool {
		return slices.ContainsFunc(index.Manifest.Manifests, func(child v1.Descriptor) bool {
			stated := oci.StatedPlatform(child)
			return child.Digest == r.Descriptor.Digest && stated.OS == r.Platform.OS && stated.Architecture == r.Platform.Architecture
		})
	})
}

func hasNode(nodes []oci.Node, id digest.Digest) bool {
	return slices.ContainsFunc(nodes, func(node oci.Node) bool { return node.Descriptor.Digest == id })
}

// asRunnable returns nothing for an index or an attestation.
func (c *Copier) asRunnable(ctx context.Context, image Image, node oci.Node) ([]oci.Runnable, error) {
	if !node.Manifest.IsRunnable() {
		disguised, err := c.couldRun(ctx, image, node.Manifest)
		if err != nil || !disguised {
			return nil, err
		}
	}
	config, err := c.ReadBlob(ctx, image, node.Manifest.Config, oci.MaxConfigBytes)
	if err != nil {
		return nil, err
	}
	runnable := oci.Runnable{Descriptor: node.Descriptor, Manifest: node.Manifest}
	if err := runnable.Configure(config); err != nil {
		return nil, err
	}
	return []oci.Runnable{runnable}, nil
}

// couldRun goes by content, because engines are lax about media types. They need a
// configuration with a root file system, and a layer that unpacks. Attestations and cosign's
// signatures have only the first, and files that were attached as archives only the second.
func (c *Copier) couldRun(ctx context.Context, image Image, manifest oci.Manifest) (bool, error) {
	if len(manifest.Layers) == 0 {
		return false, nil
	}
	config, err := c.ReadBlob(ctx, image, manifest.Config, oci.MaxConfigBytes)
	if err != nil || !oci.HasRootFS(config) {
		return false, err
	}
	for _, current := range manifest.Layers {
		if oci.IsForeign(current) || strings.Contains(current.MediaType, "tar") {
			return true, nil
		}
		start, err := c.firstBlock(ctx, image, current)
		if err != nil || layer.MayUnpack(start) {
			return true, err
		}
	}
	return false, nil
}

func (c *Copier) firstBlock(ctx context.Context, image Image, b v1.Descriptor) ([]byte, error) {
	if err := c.Fetch(ctx, image, b); err != nil {
		return nil, err
	}
	content, err := c.Local.Blobs.Open(b.Digest)
	if err != nil {
		return nil, err
	}
	start, err := io.ReadAll(io.LimitReader(content, layer.BlockBytes))
	return start, errors.Join(err, content.Close())
}
