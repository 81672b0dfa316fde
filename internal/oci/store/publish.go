package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
)

// Publisher copies images out of the mirror into repositories that aren't the gate's. It sends each blob to
// each registry once.
type Publisher struct {
	pool      *registry.Pool
	manifests blob.Folder
	// gate is nil unless the mirror is in a registry.
	gate *Remote

	placing parallel.Locks[placement]
	mu      sync.Mutex
	// homes has a repository that holds each blob.
	homes map[placement]*registry.Repository
}

type placement struct {
	origin string
	blob   digest.Digest
}

// Receipt says what publishing one image came to.
type Receipt struct {
	// Before is what the tag named, if anything.
	Before    digest.Digest
	Unchanged bool
	Uploaded  int64
}

// NewPublisher returns one that has contacted nothing yet.
func NewPublisher(pool *registry.Pool, manifests blob.Folder, gate *Remote) *Publisher {
	return &Publisher{pool: pool, manifests: manifests, gate: gate, homes: map[placement]*registry.Repository{}}
}

// Publish writes the entry's tag last, so that it never names an image without its referrers.
func (p *Publisher) Publish(
	ctx context.Context, location string, entry Entry, graph oci.Graph, open func(v1.Descriptor) (io.ReadCloser, error),
) (receipt Receipt, _ error) {
	target, err := p.pool.OpenOwn(ctx, location)
	if err != nil {
		return receipt, err
	}
	receipt.Before, err = target.Resolve(ctx, entry.Tag)
	if err != nil && !errors.Is(err, oci.ErrNotFound) {
		return receipt, err
	}
	if receipt.Before == entry.Digest {
		receipt.Unchanged, err = holdsGraph(ctx, target, graph)
		if receipt.Unchanged || err != nil {
			return receipt, err
		}
	}
	var uploaded atomic.Int64
	err = parallel.Each(graph.Blobs(), parallelRequests, func(b v1.Descriptor) error {
		count := sync.OnceFunc(func() { uploaded.Add(b.Size) })
		return p.put(ctx, target, entry.Place, b, func() (io.ReadCloser, error) {
			count()
			return open(b)
		})
	})
	receipt.Uploaded = uploaded.Load()
	if err == nil {
		err = pushManifests(ctx, target, p.manifests, waves([]string{entry.Tag}, graph))
	}
	if err != nil {
		return receipt, err
	}
	if listed, err := resolvesTo(ctx, target, entry.Tag, entry.Digest); err != nil || !listed {
		return receipt, cmp.Or(err, fmt.Errorf("it took %s, but doesn't give that digest back", entry.Digest))
	}
	return receipt, nil
}

func (p *Publisher) put(ctx context.Context, target *registry.Repository, from Place, b v1.Descriptor, open registry.Content) error {
	key := placement{target.Origin(), b.Digest}
	defer p.placing.Take(key)()
	p.mu.Lock()
	home, known := p.homes[key]
	p.mu.Unlock()
	if home == target {
		return nil
	}
	held, err := target.HasBlob(ctx, b)
	if !known && p.gate != nil && err == nil {
		home, err = p.gate.Repository(ctx, from)
		known = err == nil && home.Origin() == target.Origin()
	}
	switch {
	case err != nil || held:
	case known:
		err = target.Mount(ctx, b, home, open)
	default:
		err = target.Upload(ctx, b, open)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.homes[key] = target
	}
	return err
}
