package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// needs are the images that must stay, each under its repository's name.
type needs struct {
	held []resource.Image
	// locked has a definition for each that the project still declares, and otherwise nil.
	locked map[resource.Image]*project.Image
}

// NewPlan finds the images that neither the lock nor any of the held ones reaches.
func NewPlan(ctx context.Context, g *gate.Gate, own *project.Project, held []resource.Image) (*Plan, error) {
	p := &Plan{
		Images:  []*Candidate{},
		Left:    []Left{},
		gate:    g,
		project: own,
		claims:  map[store.Store]*store.Claims{},
		wanted:  map[digest.Digest]bool{},
	}
	locked, err := p.lockedImages(ctx)
	if err != nil {
		return nil, err
	}
	n := needs{locked: locked}
	for _, i := range held {
		n.held = append(n.held, resource.Image{Name: oci.RepositoryOf(i.Name), Digest: i.Digest})
	}
	for _, i := range n.all() {
		p.wanted[i.Digest] = true
	}
	// The embedded store may still hold what it did before the project had a registry.
	for _, s := range slices.Compact([]store.Store{g.Embedded, g.Session().Copier.Target}) {
		if err := p.planStore(ctx, s, n); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(p.Images, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest), cmp.Compare(b.Repository, a.Repository))
	})
	return p, nil
}

func (n needs) all() []resource.Image {
	return slices.AppendSeq(slices.Clone(n.held), maps.Keys(n.locked))
}

func (n needs) byName() map[string][]digest.Digest {
	needed := map[string][]digest.Digest{}
	for _, i := range n.all() {
		needed[i.Name] = append(needed[i.Name], i.Digest)
	}
	return needed
}

// underAnyName returns the digests that stay wherever they are: those that nodes hold, since a
// node knows only one name for each, and locked ones that haven't reached their own name yet.
func (n needs) underAnyName(entries []store.Entry) map[digest.Digest]bool {
	stored := map[resource.Image]bool{}
	for _, e := range entries {
		stored[resource.Image{Name: e.Name, Digest: e.Digest}] = true
	}
	stays := map[digest.Digest]bool{}
	for _, i := range n.held {
		stays[i.Digest] = true
	}
	for i := range n.locked {
		if !stored[i] {
			stays[i.Digest] = true
		}
	}
	return stays
}

// lockedImages returns what the lock reaches, as it is and as it would be once brought up to date.
func (p *Plan) lockedImages(ctx context.Context) (map[resource.Image]*project.Image, error) {
	written, err := p.project.ReadLock()
	if err != nil {
		return nil, err
	}
	p.pins, err = p.gate.Pinner(p.project).Pin(ctx, lockfile.Update{})
	if err != nil {
		return nil, err
	}
	locked := map[resource.Image]*project.Image{}
	for name, pinned := range written.Images {
		if pinned.Digest != "" {
			locked[resource.Image{Name: name, Digest: pinned.Digest}] = nil
		}
	}
	for _, lock := range []lockfile.Lock{written, p.pins.Lock} {
		for _, pinned := range lock.Images {
			for _, input := range pinned.Inputs {
				p.wanted[input] = true
			}
		}
	}
	return locked, p.addDeclared(ctx, locked)
}

func (p *Plan) addDeclared(ctx context.Context, locked map[resource.Image]*project.Image) error {
	builder := p.gate.Builder(p.pins.Pins)
	defer builder.Close()
	for _, declared := range p.project.Images() {
		image, err := builder.Build(ctx, declared)
		if err != nil {
			return fmt.Errorf("image %s has no known digest, so there is no telling what to keep: %w", declared.Name, err)
		}
		served, err := p.lastComposed(ctx, image)
		if err != nil {
			return fmt.Errorf("image %s: %w", declared.Name, err)
		}
		if key := (resource.Image{Name: image.Repository, Digest: served}); served != "" && locked[key] == nil {
			locked[key] = nil
		}
		locked[resource.Image{Name: image.Repository, Digest: image.Digest}] = &declared
	}
	return nil
}

// lastComposed returns what a composed image's tag names in the mirror. Its local files may have changed since, and
// then it couldn't be made again.
func (p *Plan) lastComposed(ctx context.Context, image build.Image) (id digest.Digest, _ error) {
	if image.Source != nil {
		return "", nil
	}
	repository, err := p.gate.Session().Copier.Target.Open(ctx, image.In(store.Mirror).Place)
	if err == nil {
		id, err = repository.Resolve(ctx, image.Tag)
	}
	if errors.Is(err, oci.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return id, err
}

// readClaims keeps the project's claims on what it needs, whether or not the store has that yet.
func readClaims(ctx context.Context, s store.Store, needed map[string][]digest.Digest) (*store.Claims, error) {
	claims, err := s.Claims(ctx, slices.Collect(maps.Keys(needed)))
	if err != nil {
		return nil, err
	}
	for name, digests := range needed {
		claims.Keep(name, digests...)
	}
	return claims, nil
}

// leave lists an image once, though both areas may have it.
func (p *Plan) leave(e store.Entry, projects []string) {
	if !slices.ContainsFunc(p.Left, func(l Left) bool { return l.Name == e.Name && l.Digest == e.Digest }) {
		p.Left = append(p.Left, Left{Name: e.Name, Digest: e.Digest, Projects: projects})
	}
}

func (p *Plan) planStore(ctx context.Context, s store.Store, n needs) error {
	needed := n.byName()
	entries, err := s.Entries(ctx, slices.Collect(maps.Keys(needed)))
	if err != nil {
		return err
	}
	anywhere := n.underAnyName(entries)
	isTarget := s == p.gate.Session().Copier.Target
	claims, err := readClaims(ctx, s, needed)
	if err != nil {
		return err
	}
	p.claims[s] = claims
	staying := map[store.Place][]digest.Digest{}
	unneeded := map[store.Place][]store.Entry{}
	for _, e := range entries {
		declared := n.locked[resource.Image{Name: e.Name, Digest: e.Digest}]
		if declared != nil && isTarget && e.Area == store.Mirror {
			p.mirrored = append(p.mirrored, *declared)
		}
		switch {
		case anywhere[e.Digest] || slices.Contains(needed[e.Name], e.Digest):
			staying[e.Place] = append(staying[e.Place], e.Digest)
			claims.Keep(e.Name, e.Digest)
		case !claims.IsOnlyOurs(e):
			staying[e.Place] = append(staying[e.Place], e.Digest)
			p.leave(e, claims.Others(e))
		default:
			unneeded[e.Place] = append(unneeded[e.Place], e)
		}
	}
	for place, entries := range unneeded {
		repository := s.NameOf(place)
		spared, err := p.gate.Session().Copier.Reachable(ctx, s, place, staying[place], needed[place.Name])
		if err != nil {
			return fmt.Errorf("an image in %s must stay but can't be read, so there is no telling what it shares; "+
				"run `outfit mirror --recheck`: %w", repository, err)
		}
		for _, e := range entries {
			if !spared[e.Digest] {
				p.Images = append(p.Images, &Candidate{Name: e.Name, Digest: e.Digest, Repository: repository, store: s, entry: e, spared: spared})
			}
		}
	}
	return nil
}
