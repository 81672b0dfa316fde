package gate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan"
)

// Resident is the gate of a program that stays, and serves many tenants. Each call is a run of its
// own. Its methods are safe for concurrent use.
type Resident struct {
	shared *Gate

	mu sync.Mutex
	// pools are by their logins' hash, and the gate's own is under the zero value.
	pools   map[[sha256.Size]byte]*registry.Pool
	tenants map[string]*tenant
}

// tenant is one namespace's cache. With a common one, knowing a digest would be enough to get another's private image.
type tenant struct {
	inUse    sync.RWMutex
	folder   string
	embedded *store.Embedded
	memo     *kvcache.Memo
	// These are its own too, so that its slow upstream holds up no other tenant.
	transfers, follower parallel.Slots
}

// OpenResident takes its settings and its cache from a project, and none of its images.
func OpenResident(ctx context.Context, p *project.Project, options Options) (*Resident, error) {
	shared, err := Open(ctx, p, options)
	if err != nil {
		return nil, err
	}
	return &Resident{shared: shared, pools: map[[sha256.Size]byte]*registry.Pool{}, tenants: map[string]*tenant{}}, shared.enter()
}

// Close releases what the gate opened.
func (r *Resident) Close() error { return r.shared.Close() }

// Refresh has logins and advisories read again. What it returns changes whenever the advisories at hand do.
func (r *Resident) Refresh(ctx context.Context) string {
	r.mu.Lock()
	clear(r.pools)
	r.mu.Unlock()
	return r.shared.Advisories.Edition(ctx)
}

// pool returns the registries as some logins see them. With nil, those are this user's own.
func (r *Resident) pool(logins registry.Logins) *registry.Pool {
	var key [sha256.Size]byte
	if logins != nil {
		key = sha256.Sum256(fmt.Appendf(nil, "%q", logins))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools[key] == nil {
		r.pools[key] = registry.NewPool(registry.Options{Settings: r.shared.project.Hosts(), Say: r.shared.Progress.Note, Thorough: true, Logins: logins})
	}
	return r.pools[key]
}

func (r *Resident) tenantsFolder() string { return filepath.Join(r.shared.project.Cache, "namespaces") }

func (r *Resident) tenant(name string) (_ *tenant, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tenants[name]; t != nil {
		return t, nil
	}
	t := &tenant{folder: filepath.Join(r.tenantsFolder(), name), transfers: make(parallel.Slots, parallelTransfers), follower: make(parallel.Slots, 1)}
	if err := os.MkdirAll(t.folder, 0o750); err != nil {
		return nil, err
	}
	if t.embedded, err = store.OpenEmbedded(filepath.Join(t.folder, storeFolder)); err != nil {
		return nil, err
	}
	if t.memo, err = kvcache.Open(filepath.Join(t.folder, memoFile)); err != nil {
		return nil, err
	}
	r.tenants[name] = t
	return t, nil
}

func (r *Resident) runIn(t *tenant) *Gate {
	s := r.shared
	return &Gate{
		Options: s.Options, Advisories: s.Advisories, project: s.project, policy: s.policy, enter: s.enter, program: s.program,
		programs: s.programs, transfers: t.transfers, follower: t.follower, indexers: s.indexers, redelivering: s.redelivering,
		Embedded: t.embedded, memo: t.memo, indexes: scan.Cache(filepath.Join(t.folder, indexesFolder)), forgetful: true,
	}
}

// with gives work a run of its own, and the subject's job in no area yet.
func (r *Resident) with(s stage.Subject, work func(*Gate, *job) error) error {
	t, err := r.tenant(s.Namespace)
	if err != nil {
		return err
	}
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	g := r.runIn(t)
	g.remote = store.NewRemote(s.Registry, r.pool(nil), t.embedded.Blobs, t.memo)
	g.store, g.remote.Wary = g.remote, true
	j := newJob(s.Namespace+"/"+s.Name, s.Digest)
	// Waivers and signatures go by the upstream alone, since a tenant can name an object anything.
	j.name, j.origin, j.entry.Tag = s.Upstream, s.Upstream, s.Tag
	return work(g, j)
}

// upstreams never use the gate's own logins, which would open all of its repositories to any tenant.
func (r *Resident) upstreams(logins registry.Logins) *upstream.Pool {
	return upstream.NewPool(upstream.Options{Registries: r.pool(append(registry.Logins{}, logins...)), Offline: r.shared.Offline})
}

// Sweep drops from the caches what the wanted digests, by namespace, don't need. It passes over one that is in use.
func (r *Resident) Sweep(wanted map[string]map[digest.Digest]bool) error {
	folders, err := os.ReadDir(r.tenantsFolder())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		t, sweepErr := r.tenant(folder.Name())
		if sweepErr == nil && t.inUse.TryLock() {
			own := map[digest.Digest]bool{}
			for id := range wanted[folder.Name()] {
				own[id] = true
			}
			_, sweepErr = r.runIn(t).sweep(own)
			t.inUse.Unlock()
		}
		err = errors.Join(err, sweepErr)
	}
	return err
}
