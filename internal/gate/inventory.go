package gate

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/scan"
)

// platform is one runnable image, and its packages once stock has been taken.
type platform struct {
	oci.Runnable
	inventory scan.Inventory
	// charged is the part of the inventory that is only in its manifest.
	charged scan.Inventory
}

// readable returns the layers that are in the image's registry.
func readable(manifest oci.Manifest) []v1.Descriptor {
	return slices.DeleteFunc(slices.Clone(manifest.Layers), oci.IsForeign)
}

func digestsOf(layers []v1.Descriptor) []digest.Digest {
	chain := make([]digest.Digest, len(layers))
	for i, layer := range layers {
		chain[i] = layer.Digest
	}
	return chain
}

// takeStock lists each platform's packages. It reads a layer only if no index of it is kept.
func (g *Gate) takeStock(ctx context.Context, j *job) error {
	if err := g.describe(ctx, j); err != nil {
		return err
	}
	var unlisted []*platform
	for i := range j.platforms {
		p, cached := &j.platforms[i], false
		if p.inventory, cached = g.indexes.Inventory(digestsOf(readable(p.Manifest))); !cached {
			unlisted = append(unlisted, p)
		}
	}
	err := parallel.Each(unlisted, parallelBlobs, func(p *platform) (err error) {
		p.inventory, err = g.inventory(ctx, j, readable(p.Manifest))
		return err
	})
	for i := range j.platforms {
		p := &j.platforms[i]
		p.charged = p.inventory.Charged(p.Manifest.Layers)
		if p.inventory = p.inventory.With(p.charged); slices.ContainsFunc(p.Manifest.Layers, oci.IsForeign) {
			p.inventory.Gaps = append(p.inventory.Gaps, "it has foreign layers, which can't be read")
		}
	}
	return err
}

func (g *Gate) inventory(ctx context.Context, j *job, layers []v1.Descriptor) (inventory scan.Inventory, _ error) {
	err := g.withIndexes(ctx, j, layers, func(indexes []*scan.Index) (err error) {
		if inventory, err = scan.TakeInventory(indexes); err == nil {
			err = g.indexes.PutInventory(digestsOf(layers), inventory)
		}
		return err
	})
	return inventory, err
}

// withIndexes makes those that aren't kept. It takes an indexer for use, because they fill memory.
func (g *Gate) withIndexes(ctx context.Context, j *job, layers []v1.Descriptor, use func([]*scan.Index) error) error {
	// Asking whether an index is there is much cheaper than reading it, and nearly always enough.
	isSound := func(layer digest.Digest) bool { return g.indexes.Get(layer) != nil }
	for _, isKept := range []func(digest.Digest) bool{g.indexes.Has, isSound} {
		if err := parallel.Each(layers, parallelBlobs, func(layer v1.Descriptor) error { return g.indexStored(ctx, j, layer, isKept) }); err != nil {
			return err
		}
		if loaded, err := g.load(digestsOf(layers), use); loaded {
			return err
		}
	}
	return fmt.Errorf("the package indexes in %s don't read back as they were written", g.indexes)
}

func (g *Gate) load(chain []digest.Digest, use func([]*scan.Index) error) (loaded bool, err error) {
	defer g.indexers.Take()()
	indexes := make([]*scan.Index, len(chain))
	for i, layer := range chain {
		if indexes[i] = g.indexes.Get(layer); indexes[i] == nil {
			return false, nil
		}
	}
	return true, use(indexes)
}

// indexStored indexes a layer that didn't pass by on its way into the store.
func (g *Gate) indexStored(ctx context.Context, j *job, layer v1.Descriptor, isKept func(digest.Digest) bool) error {
	defer g.digests.Take(layer.Digest)()
	if isKept(layer.Digest) {
		return nil
	}
	if !g.Embedded.Blobs.Has(layer) {
		t, err := g.receive(ctx, j, layer, true)
		if err == nil {
			err = t.finish(nil)
		}
		return err
	}
	defer g.indexers.Take()()
	var index *scan.Index
	if err := g.Embedded.Blobs.Use(layer.Digest, func(content io.Reader) (err error) {
		index, err = scan.IndexLayer(ctx, content, g.scratch)
		return err
	}); err != nil {
		return unreadableLayer(layer.Digest, err)
	}
	return g.indexes.Put(layer.Digest, index)
}

// indexArrival indexes a layer from its download. Only one indexer follows a download that
// is still under way, so that slow ones can't keep them all waiting.
func (g *Gate) indexArrival(ctx context.Context, layer digest.Digest, arrival *blob.Arrival) error {
	select {
	case g.follower <- struct{}{}:
		go func() {
			<-arrival.Done()
			<-g.follower
		}()
	case <-arrival.Done():
	}
	release := g.indexers.Take()
	defer release()
	index, err := scan.IndexLayer(ctx, arrival.Reader(), g.scratch)
	if err != nil {
		return unreadableLayer(layer, err)
	}
	if err := arrival.Wait(); err != nil {
		return err
	}
	return g.indexes.Put(layer, index)
}

func unreadableLayer(layer digest.Digest, err error) error {
	return fmt.Errorf("the layer %s can't be read: %w", layer, err)
}
