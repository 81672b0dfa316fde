package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// nodes returns a manifest and those under it that are picked, and keeps them in the embedded store.
func (c *Copier) nodes(ctx context.Context, image Image, root digest.Digest, children oci.Children) ([]oci.Node, error) {
	read := func(id digest.Digest, limit int64) ([]byte, error) { return c.manifest(ctx, image, id, limit) }
	// The walk reads one manifest at a time, so an index's missing children are first fetched together.
	var fetchErr error
	nodes, err := oci.SomeNodes(read, root, func(index oci.Manifest) []v1.Descriptor {
		picked := children(index)
		if fetchErr == nil {
			fetchErr = c.fetchManifests(ctx, image, picked)
		}
		if fetchErr != nil {
			return nil
		}
		return picked
	})
	if fetchErr != nil {
		return nil, fetchErr
	}
	return nodes, err
}

func (c *Copier) fetchManifests(ctx context.Context, image Image, manifests []v1.Descriptor) error {
	return parallel.Each(manifests, parallelBlobs, func(manifest v1.Descriptor) error {
		if c.Local.Blobs.Has(manifest) {
			return nil
		}
		_, err := c.manifest(ctx, image, manifest.Digest, oci.MaxManifestBytes)
		return err
	})
}

func (c *Copier) manifest(ctx context.Context, image Image, id digest.Digest, limit int64) ([]byte, error) {
	defer c.digests.Take(id)()
	if data, err := c.Local.Blobs.Read(id, limit); err == nil {
		return data, nil
	}
	content, err := fromNearest(ctx, c, image, func(r upstream.Repository) (io.ReadCloser, error) { return r.Manifest(ctx, id) })
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data, err := blob.ReadAll(content, id, limit)
	if err != nil {
		return nil, err
	}
	return data, c.Local.Blobs.Put(v1.Descriptor{Digest: id, Size: int64(len(data))}, bytes.NewReader(data))
}

// fromNearest asks the place that holds the image, and upstream only for what that lacks.
func fromNearest[T any](ctx context.Context, c *Copier, image Image, ask func(upstream.Repository) (T, error)) (answer T, err error) {
	askIfOpen := func(repository upstream.Repository, err error) (T, error) {
		if err != nil {
			return answer, err
		}
		return ask(repository)
	}
	err = fmt.Errorf("the store no longer holds it: %w", oci.ErrNotFound)
	if image.Area != "" {
		answer, err = askIfOpen(c.Target.Open(ctx, image.Entry().Place))
	}
	if image.Source != nil && errors.Is(err, oci.ErrNotFound) {
		answer, err = askIfOpen(c.Upstreams.Open(ctx, *image.Source))
	}
	return answer, err
}

// Fetch brings some of an image's blobs into the embedded store's folder.
func (c *Copier) Fetch(ctx context.Context, image Image, blobs ...v1.Descriptor) error {
	return c.putAll(ctx, image, c.Local, image.Entry().Place, blobs)
}

// ReadBlob returns a small blob, such as a configuration or a signature, and keeps it in the embedded store's folder.
func (c *Copier) ReadBlob(ctx context.Context, image Image, b v1.Descriptor, limit int64) ([]byte, error) {
	if b.Size > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", b.Digest, limit>>20)
	}
	if data, err := c.Local.Blobs.Read(b.Digest, limit); err == nil && int64(len(data)) == b.Size {
		return data, nil
	}
	if err := c.Fetch(ctx, image, b); err != nil {
		return nil, err
	}
	return c.Local.Blobs.Read(b.Digest, limit)
}

// ConfirmUpstream returns an error unless upstream has the image, even if the store has it too.
func (c *Copier) ConfirmUpstream(ctx context.Context, pinned Pinned) error {
	repository, err := c.Upstreams.Open(ctx, *pinned.Source)
	if err == nil {
		_, err = repository.Resolve(ctx, pinned.Digest.String())
	}
	return pinned.copying(err)
}
