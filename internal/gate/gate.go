// Package gate takes images from upstream to candidates, scans them, and promotes those
// that the policy accepts. It never fails open: any error is a verdict of failed.
package gate

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/advisory"
	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/policy"
	"github.com/outfit/outfit/internal/progress"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/store"
	"github.com/outfit/outfit/internal/upstream"
)

// How much runs at once.
const (
	parallelImages = 8
	parallelBlobs  = 8
)

// Options come from the command line.
type Options struct {
	// Offline forbids contacting registries.
	Offline bool
	// Locked forbids changing the lock.
	Locked   bool
	Progress progress.Reporter
	Now      func() time.Time
}

// Gate is one project's gate, for one run.
type Gate struct {
	Options
	project    *project.Project
	policy     policy.Policy
	store      *store.Store
	indexes    scan.Cache
	advisories *advisory.Sources
	upstreams  *upstream.Pool

	// makeCache comes before anything is written to the store.
	makeCache func() error

	slots chan struct{}
	mu    sync.Mutex
	// busy has a lock per blob, so that images which share one fetch it once.
	busy map[digest.Digest]*sync.Mutex
}

// Open returns the gate of a project.
func Open(p *project.Project, options Options) (*Gate, error) {
	cache := filepath.Join(p.Folder, spec.CacheFolder)
	embedded, err := store.Open(filepath.Join(cache, "store"))
	if err != nil {
		return nil, err
	}
	var advisories []string
	for _, written := range p.Spec.Gate.Advisories {
		advisories = append(advisories, project.Resolve(p.Folder, string(written)))
	}
	registries := map[string]upstream.RegistryOptions{}
	for host, registry := range p.Spec.Registries {
		registries[string(host)] = upstream.RegistryOptions{CAFile: p.Path(registry.CAFile), PlainHTTP: registry.PlainHTTP}
	}
	makeCache := sync.OnceValue(func() error { return makeCacheFolder(cache) })
	scratch := func() (*os.File, error) {
		if err := makeCache(); err != nil {
			return nil, err
		}
		return embedded.Scratch()
	}
	return &Gate{
		makeCache: makeCache,
		Options:   options, project: p, policy: p.Spec.Gate.Policy(), store: embedded,
		indexes:    scan.Cache(filepath.Join(cache, "packages")),
		advisories: advisory.At(advisories),
		upstreams:  upstream.NewPool(upstream.Options{Registries: registries, Offline: options.Offline, Scratch: scratch}),
		slots:      make(chan struct{}, parallelBlobs), busy: map[digest.Digest]*sync.Mutex{},
	}, nil
}

// makeCacheFolder makes a folder that git ignores whatever the project's own rules.
func makeCacheFolder(folder string) error {
	ignore := filepath.Join(folder, ".gitignore")
	if _, err := os.Stat(ignore); err == nil {
		return nil
	}
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	return durable.WriteFile(ignore, []byte("*\n"), 0o644)
}

// Close releases what the gate opened upstream.
func (g *Gate) Close() error { return g.upstreams.Close() }
