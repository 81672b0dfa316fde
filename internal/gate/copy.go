package gate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/blob"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/scan"
)

// part is a configuration or layer that the store lacks.
type part struct {
	v1.Descriptor
	indexed bool
}

// copyImage brings every platform of an image into the store, byte for byte. If the
// store has it all, upstream isn't opened.
func (g *Gate) copyImage(ctx context.Context, name string, source image.Source, root digest.Digest) (v1.Descriptor, error) {
	var top v1.Descriptor
	var missing []part
	var total int64
	seen := map[digest.Digest]int64{}
	read := func(id digest.Digest, limit int64) ([]byte, error) { return g.manifest(ctx, source, id, limit) }
	err := image.Walk(read, root, func(descriptor v1.Descriptor, manifest image.Manifest) error {
		top = descriptor // the root comes last
		for i, b := range manifest.Blobs() {
			if size, repeated := seen[b.Digest]; (!repeated || size != b.Size) && !g.store.Has(b) {
				seen[b.Digest], total = b.Size, total+b.Size
				missing = append(missing, part{b, i > 0 && manifest.IsRunnable()})
			}
		}
		return nil
	})
	if err != nil || len(missing) == 0 {
		return top, err
	}
	if _, err := g.upstreams.Open(ctx, source); err != nil {
		return top, err
	}
	transfer := g.Progress.Transfer("copying "+name, total)
	defer transfer.Done()
	return top, cmp.Or(parallel.Map(missing, parallelBlobs, func(p part) error { return g.fetch(ctx, source, p, transfer) })...)
}

func (g *Gate) manifest(ctx context.Context, source image.Source, id digest.Digest, limit int64) ([]byte, error) {
	defer g.occupy(id)()
	if data, err := g.store.Read(id, limit); err == nil {
		return data, nil
	}
	repository, err := g.upstreams.Open(ctx, source)
	if err != nil {
		return nil, err
	}
	content, err := repository.Manifest(ctx, id)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data, err := blob.ReadAll(content, id, limit)
	if err != nil {
		return nil, err
	}
	return data, g.store.Put(v1.Descriptor{Digest: id, Size: int64(len(data))}, bytes.NewReader(data), nil)
}

// fetch hashes, stores and indexes a blob from one stream.
func (g *Gate) fetch(ctx context.Context, source image.Source, p part, counter io.Writer) error {
	defer g.occupy(p.Digest)()
	if g.store.Has(p.Descriptor) {
		return nil
	}
	repository, err := g.upstreams.Open(ctx, source)
	if err != nil {
		return err
	}
	content, err := repository.Blob(ctx, p.Descriptor)
	if err != nil {
		return err
	}
	defer content.Close()
	var index *scan.Index
	var indexErr error
	err = g.store.Put(p.Descriptor, io.TeeReader(interruptible{ctx, content}, counter), func(layer io.Reader) {
		if p.indexed {
			index, indexErr = scan.IndexLayer(ctx, layer, g.store.Scratch)
		}
	})
	switch {
	case err != nil:
		return err
	case indexErr != nil:
		return unreadableLayer(p.Digest, indexErr)
	case p.indexed:
		return g.indexes.Put(p.Digest, index)
	default:
		return nil
	}
}

// index returns a stored layer's index, and reads the layer only if none is kept.
func (g *Gate) index(ctx context.Context, layer digest.Digest) (*scan.Index, error) {
	defer g.occupy(layer)()
	index := g.indexes.Get(layer)
	if index != nil {
		return index, nil
	}
	err := g.store.Use(layer, func(content io.Reader) (err error) {
		index, err = scan.IndexLayer(ctx, interruptible{ctx, content}, g.store.Scratch)
		return err
	})
	if err != nil {
		return nil, unreadableLayer(layer, err)
	}
	return index, g.indexes.Put(layer, index)
}

func unreadableLayer(layer digest.Digest, err error) error {
	return fmt.Errorf("the layer %s can't be read: %w", layer, err)
}

// occupy waits for sole use of a blob and for a free slot, and returns their release.
func (g *Gate) occupy(id digest.Digest) func() {
	g.mu.Lock()
	if g.busy[id] == nil {
		g.busy[id] = new(sync.Mutex)
	}
	lock := g.busy[id]
	g.mu.Unlock()
	lock.Lock()
	g.slots <- struct{}{}
	return func() {
		<-g.slots
		lock.Unlock()
	}
}

// interruptible lets Ctrl-C end the reading of a local file.
type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}
