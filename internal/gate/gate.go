// Package gate decides which images may be deployed. It never fails open: any error is a verdict of failed.
// An image passes through these values, each made from the one before:
//
//	build.Image   pinned: it has a digest
//	mirror.Image  stored: it is among the candidates
//	inventoried   the packages of each platform are known
//	Result        judged: it has a verdict
//	Admitted      it is in the mirror, and its blobs can be had
//
// Only admit puts an image into the mirror, and only Admitted lets its blobs out.
package gate

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/upstream"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/advisory"
)

// How much runs at once. Memory follows the indexers, and temporary disk space the transfers.
const (
	parallelImages    = 32
	parallelPlatforms = 16
	parallelTransfers = 16
	mostIndexers      = 4
)

// Gate judges images by one configuration. It is safe for concurrent use, and may stay open for days: it keeps
// no verdict, resolved tag or failure from one call to the next. See Refresh for what it does keep.
type Gate struct {
	Options
	*Cache
	Advisories *advisory.Library

	config  Config
	policy  policy.Policy
	lock    *cacheLock
	program scanner

	programs, indexers, redelivery parallel.Slots

	session atomic.Pointer[Session]
}

// Open returns a gate. It writes nothing yet. ctx ends any later wait for the cache's lock.
func Open(ctx context.Context, config Config, options Options) (*Gate, error) {
	cache, err := OpenCache(config.Cache)
	if err != nil {
		return nil, err
	}
	g := &Gate{
		Options:    options,
		Cache:      cache,
		config:     config,
		policy:     config.Settings.Policy(),
		lock:       newCacheLock(ctx, config.Cache, options),
		program:    newProgram(config.Settings.Scanner, options.Offline),
		programs:   make(parallel.Slots, 1),
		indexers:   make(parallel.Slots, min(max(runtime.GOMAXPROCS(0), 2), mostIndexers)),
		redelivery: make(parallel.Slots, 1),
	}
	g.Advisories = advisory.Open(advisory.Options{
		Folder:      filepath.Join(config.Cache, "advisories"),
		Project:     config.Folder,
		Prepare:     g.Prepare,
		Sources:     config.advisorySources(),
		DefaultFeed: config.Settings.UsesPublicFeeds(),
		Offline:     options.Offline,
		Progress:    options.Progress,
		Now:         options.Now,
		Web:         httpx.Options{Authorities: registry.Authorities(config.Hosts)},
	})
	g.session.Store(g.ownSession())
	return g, nil
}

func (g *Gate) ownSession() *Session {
	registries := registry.NewPool(registry.Options{
		Settings: g.config.Hosts,
		Say:      g.Progress.Note,
		Thorough: g.Recheck || len(g.config.Signers) > 0,
	})
	return g.NewSession(Workspace{
		Cache:      g.Cache,
		Registry:   string(g.config.Settings.Registry),
		Registries: registries,
		Upstreams:  upstream.NewPool(upstream.Options{Registries: registries, Offline: g.Offline, Scratch: g.scratch}),
	})
}

// Session returns the gate's present connections to its store and to upstreams.
func (g *Gate) Session() *Session { return g.session.Load() }

// Prepare takes a share of the cache's lock. It comes before anything is written to the cache.
func (g *Gate) Prepare() error { return g.lock.share() }

// Refresh is for a program that stays, between its rounds of work. The next call reads logins, layouts, archives
// and advisories again, and until then a prune can run. Don't use earlier results afterwards.
func (g *Gate) Refresh() error {
	g.Advisories.Recheck()
	earlier := g.session.Swap(g.ownSession())
	return errors.Join(earlier.Copier.Upstreams.Close(), g.lock.release())
}

// Close releases what the gate opened.
func (g *Gate) Close() error {
	return errors.Join(g.Session().Copier.Upstreams.Close(), g.Advisories.Close(), g.lock.release())
}

// Pinner returns what pins a project's images, reaching upstreams as the gate does.
func (g *Gate) Pinner(p *project.Project) pin.Pinner {
	used := func(i project.Image) []oci.Platform { return g.PlatformsOf(p).byOrigin(p)[i.Origin] }
	return pin.Pinner{Tools: g.Session().Tools, Project: p, Locked: g.Locked, NodePlatforms: used}
}

// Builder returns one for a pass over the configuration's images. The caller closes it.
func (g *Gate) Builder(pins build.Pins) *build.Builder {
	return build.New(g.Session().Tools, g.config.Images, pins)
}
