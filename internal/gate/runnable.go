package gate

import (
	"context"
	"errors"
	"io"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
)

// findPlatforms lists the manifests that must be scanned.
func (g *Gate) findPlatforms(ctx context.Context, j *job) error {
	found, errs := parallel.Try(j.graph.Image, parallelBlobs, func(node oci.Node) (*oci.Runnable, error) { return g.asRunnable(ctx, j, node) })
	for n, runnable := range found {
		if errs[n] != nil {
			return errs[n]
		} else if runnable != nil {
			j.platforms = append(j.platforms, platform{Runnable: *runnable})
		}
	}
	return nil
}

// asRunnable returns nil for an index or an attestation.
func (g *Gate) asRunnable(ctx context.Context, j *job, node oci.Node) (*oci.Runnable, error) {
	if !node.Manifest.IsRunnable() {
		if disguised, err := g.couldRun(ctx, j, node.Manifest); err != nil || !disguised {
			return nil, err
		}
	}
	config, err := g.small(ctx, j, node.Manifest.Config, oci.MaxConfigBytes)
	if err != nil {
		return nil, err
	}
	runnable := &oci.Runnable{Descriptor: node.Descriptor, Manifest: node.Manifest}
	return runnable, runnable.Configure(config)
}

// couldRun goes by content, because engines are lax about media types. They need a
// configuration with a root file system, and a layer that unpacks. Attestations and cosign's
// signatures have only the first, and files that were attached as archives only the second.
func (g *Gate) couldRun(ctx context.Context, j *job, manifest oci.Manifest) (bool, error) {
	if len(manifest.Layers) == 0 {
		return false, nil
	}
	config, err := g.small(ctx, j, manifest.Config, oci.MaxConfigBytes)
	if err != nil || !oci.HasRootFS(config) {
		return false, err
	}
	for _, current := range manifest.Layers {
		if oci.IsForeign(current) || strings.Contains(current.MediaType, "tar") {
			return true, nil
		}
		if start, err := g.startOf(ctx, j, current); err != nil || layer.MayUnpack(start) {
			return true, err
		}
	}
	return false, nil
}

func (g *Gate) startOf(ctx context.Context, j *job, b v1.Descriptor) (start []byte, err error) {
	if err := g.put(ctx, j, g.Embedded, j.entry.Place, b); err != nil {
		return nil, err
	}
	content, err := g.Embedded.Blobs.Open(b.Digest)
	if err != nil {
		return nil, err
	}
	start, err = io.ReadAll(io.LimitReader(content, layer.BlockBytes))
	return start, errors.Join(err, content.Close())
}
