// Package worker does the operator's work on images, for many tenants at once: it runs each stage, and
// has the gate judge a digest where it lies.
package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// Runner is safe for concurrent use. Each call has a session of its own, so none depends on how another went.
type Runner struct {
	gate   *gate.Gate
	config gate.Config

	mu sync.Mutex
	// pools are by their logins' hash, and the gate's own is under the zero value.
	pools   map[[sha256.Size]byte]*registry.Pool
	tenants map[string]*tenant
}

// tenant is one namespace's cache. With a common one, knowing a digest would be enough to get another's private image.
type tenant struct {
	inUse sync.RWMutex
	cache *gate.Cache
}

// Open returns a runner with a gate of its own.
func Open(ctx context.Context, config gate.Config, options gate.Options) (*Runner, error) {
	g, err := gate.Open(ctx, config, options)
	if err != nil {
		return nil, err
	}
	if err := g.Prepare(); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return &Runner{gate: g, config: config, pools: map[[sha256.Size]byte]*registry.Pool{}, tenants: map[string]*tenant{}}, nil
}

// Close releases what the gate opened.
func (r *Runner) Close() error { return r.gate.Close() }

// Refresh has logins and advisories read again. What it returns changes whenever the advisories at hand do.
func (r *Runner) Refresh(ctx context.Context) string {
	r.mu.Lock()
	clear(r.pools)
	r.mu.Unlock()
	return r.gate.Advisories.Edition(ctx)
}

// RecheckAdvisories has the next verdict go by the advisories as they are now.
func (r *Runner) RecheckAdvisories() { r.gate.Advisories.Recheck() }

// pool returns the registries as some logins see them. With nil, those are this user's own.
func (r *Runner) pool(logins registry.Logins) *registry.Pool {
	var key [sha256.Size]byte
	if logins != nil {
		key = sha256.Sum256(fmt.Appendf(nil, "%q", logins))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools[key] == nil {
		r.pools[key] = registry.NewPool(registry.Options{Settings: r.config.Hosts, Say: r.gate.Progress.Note, Thorough: true, Logins: logins})
	}
	return r.pools[key]
}

func (r *Runner) tenantsFolder() string { return filepath.Join(r.config.Cache, "namespaces") }

func (r *Runner) tenant(namespace string) (*tenant, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tenants[namespace]; t != nil {
		return t, nil
	}
	folder := filepath.Join(r.tenantsFolder(), namespace)
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return nil, err
	}
	cache, err := gate.OpenCache(folder)
	if err != nil {
		return nil, err
	}
	r.tenants[namespace] = &tenant{cache: cache}
	return r.tenants[namespace], nil
}

// inSession gives work a session in the subject's tenant, which reaches upstream with some logins.
func (r *Runner) inSession(s stage.Subject, logins registry.Logins, work func(*gate.Session) error) error {
	t, err := r.tenant(s.Namespace)
	if err != nil {
		return err
	}
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	// Upstream never gets the gate's own logins, which would open all of its repositories to any tenant.
	upstreams := upstream.NewPool(upstream.Options{Registries: r.pool(append(registry.Logins{}, logins...)), Offline: r.gate.Offline})
	return work(r.gate.NewSession(gate.Workspace{
		Cache:      t.cache,
		Registry:   s.Registry,
		Registries: r.pool(nil),
		Upstreams:  upstreams,
		Shared:     true,
	}))
}

// pinned names the image after its upstream. Waivers and signatures go by that alone, since a tenant can name an object anything.
func (r *Runner) pinned(s stage.Subject) mirror.Pinned {
	return mirror.Pinned{
		Name:         s.Upstream,
		Origin:       s.Upstream,
		Repository:   s.Namespace + "/" + s.Name,
		Tag:          s.Tag,
		Digest:       s.Digest,
		Selection:    r.config.Settings.Platforms,
		AllPlatforms: true,
	}
}

// Sweep drops from the caches what the wanted digests, by namespace, don't need. It passes over one that is in use.
func (r *Runner) Sweep(wanted map[string]map[digest.Digest]bool) error {
	folders, err := os.ReadDir(r.tenantsFolder())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		err = errors.Join(err, r.sweepTenant(folder.Name(), wanted[folder.Name()]))
	}
	return err
}

func (r *Runner) sweepTenant(namespace string, wanted map[digest.Digest]bool) error {
	t, err := r.tenant(namespace)
	if err != nil || !t.inUse.TryLock() {
		return err
	}
	defer t.inUse.Unlock()
	_, err = prune.Sweep(t.cache, wanted)
	return err
}
