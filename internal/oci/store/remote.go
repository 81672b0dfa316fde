package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// parallelRequests is how many requests about one image go at once.
const parallelRequests = 8

// Remote is a Store in a registry.
type Remote struct {
	// Shared means that other tenants use the registry. Then a blob is asked for only if the memo has seen
	// it stored, because asking makes some registries link it in from any repository.
	Shared bool
	// Claimant, if set, claims each image that it uses. Warn is told if the registry refuses that.
	Claimant Claimant
	Warn     func(message string)

	location  string
	pool      *registry.Pool
	manifests blob.Folder
	memo      *kvcache.Cache

	// A goroutine takes linking before uploading.
	linking   parallel.Locks[link]
	uploading parallel.Locks[digest.Digest]
	// linked has each link that Put has made.
	linked   sync.Map
	relaying parallel.Slots
	claiming parallel.Locks[string]
	// refusedClaim keeps the warning to one.
	refusedClaim sync.Once

	mu sync.Mutex
	// homes are where this run has seen each blob, by its key in the memo.
	homes map[string]Place
	// mistagged are images that the mirror keeps, but not under their tag.
	mistagged map[Entry]bool
}

// link is a blob or manifest in one repository.
type link struct {
	place   Place
	content digest.Digest
}

// NewRemote returns the store under location, which is HOST or HOST/PATH.
func NewRemote(location string, pool *registry.Pool, manifests blob.Folder, facts *kvcache.Cache) *Remote {
	return &Remote{
		location:  location,
		pool:      pool,
		manifests: manifests,
		memo:      facts,
		relaying:  make(parallel.Slots, parallelRequests),
		homes:     map[string]Place{},
		mistagged: map[Entry]bool{},
	}
}

// Repository returns a place's repository.
func (r *Remote) Repository(ctx context.Context, place Place) (*registry.Repository, error) {
	return r.pool.OpenOwn(ctx, r.location+"/"+place.String())
}

// Children implements Store. A registry takes an index only with all its children.
func (r *Remote) Children(Entry) (oci.Children, error) { return oci.AllChildren, nil }

// Open implements Store.
func (r *Remote) Open(ctx context.Context, place Place) (upstream.Repository, error) {
	return r.Repository(ctx, place)
}

func (r *Remote) namesKey() string { return "name " + r.location + " " }

func (r *Remote) listedKey(entry Entry) string {
	return fmt.Sprintf("listed %s %s %s", r.location, entry.Place, entry.Digest)
}

// Find implements Store. It first asks where the image was last time, so that one request
// is enough when nothing has changed.
func (r *Remote) Find(ctx context.Context, entry Entry) (Area, error) {
	for _, probe := range []Entry{entry.In(Mirror), entry.In(Candidates)} {
		if r.memo.Get(r.listedKey(probe)) == "" {
			continue
		}
		if listed, err := r.Lists(ctx, probe); err != nil || listed {
			return probe.Area, err
		}
		if err := r.memo.Set(r.listedKey(probe), ""); err != nil {
			return "", err
		}
	}
	return r.search(ctx, entry.In(Mirror))
}

// search goes by the keep tags, since an image's own tag could be another tool's work.
func (r *Remote) search(ctx context.Context, tagged Entry) (Area, error) {
	var kept, copied bool
	err := parallel.All(func() (err error) {
		kept, err = r.Lists(ctx, Entry{Place: tagged.Place, Digest: tagged.Digest})
		return err
	}, func() (err error) {
		copied, err = r.Lists(ctx, tagged.In(Candidates))
		return err
	})
	switch {
	case err != nil || !kept && !copied:
		return "", err
	case !kept:
		return Candidates, nil
	}
	listed, err := r.Lists(ctx, tagged)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mistagged[tagged] = !listed
	return Mirror, err
}

// Lists reports whether the last of an entry's tags names its digest.
func (r *Remote) Lists(ctx context.Context, entry Entry) (bool, error) {
	repository, err := r.Repository(ctx, entry.Place)
	if err != nil {
		return false, err
	}
	tags := entry.tags()
	return resolvesTo(ctx, repository, tags[len(tags)-1], entry.Digest)
}

func resolvesTo(ctx context.Context, repository *registry.Repository, reference string, id digest.Digest) (bool, error) {
	found, err := repository.Resolve(ctx, reference)
	if errors.Is(err, oci.ErrNotFound) {
		return false, nil
	}
	return found == id, err
}

