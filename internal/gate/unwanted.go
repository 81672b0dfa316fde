package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// PlanPruning finds the images that neither the lock nor any of the held ones reaches.
func (g *Gate) PlanPruning(ctx context.Context, held []resource.Image) (*Pruning, error) {
	p := &Pruning{Images: []*Unwanted{}, wanted: map[digest.Digest]bool{}, spared: map[string]map[digest.Digest]bool{}}
	locked, err := g.lockedImages(ctx, p)
	if err != nil {
		return nil, err
	}
	held = slices.Clone(held)
	for n := range held {
		held[n].Name = oci.RepositoryOf(held[n].Name)
	}
	needed := map[string][]digest.Digest{}
	for _, i := range slices.Concat(held, slices.Collect(maps.Keys(locked))) {
		p.wanted[i.Digest], needed[i.Name] = true, append(needed[i.Name], i.Digest)
	}
	// The embedded store may still hold what it did before the project had a registry.
	for _, s := range slices.Compact([]store.Store{g.Embedded, g.store}) {
		entries, err := s.Entries(ctx, slices.Collect(maps.Keys(needed)))
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if i := locked[resource.Image{Name: e.Name, Digest: e.Digest}]; i != nil && s == g.store && e.Area == store.Mirror {
				p.mirrored = append(p.mirrored, *i)
			}
		}
		if err := g.findUnwanted(ctx, p, s, entries, needed, underAnyName(entries, held, locked)); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(p.Images, func(a, b *Unwanted) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest), cmp.Compare(b.Repository, a.Repository))
	})
	return p, nil
}

// underAnyName returns the digests that stay wherever they are: those that nodes hold, since a
// node knows only one name for each, and locked ones that haven't reached their own name yet.
func underAnyName(entries []store.Entry, held []resource.Image, locked map[resource.Image]*project.Image) map[digest.Digest]bool {
	stored, stays := map[resource.Image]bool{}, map[digest.Digest]bool{}
	for _, e := range entries {
		stored[resource.Image{Name: e.Name, Digest: e.Digest}] = true
	}
	for _, i := range held {
		stays[i.Digest] = true
	}
	for i := range locked {
		stays[i.Digest] = stays[i.Digest] || !stored[i]
	}
	return stays
}

// lockedImages returns what the lock reaches, as it is and as it would be once brought up to
// date, by repository. Those that the project still declares come with their definition.
func (g *Gate) lockedImages(ctx context.Context, p *Pruning) (map[resource.Image]*project.Image, error) {
	before, err := g.project.ReadLock()
	if err != nil {
		return nil, err
	}
	if p.pins, err = g.Pin(ctx, lockfile.Update{}); err != nil {
		return nil, err
	}
	locked := map[resource.Image]*project.Image{}
	for name, pin := range before.Images {
		if pin.Digest != "" {
			locked[resource.Image{Name: name, Digest: pin.Digest}] = nil
		}
	}
	for _, pin := range slices.AppendSeq(slices.Collect(maps.Values(before.Images)), maps.Values(p.pins.Lock.Images)) {
		for _, input := range pin.Inputs {
			p.wanted[input] = true
		}
	}
	for _, i := range g.project.Images() {
		j := g.declared(ctx, p.pins, i)
		if j.err != nil {
			return nil, fmt.Errorf("image %s has no known digest, so there is no telling what to keep: %w", i.Name, j.err)
		}
		if served, err := g.lastComposed(ctx, j); err != nil {
			return nil, fmt.Errorf("image %s: %w", i.Name, err)
		} else if key := (resource.Image{Name: j.entry.Name, Digest: served}); served != "" && locked[key] == nil {
			locked[key] = nil
		}
		locked[resource.Image{Name: j.entry.Name, Digest: j.entry.Digest}] = &i
	}
	return locked, nil
}

// lastComposed returns what a composed image's tag names in the mirror. Its local files may have changed since, and
// then it couldn't be made again.
func (g *Gate) lastComposed(ctx context.Context, j *job) (id digest.Digest, _ error) {
	if j.from != nil {
		return "", nil
	}
	repository, err := g.store.Open(ctx, j.entry.In(store.Mirror).Place)
	if err == nil {
		id, err = repository.Resolve(ctx, j.entry.Tag)
	}
	if isMissing(err) {
		return "", nil
	}
	return id, err
}

func (g *Gate) findUnwanted(ctx context.Context, p *Pruning, s store.Store, entries []store.Entry, needed map[string][]digest.Digest, anywhere map[digest.Digest]bool) error {
	staying, unwanted := map[store.Place][]digest.Digest{}, map[store.Place][]store.Entry{}
	for _, e := range entries {
		if anywhere[e.Digest] || slices.Contains(needed[e.Name], e.Digest) {
			staying[e.Place] = append(staying[e.Place], e.Digest)
		} else {
			unwanted[e.Place] = append(unwanted[e.Place], e)
		}
	}
	for place, entries := range unwanted {
		repository := place.String()
		if s != g.Embedded {
			repository = string(g.project.Spec.Gate.Registry) + "/" + repository
		}
		spared, err := g.reachedFrom(ctx, s, place, staying[place], needed[place.Name])
		if err != nil {
			return fmt.Errorf("an image in %s must stay but can't be read, so there is no telling what it shares; run `outfit mirror --recheck`: %w", repository, err)
		}
		for _, e := range entries {
			if p.spared[repository] = spared; !spared[e.Digest] {
				p.Images = append(p.Images, &Unwanted{Name: e.Name, Digest: e.Digest, Repository: repository, store: s, entry: e})
			}
		}
	}
	return nil
}

// reachedFrom returns the manifests of the images that a place lists, and of needed ones,
// which it may hold without listing them.
func (g *Gate) reachedFrom(ctx context.Context, s store.Store, place store.Place, listed, needed []digest.Digest) (map[digest.Digest]bool, error) {
	reached := map[digest.Digest]bool{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(listed, needed)))) {
		graph, err := g.storedGraph(ctx, s, store.Entry{Place: place, Digest: id})
		if err != nil && (slices.Contains(listed, id) || !errors.Is(err, oci.ErrNotFound)) {
			return nil, err
		}
		for _, node := range graph.Nodes() {
			reached[node.Descriptor.Digest] = true
		}
	}
	return reached, nil
}

// storedGraph returns an image with whatever its repository has attached to it.
func (g *Gate) storedGraph(ctx context.Context, s store.Store, e store.Entry) (oci.Graph, error) {
	j := newJob(e.Name, e.Digest)
	j.entry = e
	repository, err := s.Open(ctx, e.Place)
	if err == nil {
		j.graph.Image, err = g.nodes(ctx, j, e.Digest)
	}
	if err == nil {
		err = g.gather(ctx, j, func(subject digest.Digest) ([]oci.Attachment, error) { return repository.Attachments(ctx, subject) })
	}
	return j.graph, err
}

// Within returns an error if p removes more than an earlier plan that the user agreed to.
func (p *Pruning) Within(agreed *Pruning) error {
	for _, u := range p.Images {
		if !slices.ContainsFunc(agreed.Images, func(a *Unwanted) bool { return a.Repository == u.Repository && a.Digest == u.Digest }) {
			return errors.New("the nodes or the store changed meanwhile, so nothing was removed; run the command again")
		}
	}
	return nil
}
