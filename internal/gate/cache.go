package gate

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan"
)

// Cache is the gate's part of a project's cache, or the cache of one of the operator's tenants.
type Cache struct {
	// Embedded holds manifests and configurations even when the images are in a registry.
	Embedded *store.Embedded
	Memo     *kvcache.Cache
	Indexes  scan.Cache

	// Each cache has its own limits on downloads, so that one tenant's slow upstream holds up no other.
	transfers, follower parallel.Slots
}

// OpenCache returns the cache in a folder, which need not exist yet.
func OpenCache(folder string) (*Cache, error) {
	embedded, err := store.OpenEmbedded(filepath.Join(folder, "store"))
	if err != nil {
		return nil, err
	}
	memo, err := kvcache.Open(filepath.Join(folder, "memo-v1"))
	if err != nil {
		return nil, err
	}
	return &Cache{
		Embedded:  embedded,
		Memo:      memo,
		Indexes:   scan.Cache(filepath.Join(folder, "packages")),
		transfers: make(parallel.Slots, parallelTransfers),
		follower:  make(parallel.Slots, 1),
	}, nil
}

func (g *Gate) scratch() (*os.File, error) {
	if err := g.Prepare(); err != nil {
		return nil, err
	}
	return g.Embedded.Blobs.Scratch()
}

// Exclude waits until no other command is at work in a project's cache, and keeps them out
// until the result is closed. Pruning does that before it reads anything.
func Exclude(ctx context.Context, cache string, reporter progress.Reporter) (io.Closer, error) {
	return lockCache(ctx, cache, atomicfile.TryLock, reporter)
}

func lockCache(ctx context.Context, cache string, try func(string) (io.Closer, error), reporter progress.Reporter) (io.Closer, error) {
	if err := project.MakeCache(cache); err != nil {
		return nil, err
	}
	waiting := func() { reporter.Note("waiting for another Outfit to finish with " + cache) }
	return atomicfile.Await(ctx, try, filepath.Join(cache, "lock"), waiting)
}

// cacheLock is a share of the lock that Exclude takes whole. It is taken when first needed.
type cacheLock struct {
	// take is nil if the caller has the whole lock.
	take func() (io.Closer, error)

	mu   sync.Mutex
	held io.Closer
}

func newCacheLock(ctx context.Context, cache string, options Options) *cacheLock {
	if options.Alone {
		return &cacheLock{}
	}
	return &cacheLock{take: func() (io.Closer, error) { return lockCache(ctx, cache, atomicfile.TryShare, options.Progress) }}
}

func (l *cacheLock) share() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.take == nil || l.held != nil {
		return nil
	}
	held, err := l.take()
	if err != nil {
		return err
	}
	l.held = held
	return nil
}

func (l *cacheLock) release() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.held
	l.held = nil
	if held == nil {
		return nil
	}
	return held.Close()
}
