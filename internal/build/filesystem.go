package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/scan"
)

// filesystem is that of one platform of a part, or of an archive.
type filesystem struct {
	oci.Runnable
	tree    *layer.Tree
	indexes []*scan.Index
	// read hands a layer to use.
	read func(ctx context.Context, layer int, use func(io.Reader) error) error
}

// filesystemOf fetches the layers that have no index, and for a base all of them.
func (b *Builder) filesystemOf(ctx context.Context, p part, platform oci.Platform, isBase bool) (*filesystem, error) {
	chosen, err := oci.ChoosePart(p.Platforms, platform)
	if err != nil {
		return nil, invalid(p.NoPlatform(platform))
	}
	if chosen.Manifest.HasForeignLayers() {
		return nil, fault.Invalid.Errorf("its %s platform has foreign layers, which can't be read", platform)
	}
	return b.filesystems.Get(fmt.Sprint(chosen.Descriptor.Digest, isBase), func() (*filesystem, error) {
		image := p.Image
		image.Name = fmt.Sprint(p.Name, " for ", platform)
		image.Graph = oci.Graph{Image: []oci.Node{{Descriptor: chosen.Descriptor, Manifest: chosen.Manifest}}}
		return b.fetchFilesystem(ctx, image, chosen, isBase)
	})
}

func (b *Builder) fetchFilesystem(ctx context.Context, image mirror.Image, chosen oci.Runnable, isBase bool) (*filesystem, error) {
	all := chosen.Manifest.Layers
	unneeded := func(layer v1.Descriptor) bool { return !isBase && b.Indexer.Has(layer.Digest) }
	ctx, done := b.Copier.Announce(ctx, "fetching", []mirror.Image{image}, func(_ mirror.Image, layer v1.Descriptor) bool {
		return !unneeded(layer)
	})
	defer done()
	if err := b.Copier.Fetch(ctx, image, slices.DeleteFunc(slices.Clone(all), unneeded)...); err != nil {
		return nil, err
	}
	f := &filesystem{Runnable: chosen}
	f.read = func(ctx context.Context, n int, use func(io.Reader) error) error {
		if err := b.Copier.Fetch(ctx, image, all[n]); err != nil {
			return err
		}
		return b.blobs().Use(all[n].Digest, use)
	}
	return f, b.Indexer.Use(all, b.Copier.LayerSource(ctx, image), func(indexes []*scan.Index) (err error) {
		f.indexes = indexes
		f.tree, err = scan.Merge(indexes)
		return err
	})
}

// ArchiveKey is what a downloaded archive's index is kept under. Its own digest could be a layer's too, which is read otherwise.
func ArchiveKey(id digest.Digest) digest.Digest { return digest.FromString("archive " + id.String()) }

func (b *Builder) filesystemOfArchive(ctx context.Context, id digest.Digest) (*filesystem, error) {
	return b.filesystems.Get(id.String(), func() (*filesystem, error) {
		index, err := b.Indexer.IndexOf(ctx, ArchiveKey(id), func(use func(io.Reader) error) error { return b.readArchive(id, use) })
		if err != nil {
			return nil, err
		}
		f := &filesystem{indexes: []*scan.Index{index}}
		f.Descriptor.Digest = id
		f.Manifest.Layers = []v1.Descriptor{{Digest: ArchiveKey(id)}}
		f.read = func(_ context.Context, _ int, use func(io.Reader) error) error { return b.readArchive(id, use) }
		f.tree, err = scan.Merge(f.indexes)
		return f, invalid(err)
	})
}

// readArchive hands a downloaded archive to use, as a layer.
func (b *Builder) readArchive(id digest.Digest, use func(layer io.Reader) error) error {
	if err := b.blobs().Check(id); err != nil {
		return err
	}
	file, err := b.blobs().OpenUnverified(id)
	if err != nil {
		return err
	}
	defer file.Close()
	size, _ := b.blobs().Size(id) // it is open
	reader, writer := io.Pipe()
	converted := make(chan error, 1)
	go func() {
		err := layers.AsLayer(writer, io.NewSectionReader(file, 0, size))
		converted <- errors.Join(err, writer.CloseWithError(err))
	}()
	useErr := errors.Join(use(reader), reader.Close())
	convertErr := <-converted
	if convertErr != nil && !errors.Is(convertErr, io.ErrClosedPipe) {
		return invalid(convertErr)
	}
	return useErr
}
