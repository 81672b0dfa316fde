package gate

import (
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
	"github.com/outfit/outfit/internal/scan/indexer"
)

// Workspace says where a session keeps images, and how it reaches them.
type Workspace struct {
	Cache *Cache
	// Registry holds the images. Without one, the cache's embedded store does.
	Registry   string
	Registries *registry.Pool
	Upstreams  *upstream.Pool
	// Shared means that other tenants and other programs write to the registry too.
	Shared bool
}

// Session is a gate's connections to one store and to upstreams. A project has one, and the operator one for each piece of work.
type Session struct {
	build.Tools
	// Remote is nil if the images are in the embedded store.
	Remote *store.Remote

	registries *registry.Pool
}

// NewSession returns one that has contacted nothing yet.
func (g *Gate) NewSession(w Workspace) *Session {
	s := &Session{registries: w.Registries}
	var target store.Store = w.Cache.Embedded
	if w.Registry != "" {
		s.Remote = store.NewRemote(w.Registry, w.Registries, w.Cache.Embedded.Blobs, w.Cache.Memo)
		s.Remote.Shared = w.Shared
		s.Remote.Claimant = g.config.Claimant
		s.Remote.Warn = g.Progress.Warn
		target = s.Remote
	}
	s.Prepare = g.Prepare
	s.Indexer = &indexer.Indexer{
		Cache:    w.Cache.Indexes,
		Blobs:    w.Cache.Embedded.Blobs,
		Workers:  g.indexers,
		Follower: w.Cache.follower,
	}
	s.Downloader = &build.Downloader{
		Blobs:       w.Cache.Embedded.Blobs,
		Memo:        w.Cache.Memo,
		Authorities: registry.Authorities(g.config.Hosts),
		Offline:     g.Offline,
		Progress:    g.Progress,
		Transfers:   w.Cache.transfers,
		Prepare:     g.Prepare,
	}
	s.Copier = mirror.New(mirror.Config{
		Target:            target,
		Local:             w.Cache.Embedded,
		Memo:              w.Cache.Memo,
		Upstreams:         w.Upstreams,
		Signers:           g.config.signersOf,
		Progress:          g.Progress,
		Transfers:         w.Cache.transfers,
		Redelivery:        g.redelivery,
		Recheck:           g.Recheck,
		KeepLayers:        g.program != nil,
		ForgetAttachments: w.Shared,
	})
	if !g.CopyOnly {
		s.Copier.Indexer = s.Indexer
	}
	return s
}
