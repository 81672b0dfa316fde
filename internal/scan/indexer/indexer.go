// Package indexer keeps the index of each layer, and the inventory of each platform, so that no layer is read twice.
package indexer

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/scan"
)

// Indexer makes indexes and reads them back. It is safe for concurrent use.
type Indexer struct {
	Cache scan.Cache
	Blobs blob.Folder
	// Workers limits the indexes in memory.
	Workers parallel.Slots
	// Follower is held by the one worker that may follow a download that is still under way, so that slow
	// downloads can't keep them all waiting. A goroutine takes it before it takes one of Workers.
	Follower parallel.Slots
}

// Source has the indexer read each of some layers, unless it is indexed.
type Source func(layers []v1.Descriptor, isIndexed func(digest.Digest) bool) error

// Has reports whether a layer has an index, which may yet prove damaged.
func (x *Indexer) Has(layer digest.Digest) bool { return x.Cache.Has(layer) }

func (x *Indexer) isSound(layer digest.Digest) bool { return x.Cache.Get(layer) != nil }

func (x *Indexer) scratch() (*os.File, error) { return x.Blobs.Scratch() }

// IndexDownload indexes a layer as it arrives, and keeps the index only if the layer proves genuine.
func (x *Indexer) IndexDownload(ctx context.Context, layer digest.Digest, download *blob.Download) error {
	select {
	case x.Follower <- struct{}{}:
		go func() {
			<-download.Done()
			<-x.Follower
		}()
	case <-download.Done():
	}
	defer x.Workers.Take()()
	index, err := scan.IndexLayer(ctx, download.Reader(), x.scratch)
	if err != nil {
		return unreadable(layer, err)
	}
	if err := download.Wait(); err != nil {
		return err
	}
	return x.Cache.Put(layer, index)
}

// IndexStored indexes a layer that is in Blobs.
func (x *Indexer) IndexStored(ctx context.Context, layer digest.Digest) error {
	defer x.Workers.Take()()
	var index *scan.Index
	err := x.Blobs.Use(layer, func(content io.Reader) (err error) {
		index, err = scan.IndexLayer(ctx, content, x.scratch)
		return err
	})
	if err != nil {
		return unreadable(layer, err)
	}
	return x.Cache.Put(layer, index)
}

func unreadable(layer digest.Digest, err error) error {
	return fmt.Errorf("the layer %s can't be read: %w", layer, err)
}

// IndexOf returns the index that is kept under a key. If there is none, it indexes the tar that read hands over.
func (x *Indexer) IndexOf(ctx context.Context, key digest.Digest, read func(use func(io.Reader) error) error) (*scan.Index, error) {
	index := x.Cache.Get(key)
	if index != nil {
		return index, nil
	}
	defer x.Workers.Take()()
	err := read(func(content io.Reader) (err error) {
		index, err = scan.IndexLayer(ctx, content, x.scratch)
		return err
	})
	if err != nil {
		return nil, err
	}
	return index, x.Cache.Put(key, index)
}

// Use hands the indexes of some layers to use. It makes those that are missing or damaged.
func (x *Indexer) Use(layers []v1.Descriptor, source Source, use func([]*scan.Index) error) error {
	// Asking whether an index is there is much cheaper than reading it, and nearly always enough.
	for _, isIndexed := range []func(digest.Digest) bool{x.Has, x.isSound} {
		if err := source(layers, isIndexed); err != nil {
			return err
		}
		loaded, err := x.load(layers, use)
		if loaded {
			return err
		}
	}
	return fmt.Errorf("the package indexes in %s don't read back as they were written", x.Cache)
}

func (x *Indexer) load(layers []v1.Descriptor, use func([]*scan.Index) error) (loaded bool, _ error) {
	defer x.Workers.Take()()
	indexes := make([]*scan.Index, len(layers))
	for i, layer := range layers {
		indexes[i] = x.Cache.Get(layer.Digest)
		if indexes[i] == nil {
			return false, nil
		}
	}
	return true, use(indexes)
}

// Inventory lists the packages of some layers, lowest first. It reads a layer only if no index of it is kept.
func (x *Indexer) Inventory(layers []v1.Descriptor, source Source) (scan.Inventory, error) {
	chain := oci.Digests(layers)
	inventory, cached := x.Cache.Inventory(chain)
	if cached {
		return inventory, nil
	}
	err := x.Use(layers, source, func(indexes []*scan.Index) (err error) {
		inventory, err = scan.NewInventory(indexes)
		if err != nil {
			return err
		}
		return x.Cache.PutInventory(chain, inventory)
	})
	return inventory, err
}
