package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/registry"
	"github.com/outfit/outfit/internal/store"
)

// Fate is what pruning did with an image.
type Fate string

// The fates. An image that pruning hasn't reached has none.
const (
	Removed Fate = "removed"
	// Retained is in a registry that refuses deletion.
	Retained   Fate = "retained"
	NotRemoved Fate = "failed"
)

// Unwanted is an image in one repository that nothing needs.
type Unwanted struct {
	Name       string        `json:"name"`
	Digest     digest.Digest `json:"digest"`
	Repository string        `json:"repository"`
	Outcome    Fate          `json:"outcome,omitempty"`
	Reason     string        `json:"reason,omitempty"`

	store store.Store
	entry store.Entry
}

// Pruning is what a prune would remove, and then what it did.
type Pruning struct {
	Images []*Unwanted `json:"images"`
	// Freed counts the bytes that went from the project's own folder.
	Freed int64 `json:"freed"`

	pins Pins
	// wanted is every digest that stays, and mirrored the project's images that are in the mirror.
	wanted   map[digest.Digest]bool
	mirrored []project.Image
	// spared are the manifests that stay in each repository that loses an image.
	spared map[string]map[digest.Digest]bool
}

// PlanPruning finds the images that neither the lock nor any of the held ones reaches.
func (g *Gate) PlanPruning(ctx context.Context, held []decl.Image) (*Pruning, error) {
	p := &Pruning{Images: []*Unwanted{}, wanted: map[digest.Digest]bool{}, spared: map[string]map[digest.Digest]bool{}}
	locked, err := g.lockedImages(ctx, p)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, i := range slices.Concat(held, slices.Collect(maps.Keys(locked))) {
		p.wanted[i.Digest], names = true, append(names, i.Name)
	}
	// A node knows a digest by only one of its names.
	stays := func(e store.Entry) bool {
		_, isLocked := locked[decl.Image{Name: e.Name, Digest: e.Digest}]
		return isLocked || slices.ContainsFunc(held, func(h decl.Image) bool { return h.Digest == e.Digest })
	}
	// The embedded store may still hold what it did before the project had a registry.
	for _, s := range slices.Compact([]store.Store{g.Embedded, g.store}) {
		entries, err := s.Entries(ctx, names)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if i := locked[decl.Image{Name: e.Name, Digest: e.Digest}]; i != nil && s == g.store && e.Area == store.Mirror {
				p.mirrored = append(p.mirrored, *i)
			}
		}
		if err := g.findUnwanted(ctx, p, s, entries, stays); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(p.Images, func(a, b *Unwanted) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest), cmp.Compare(b.Repository, a.Repository))
	})
	return p, nil
}

// lockedImages returns what the lock reaches, as it was and as it is once brought up to
// date. Those that the project still declares come with their definition.
func (g *Gate) lockedImages(ctx context.Context, p *Pruning) (map[decl.Image]*project.Image, error) {
	before, err := g.project.ReadLock()
	if err = cmp.Or(err, g.enter()); err != nil {
		return nil, err
	}
	images := g.project.Images()
	if p.pins, err = g.Lock(ctx, images); err != nil {
		return nil, err
	}
	locked := map[decl.Image]*project.Image{}
	for name, pin := range before.Images {
		locked[decl.Image{Name: name, Digest: pin.Digest}] = nil
	}
	for _, i := range images {
		j := g.declared(p.pins, i)
		if j.err != nil {
			return nil, fmt.Errorf("image %s has no known digest, so there is no telling what to keep: %w", i.Name, j.err)
		}
		locked[decl.Image{Name: i.Name, Digest: j.entry.Digest}] = &i
	}
	return locked, nil
}

func (g *Gate) findUnwanted(ctx context.Context, p *Pruning, s store.Store, entries []store.Entry, stays func(store.Entry) bool) error {
	places := map[store.Place][]store.Entry{}
	for _, e := range entries {
		places[e.Place] = append(places[e.Place], e)
	}
	for place, listed := range places {
		unwanted := slices.DeleteFunc(slices.Clone(listed), stays)
		if len(unwanted) == 0 {
			continue
		}
		repository := place.String()
		if s != g.Embedded {
			repository = string(g.project.Spec.Gate.Registry) + "/" + repository
		}
		spared := map[digest.Digest]bool{}
		for _, e := range slices.DeleteFunc(listed, func(e store.Entry) bool { return !stays(e) }) {
			graph, err := g.storedGraph(ctx, s, e)
			if err != nil {
				return fmt.Errorf("%s@%s must stay but can't be read, so there is no telling what it shares; run `outfit mirror --recheck`: %w",
					repository, e.Digest, err)
			}
			for _, node := range graph.Nodes() {
				spared[node.Descriptor.Digest] = true
			}
		}
		for _, e := range unwanted {
			if p.spared[repository] = spared; !spared[e.Digest] {
				p.Images = append(p.Images, &Unwanted{Name: e.Name, Digest: e.Digest, Repository: repository, store: s, entry: e})
			}
		}
	}
	return nil
}

// storedGraph returns an image with whatever its repository has attached to it.
func (g *Gate) storedGraph(ctx context.Context, s store.Store, e store.Entry) (image.Graph, error) {
	j := newJob(e.Name, e.Digest)
	j.entry = e
	repository, err := s.Open(ctx, e.Place)
	if err == nil {
		j.graph.Image, err = g.nodes(ctx, j, e.Digest)
	}
	if err == nil {
		err = g.gather(ctx, j, func(subject digest.Digest) ([]image.Attachment, error) { return repository.Attachments(ctx, subject) })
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

// Prune removes what was planned. It then checks that the mirror still has all of the
// locked images that it had, and promotes again what is missing.
func (g *Gate) Prune(ctx context.Context, p *Pruning) error {
	errs := parallel.Map(p.Images, parallelBlobs, func(u *Unwanted) error {
		graph, err := g.storedGraph(ctx, u.store, u.entry)
		if err == nil || errors.Is(err, image.ErrNotFound) {
			err = u.store.Remove(ctx, u.entry, graph, p.spared[u.Repository])
		}
		switch u.Outcome = Removed; {
		case errors.Is(err, registry.ErrRetained):
			u.Outcome, u.Reason = Retained, err.Error()
		case err != nil:
			u.Outcome, u.Reason = NotRemoved, err.Error()
			return fmt.Errorf("removing %s@%s: %w", u.Repository, u.Digest, err)
		}
		return nil
	})
	errs = append(errs, g.restore(ctx, p))
	var err error
	p.Freed, err = g.sweep(p.wanted)
	return errors.Join(append(errs, err)...)
}

func (g *Gate) restore(ctx context.Context, p *Pruning) error {
	damaged := slices.Concat(parallel.Map(p.mirrored, parallelImages, func(i project.Image) []project.Image {
		j := g.declared(p.pins, i).then(ctx, g.plan)
		if j.err == nil && j.entry.Area == store.Mirror {
			if whole, err := g.store.Whole(ctx, j.entry, j.graph, true); whole && err == nil {
				return nil
			}
		}
		g.Progress.Note(fmt.Sprintf("image %s: the mirror has lost some of it, so it is promoted again", i.Name))
		return []project.Image{i}
	})...)
	g.Recheck = true
	results, err := g.Mirror(ctx, p.pins, damaged)
	return cmp.Or(err, Refusal(results))
}
