package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
)

func (c *Copier) putAll(ctx context.Context, image Image, target store.Store, place store.Place, blobs []v1.Descriptor) error {
	return parallel.Each(blobs, parallelBlobs, func(b v1.Descriptor) error { return c.put(ctx, image, target, place, b) })
}

// put gives a place a blob. If that takes a download, a layer is indexed from it too.
func (c *Copier) put(ctx context.Context, image Image, target store.Store, place store.Place, b v1.Descriptor) error {
	var t *transfer
	unlock := func() {}
	defer func() { unlock() }()
	err := target.Put(ctx, place, b, func() (_ *blob.Download, err error) {
		unlock = c.digests.Take(b.Digest)
		t, err = c.startTransfer(ctx, image, b, c.NeedsIndex(image, b))
		if err != nil {
			return nil, err
		}
		return t.download, nil
	})
	if t == nil {
		return err
	}
	if err == nil && c.isReadLocally(image, b) {
		err = t.download.Keep()
	}
	return t.finish(err)
}

// isReadLocally reports whether a blob is worth keeping on this machine, even if the images are in a registry.
func (c *Copier) isReadLocally(image Image, b v1.Descriptor) bool {
	isMetadata := slices.ContainsFunc(image.Graph.Image, func(n oci.Node) bool {
		return n.Manifest.Config.Digest == b.Digest || !n.Manifest.IsRunnable() && hasLayer(n, b)
	})
	return isMetadata || c.KeepLayers && image.hasSelectedLayer(b)
}

// NeedsIndex reports whether b is a layer to be scanned that has no index yet.
func (c *Copier) NeedsIndex(image Image, b v1.Descriptor) bool {
	return c.Indexer != nil && image.hasSelectedLayer(b) && !c.Indexer.Has(b.Digest)
}

func (i Image) hasSelectedLayer(b v1.Descriptor) bool {
	return slices.ContainsFunc(i.selected, func(n oci.Node) bool { return hasLayer(n, b) && n.Manifest.IsRunnable() })
}

func hasLayer(n oci.Node, b v1.Descriptor) bool {
	return slices.ContainsFunc(n.Manifest.Layers, func(layer v1.Descriptor) bool { return layer.Digest == b.Digest })
}

// LayerSource returns a function that has the indexer read those of an image's layers that didn't pass by on their way into the store.
func (c *Copier) LayerSource(ctx context.Context, image Image) func([]v1.Descriptor, func(digest.Digest) bool) error {
	return func(layers []v1.Descriptor, isIndexed func(digest.Digest) bool) error {
		return parallel.Each(layers, parallelBlobs, func(layer v1.Descriptor) error { return c.index(ctx, image, layer, isIndexed) })
	}
}

func (c *Copier) index(ctx context.Context, image Image, layer v1.Descriptor, isIndexed func(digest.Digest) bool) error {
	defer c.digests.Take(layer.Digest)()
	if isIndexed(layer.Digest) {
		return nil
	}
	if c.Local.Blobs.Has(layer) {
		return c.Indexer.IndexStored(ctx, layer.Digest)
	}
	t, err := c.startTransfer(ctx, image, layer, true)
	if err != nil {
		return err
	}
	return t.finish(nil)
}

// transfer is one download, and the indexing that follows it.
type transfer struct {
	download *blob.Download
	indexed  chan error
	cancel   context.CancelFunc
	release  func()
}

// startTransfer is called with the blob's lock, which the caller holds until the transfer has finished.
func (c *Copier) startTransfer(ctx context.Context, image Image, b v1.Descriptor, index bool) (*transfer, error) {
	release := c.Transfers.Take()
	ctx, cancel := context.WithCancel(ctx)
	download, err := c.startDownload(ctx, image, b)
	if err != nil {
		cancel()
		release()
		return nil, err
	}
	t := &transfer{download: download, indexed: make(chan error, 1), cancel: cancel, release: release}
	if index {
		go func() { t.indexed <- c.Indexer.IndexDownload(ctx, b.Digest, download) }()
	} else {
		t.indexed <- nil
	}
	return t, nil
}

func (c *Copier) startDownload(ctx context.Context, image Image, b v1.Descriptor) (*blob.Download, error) {
	if c.Local.Blobs.Has(b) {
		content, err := c.Local.Blobs.Open(b.Digest)
		if err != nil {
			return nil, err
		}
		return c.Local.Blobs.Receive(ctx, b, content, io.Discard)
	}
	content, err := fromNearest(ctx, c, image, func(r upstream.Repository) (io.ReadCloser, error) { return r.Blob(ctx, b) })
	if err != nil {
		return nil, err
	}
	return c.Local.Blobs.Receive(ctx, b, content, counterOf(ctx))
}

// finish ends the transfer, at once if storing it failed. A bad download is reported in
// preference to whatever it made the others fail with.
func (t *transfer) finish(storeErr error) error {
	defer t.release()
	defer t.cancel()
	if storeErr != nil {
		t.cancel()
	}
	indexErr := <-t.indexed
	downloadErr := t.download.Wait()
	if storeErr != nil && errors.Is(downloadErr, context.Canceled) {
		downloadErr = nil
	}
	return cmp.Or(downloadErr, storeErr, indexErr, t.download.Close())
}