// Whole implements Store. An image's last tag proves its content, though not attachments
// that were found since; the memo has those that went with it.
func (r *Remote) Whole(ctx context.Context, entry Entry, graph oci.Graph, thorough bool) (bool, error) {
	r.mu.Lock()
	whole := !r.mistagged[entry]
	for _, b := range graph.Blobs() {
		r.homes[r.homeKey(b)] = entry.Place
	}
	r.mu.Unlock()
	var err error
	hasNewAttachments := len(graph.Attachments) > 0 && r.memo.Get(r.listedKey(entry)) != fingerprint(graph)
	if whole && (thorough || hasNewAttachments) {
		whole, err = r.holdsAll(ctx, entry, graph)
	}
	if err != nil || !whole {
		return false, err
	}
	if err := r.claim(ctx, entry, graph, thorough); err != nil {
		return false, err
	}
	return true, r.remember(entry, graph)
}

func (r *Remote) remember(entry Entry, graph oci.Graph) error {
	return cmp.Or(r.memo.Set(r.namesKey()+entry.Name, "used"), r.memo.Set(r.listedKey(entry), fingerprint(graph)))
}

func fingerprint(graph oci.Graph) string {
	var attached []string
	for _, a := range graph.Attachments {
		attached = append(attached, a.Tag+"@"+a.Manifest.Digest.String())
	}
	slices.Sort(attached)
	return digest.FromString(strings.Join(attached, " ")).Encoded()[:16]
}

func (r *Remote) holdsAll(ctx context.Context, entry Entry, graph oci.Graph) (bool, error) {
	repository, err := r.Repository(ctx, entry.Place)
	if err != nil {
		return false, err
	}
	isKept := func() (bool, error) { return resolvesTo(ctx, repository, oci.KeepTag(entry.Digest), entry.Digest) }
	return holdsGraph(ctx, repository, graph, isKept)
}

// holdsGraph asks for every blob, manifest and attachment, beside any further checks.
func holdsGraph(ctx context.Context, repository *registry.Repository, graph oci.Graph, checks ...func() (bool, error)) (bool, error) {
	for _, b := range graph.Blobs() {
		checks = append(checks, func() (bool, error) { return repository.HasBlob(ctx, b) })
	}
	for _, node := range graph.Nodes() {
		checks = append(checks, func() (bool, error) { return holdsNode(ctx, repository, node.Descriptor, graph.Attachments) })
	}
	err := parallel.Each(checks, parallelRequests, func(check func() (bool, error)) error {
		held, err := check()
		if err == nil && !held {
			return registry.ErrIncomplete
		}
		return err
	})
	if errors.Is(err, registry.ErrIncomplete) {
		return false, nil
	}
	return err == nil, err
}

func holdsNode(ctx context.Context, repository *registry.Repository, manifest v1.Descriptor, attachments []oci.Attachment) (bool, error) {
	wanted := slices.DeleteFunc(slices.Clone(attachments), func(a oci.Attachment) bool { return a.Subject != manifest.Digest })
	held, err := resolvesTo(ctx, repository, manifest.Digest.String(), manifest.Digest)
	if !held || len(wanted) == 0 {
		return held, err
	}
	found, err := repository.Attachments(ctx, manifest.Digest)
	return !slices.ContainsFunc(wanted, func(a oci.Attachment) bool { return !slices.ContainsFunc(found, a.Is) }), err
}

// PutManifests implements Store.
func (r *Remote) PutManifests(ctx context.Context, entry Entry, graph oci.Graph) error {
	repository, err := r.Repository(ctx, entry.Place)
	if err != nil {
		return err
	}
	defer r.lockManifests(entry.Place, graph)()
	if err := pushManifests(ctx, repository, r.manifests, waves(entry.tags(), graph)); err != nil {
		return err
	}
	if listed, err := r.Lists(ctx, entry); err != nil || !listed {
		return cmp.Or(err, fmt.Errorf("%s/%s took %s, but doesn't give that digest back", r.location, entry.Place, entry.Digest))
	}
	if err := r.claim(ctx, entry, graph, entry.Area == Candidates); err != nil {
		return err
	}
	r.mu.Lock()
	delete(r.mistagged, entry)
	r.mu.Unlock()
	return r.remember(entry, graph)
}

// lockManifests makes images that share a manifest take turns in a repository, for the reason that Put gives.
func (r *Remote) lockManifests(place Place, graph oci.Graph) (unlock func()) {
	var manifests []digest.Digest
	for _, node := range graph.Nodes() {
		manifests = append(manifests, node.Descriptor.Digest)
	}
	slices.Sort(manifests) // so that no two wait for each other
	var releases []func()
	for _, id := range slices.Compact(manifests) {
		releases = append(releases, r.linking.Take(link{place, id}))
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}
