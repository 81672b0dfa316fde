// Package gate takes images from upstream to candidates, scans them, and promotes those
// that the policy accepts. It never fails open: any error is a verdict of failed.
package gate

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/scan/advisory"
)

// How much runs at once. Memory follows the indexers, and temporary disk space the transfers.
const (
	parallelImages    = 32
	parallelBlobs     = 16
	parallelTransfers = 16
	mostIndexers      = 4
)

// Options come from the command line.
type Options struct {
	// Offline forbids contacting upstreams and advisory feeds, though not the gate's own registry.
	Offline bool
	// Locked forbids changing the lock.
	Locked bool
	// Recheck asks upstream for attachments again, and the store for every blob.
	Recheck bool
	// Alone means that the caller has called Exclude.
	Alone bool
	// CopyOnly is for a run that judges nothing, and so need index no layer.
	CopyOnly bool
	Progress progress.Reporter
	Now      func() time.Time
}

// Gate is one project's gate, for one run.
type Gate struct {
	Options
	Advisories *advisory.Library
	// Embedded holds manifests and configurations even when the images are in a registry.
	Embedded *store.Embedded

	project    *project.Project
	policy     policy.Policy
	store      store.Store
	remote     *store.Remote
	memo       *kvcache.Memo
	indexes    scan.Cache
	registries *registry.Pool
	upstreams  *upstream.Pool
	program    scanner
	programs   parallel.Slots
	// forgetful asks for an image's attachments each time, because other programs copy them too.
	forgetful bool

	// enter comes before anything is written to the cache, and takes its lock.
	enter func() error
	lock  io.Closer

	// A goroutine takes these in this order: a digest, a transfer, the follower, an indexer.
	digests                       parallel.Locks[digest.Digest]
	transfers, follower, indexers parallel.Slots

	// redelivering is held by an image whose first delivery was refused as incomplete.
	redelivering parallel.Slots

	resolved parallel.Once[oci.Source, digest.Digest]
	workshop

	mu     sync.Mutex
	judged map[resource.Image]*job
	files  []io.Closer
}

// workshop is what composing does only once in a run, however many images need it.
type workshop struct {
	compositions parallel.Once[string, composition]
	parts        parallel.Once[string, *part]
	trees        parallel.Once[string, *files]
	downloads    parallel.Once[spec.DownloadURL, digest.Digest]
	parcels      parallel.Once[string, layers.Parcel]
	copied       parallel.Once[oci.Platform, map[string][]string]
	donors       parallel.Once[string, *donor]
	spools       parallel.Once[digest.Digest, spool]
	layers       parallel.Once[string, layers.Written]
	charges      parallel.Once[string, string]
}

// Open returns the gate of a project. It writes nothing yet.
func Open(ctx context.Context, p *project.Project, options Options) (*Gate, error) {
	g := &Gate{
		Options: options, project: p, policy: p.Spec.Gate.Policy(), indexes: scan.Cache(filepath.Join(p.Cache, indexesFolder)),
		transfers: make(parallel.Slots, parallelTransfers), follower: make(parallel.Slots, 1), redelivering: make(parallel.Slots, 1),
		indexers: make(parallel.Slots, min(max(runtime.GOMAXPROCS(0), 2), mostIndexers)),
		program:  newProgram(p.Spec.Gate.Scanner, options.Offline), programs: make(parallel.Slots, 1), judged: map[resource.Image]*job{},
	}
	g.enter = sync.OnceValue(func() (err error) {
		if !options.Alone {
			g.lock, err = lockCache(ctx, p.Cache, atomicfile.TryShare, options.Progress)
		}
		return err
	})
	var err error
	if g.Embedded, err = store.OpenEmbedded(filepath.Join(p.Cache, storeFolder)); err != nil {
		return nil, err
	}
	if g.memo, err = kvcache.Open(filepath.Join(p.Cache, memoFile)); err != nil {
		return nil, err
	}
	g.registries = registry.NewPool(registry.Options{Settings: p.Hosts(), Say: options.Progress.Note, Thorough: options.Recheck || len(p.Signers) > 0})
	g.upstreams = upstream.NewPool(upstream.Options{Registries: g.registries, Offline: options.Offline, Scratch: g.scratch})
	if g.store = g.Embedded; p.Spec.Gate.Registry != "" {
		g.remote = store.NewRemote(string(p.Spec.Gate.Registry), g.registries, g.Embedded.Blobs, g.memo)
		g.store = g.remote
	}
	g.Advisories = advisory.Open(advisory.Options{
		Folder: filepath.Join(p.Cache, "advisories"), Project: p.Folder, Prepare: g.enter, Sources: p.AdvisorySources(),
		DefaultFeed: p.Spec.Gate.UsesPublicFeeds(), Offline: options.Offline, Progress: options.Progress, Now: options.Now,
		Web: httpx.Options{Authorities: registry.Authorities(p.Hosts())},
	})
	return g, nil
}

func (g *Gate) scratch() (*os.File, error) {
	if err := g.enter(); err != nil {
		return nil, err
	}
	return g.Embedded.Blobs.Scratch()
}

func (g *Gate) closeLater(file io.Closer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.files = append(g.files, file)
}

// Close releases what the gate opened.
func (g *Gate) Close() error {
	err := errors.Join(g.upstreams.Close(), g.Advisories.Close())
	for _, file := range g.files {
		err = errors.Join(err, file.Close())
	}
	if g.lock != nil {
		err = errors.Join(err, g.lock.Close())
	}
	return err
}
