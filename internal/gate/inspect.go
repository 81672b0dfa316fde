package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/scan/advisory"
)

// Review gives a verdict on images that nodes hold. It lists nothing in the store, and
// asks upstream only for what the store has lost.
func (g *Gate) Review(ctx context.Context, held []resource.Image) ([]Result, error) {
	declared := map[string]project.Image{}
	for _, i := range g.project.Images() {
		declared[i.Name] = i
	}
	jobs := parallel.Map(held, parallelImages, func(h resource.Image) *job {
		i, isDeclared := declared[h.Name]
		find := func() *job {
			j := newJob(h.Name, h.Digest)
			if j.origin, j.err = cmp.Or(i.Origin, h.Name), g.enter(); i.From != nil {
				j.from = new(sourceOf(i))
			}
			return j.then(ctx, g.plan)
		}
		j := find()
		if !errors.Is(j.err, oci.ErrNotFound) || !isDeclared || i.From != nil {
			return j
		}
		if current, err := g.project.ReadLock(); err == nil {
			_, _ = g.composed(ctx, Pins{Lock: current}, i) // if that doesn't bring it back, planning says that it is lost
		}
		return find()
	})
	defer g.announce("reading", jobs, g.awaitsIndex)()
	return parallel.Map(jobs, parallelImages, func(j *job) Result { return g.evaluate(ctx, j.then(ctx, g.takeStock)) }), ctx.Err()
}

// Scan gives a verdict on one of the project's images, or on any reference. It promotes
// nothing, and copies nothing unless the scanner is the registry itself.
func (g *Gate) Scan(ctx context.Context, subject string) (Result, error) {
	j, err := g.inspect(ctx, subject, g.project.Spec.Gate.Scanner == spec.Zot)
	if err != nil {
		return Result{}, err
	}
	return g.evaluate(ctx, j), ctx.Err()
}

// UpdateAdvisories refreshes the named ecosystems, those that were fetched before, and
// those of the project's images whose packages are already known.
func (g *Gate) UpdateAdvisories(ctx context.Context, ecosystems []string) ([]advisory.Status, error) {
	current, err := g.project.ReadLock()
	if err != nil {
		return nil, err
	}
	for _, pin := range current.Images {
		nodes, _ := oci.Nodes(g.Embedded.Blobs.Read, pin.Digest) // an image that isn't here gets its feeds when it comes
		for _, node := range nodes {
			if inventory, known := g.indexes.Inventory(digestsOf(readable(node.Manifest))); known {
				ecosystems = append(ecosystems, inventory.Ecosystems()...)
			}
		}
	}
	return g.Advisories.Update(ctx, slices.Compact(slices.Sorted(slices.Values(ecosystems))))
}

// Contents are the packages of one platform of an image.
type Contents struct {
	// Digest is that of the platform's own manifest.
	Digest    digest.Digest
	Platform  oci.Platform
	Inventory scan.Inventory
}

// Contents lists the packages in one of the project's images, or in any reference. With no
// platform wanted, it takes the only one, or else this machine's architecture.
func (g *Gate) Contents(ctx context.Context, subject string, wanted *oci.Platform) (Contents, error) {
	j, err := g.inspect(ctx, subject, false)
	if err != nil {
		return Contents{}, err
	} else if j.err != nil {
		return Contents{}, fmt.Errorf("image %s: %w", subject, j.err)
	}
	if wanted == nil && len(j.platforms) != 1 {
		wanted = new(oci.Linux(runtime.GOARCH))
	}
	chosen := 0
	if wanted != nil {
		if chosen, err = j.choose(*wanted); err != nil {
			return Contents{}, fault.WithHint(fault.Invalid.Errorf("image %s: %w", subject, err), "name one with --platform")
		}
	}
	p := j.platforms[chosen]
	return Contents{p.Descriptor.Digest, p.Platform, p.inventory}, nil
}

func (j *job) choose(wanted oci.Platform) (int, error) {
	chosen, err := oci.Choose(j.runnables(), wanted)
	return slices.IndexFunc(j.platforms, func(p platform) bool { return p.Descriptor.Digest == chosen.Descriptor.Digest }), err
}

func (g *Gate) inspect(ctx context.Context, subject string, inStore bool) (*job, error) {
	j, err := g.named(ctx, subject)
	if err != nil {
		return nil, err
	}
	defer g.announce("reading", []*job{j.then(ctx, g.plan)}, g.awaitsIndex)()
	if inStore && !j.loose {
		j.then(ctx, g.copyToCandidates)
	}
	return j.then(ctx, g.takeStock), nil
}

// named prefers the project's image of that name to a reference that is spelled the same.
func (g *Gate) named(ctx context.Context, subject string) (*job, error) {
	source, err := oci.ParseSource(subject)
	name, stated := strings.CutPrefix(subject, string(oci.Project)+":")
	switch {
	case stated || slices.ContainsFunc(g.project.Images(), func(i project.Image) bool { return i.Name == name || oci.RepositoryOf(i.Name) == name }):
		i, err := g.project.ImageNamed(name)
		if err != nil {
			return nil, err
		}
		pins, err := g.Lock(ctx, []project.Image{i})
		if err != nil {
			return nil, err
		}
		return g.declared(ctx, pins, i), nil
	case err != nil:
		return nil, fault.Invalid.Errorf("%w", err)
	}
	if source.Transport != oci.Registry {
		source.Location = project.FromHere(source.Location)
	}
	j := newJob(subject, source.Digest)
	if j.from, j.loose, j.err = &source, true, g.enter(); j.err == nil && source.Digest == "" {
		j.entry.Digest, j.err = g.resolve(ctx, source)
	}
	return j, nil
}
