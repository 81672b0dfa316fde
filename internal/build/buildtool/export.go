package buildtool

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
)

// Export writes a built image into scratch, and returns where it is. Layers whose uncompressed digests
// are among unwanted may be missing there. Docker and a remote Podman write all.
func (t *Tool) Export(ctx context.Context, tag string, unwanted []digest.Digest, scratch string) (oci.Source, error) {
	if t.Name == Docker || t.isRemote {
		archive := filepath.Join(scratch, "built.tar")
		_, err := t.ask(ctx, "save", "--output", archive, tag)
		return oci.Source{Transport: oci.Archive, Location: archive}, err
	}
	layout := filepath.Join(scratch, "built")
	if err := pretendToHold(layout, unwanted); err != nil {
		return oci.Source{}, err
	}
	uncompressed := "--disable-compression"
	if t.Name == Podman {
		uncompressed = "--compress=false"
	}
	_, err := t.ask(ctx, "push", "--quiet", "--format=v2s2", uncompressed, tag, "oci:"+layout)
	return oci.Source{Transport: oci.Layout, Location: layout}, err
}

// pretendToHold gives a layout an empty file for each blob, since a push skips the blobs that are there.
func pretendToHold(layout string, blobs []digest.Digest) error {
	folder := filepath.Join(layout, v1.ImageBlobsDir, digest.Canonical.String())
	errs := []error{os.MkdirAll(folder, 0o700)}
	for _, id := range blobs {
		errs = append(errs, os.WriteFile(filepath.Join(folder, id.Encoded()), nil, 0o600))
	}
	return errors.Join(errs...)
}
