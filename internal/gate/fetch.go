package gate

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

// nodes returns a manifest and those under it, and keeps them all in the embedded store.
func (g *Gate) nodes(ctx context.Context, j *job, root digest.Digest) ([]oci.Node, error) {
	read := func(id digest.Digest, limit int64) ([]byte, error) { return g.manifest(ctx, j, id, limit) }
	if _, kept := g.Embedded.Blobs.Size(root); !kept {
		data, err := read(root, oci.MaxManifestBytes)
		if err != nil {
			return nil, err
		}
		index, _ := oci.ParseManifest(data) // the walk below reports what is wrong
		if err := parallel.Each(index.Manifests, parallelBlobs, func(child v1.Descriptor) error {
			_, err := read(child.Digest, oci.MaxManifestBytes)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return oci.Nodes(read, root)
}

func (g *Gate) manifest(ctx context.Context, j *job, id digest.Digest, limit int64) ([]byte, error) {
	defer g.digests.Take(id)()
	if data, err := g.Embedded.Blobs.Read(id, limit); err == nil {
		return data, nil
	}
	content, err := fromNearest(ctx, g, j, func(r upstream.Repository) (io.ReadCloser, error) { return r.Manifest(ctx, id) })
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data, err := blob.ReadAll(content, id, limit)
	if err != nil {
		return nil, err
	}
	return data, g.Embedded.Blobs.Put(v1.Descriptor{Digest: id, Size: int64(len(data))}, bytes.NewReader(data))
}

// fromNearest asks the place that holds the image, and upstream only for what that lacks.
func fromNearest[T any](ctx context.Context, g *Gate, j *job, ask func(upstream.Repository) (T, error)) (answer T, err error) {
	err = fmt.Errorf("the store no longer holds it: %w", oci.ErrNotFound)
	var repository upstream.Repository
	if j.entry.Area != "" {
		if repository, err = g.store.Open(ctx, j.entry.Place); err == nil {
			answer, err = ask(repository)
		}
	}
	if j.from != nil && errors.Is(err, oci.ErrNotFound) {
		if repository, err = g.upstreams.Open(ctx, *j.from); err == nil {
			answer, err = ask(repository)
		}
	}
	return answer, err
}

// small returns a configuration or a signature, and keeps it in the embedded store.
func (g *Gate) small(ctx context.Context, j *job, b v1.Descriptor, limit int64) ([]byte, error) {
	if b.Size > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", b.Digest, limit>>20)
	}
	if data, err := g.Embedded.Blobs.Read(b.Digest, limit); err == nil && int64(len(data)) == b.Size {
		return data, nil
	}
	if err := g.put(ctx, j, g.Embedded, j.entry.Place, b); err != nil {
		return nil, err
	}
	return g.Embedded.Blobs.Read(b.Digest, limit)
}
