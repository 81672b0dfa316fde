package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan/advisory"
)

// Review gives a verdict on images that nodes hold. It lists nothing in the store, and
// asks upstream only for what the store has lost.
func (g *Gate) Review(ctx context.Context, held []resource.Image, nodes NodePlatforms) ([]Result, error) {
	candidates := g.planHeld(ctx, held, nodes)
	copier := g.Session().Copier
	counted, done := copier.Announce(ctx, "reading", imagesOf(candidates...), copier.NeedsIndex)
	defer done()
	lock, _ := g.config.Images.ReadLock() // without it, no digest counts as pinned
	results := parallel.Map(candidates, parallelImages, func(c candidate) Result {
		r := g.judge(ctx, c.listPackages(counted), g.policy)
		r.OnlyHeld = lock.Images[c.image.Origin].Digest != r.Digest
		return r
	})
	g.forgetFailures(results...)
	return results, ctx.Err()
}

// ReviewMirror gives a verdict on each image in the embedded mirror, for the platforms that it has there.
func (g *Gate) ReviewMirror(ctx context.Context) (map[store.Entry]Result, error) {
	entries, err := g.Embedded.Entries(ctx, nil)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry store.Entry) bool { return entry.Area != store.Mirror })
	images := make([]resource.Image, len(entries))
	platforms := NodePlatforms{}
	for i, entry := range entries {
		images[i] = resource.Image{Name: entry.Name, Digest: entry.Digest}
		listed, _, _ := g.Embedded.Platforms(entry) // an index that is lost is fetched again
		platforms[images[i]] = onlyLinux(listed)
	}
	results, err := g.Review(ctx, images, platforms)
	verdicts := map[store.Entry]Result{}
	for i, result := range results {
		verdicts[entries[i]] = result
	}
	return verdicts, err
}

// LacksAdvisory reports whether an id is in none of the advisories that some images were judged by.
// It is false for another scanner, whose database Outfit can't search.
func (g *Gate) LacksAdvisory(ctx context.Context, id string, judged []Result) (bool, error) {
	var ecosystems []string
	for _, result := range judged {
		ecosystems = append(ecosystems, result.ecosystems...)
	}
	if g.config.Settings.Scanner != spec.Builtin || len(ecosystems) == 0 {
		return false, nil
	}
	db, err := g.Advisories.For(ctx, slices.Compact(slices.Sorted(slices.Values(ecosystems))))
	if err != nil {
		return false, err
	}
	named, err := db.Names(id)
	return !named, err
}

func (g *Gate) planHeld(ctx context.Context, held []resource.Image, nodes NodePlatforms) []candidate {
	if len(held) == 0 {
		return nil
	}
	session := g.Session()
	declared := map[string]project.Image{}
	for _, i := range g.config.Images.Images() {
		declared[i.Name] = i
	}
	lock, _ := g.config.Images.ReadLock() // without it, nothing can be composed again
	builder := g.Builder(build.Pins{Lock: lock})
	defer builder.Close()
	return parallel.Map(held, parallelImages, func(image resource.Image) candidate {
		definition, isDeclared := declared[image.Name]
		pinned := build.Image{Pinned: g.withPlatforms(session, mirror.NewPinned(image.Name, image.Digest), nodes[image])}
		pinned.Origin = cmp.Or(definition.Origin, image.Name)
		if definition.From != nil {
			pinned.Source = new(build.SourceOf(definition))
		}
		c := session.plan(ctx, pinned, g.Prepare())
		if isDeclared && definition.IsComposed() && errors.Is(c.err, oci.ErrNotFound) {
			_, _ = builder.Build(ctx, definition) // if that doesn't bring it back, planning says that it is lost
			c = session.plan(ctx, pinned, nil)
		}
		return c
	})
}

// UpdateAdvisories refreshes the named ecosystems, those that were fetched before, and
// those of the project's images whose packages are already known.
func (g *Gate) UpdateAdvisories(ctx context.Context, ecosystems []string) ([]advisory.Status, error) {
	lock, err := g.config.Images.ReadLock()
	if err != nil {
		return nil, err
	}
	for _, pinned := range lock.Images {
		nodes, _ := g.Embedded.FetchedNodes(pinned.Digest) // an image that isn't here gets its feeds when it comes
		for _, node := range nodes {
			if inventory, known := g.Indexes.Inventory(oci.Digests(node.Manifest.ReadableLayers())); known {
				ecosystems = append(ecosystems, inventory.Ecosystems()...)
			}
		}
	}
	return g.Advisories.Update(ctx, slices.Compact(slices.Sorted(slices.Values(ecosystems))))
}
