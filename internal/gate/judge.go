package gate

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/policy"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/store"
)

// Result is the verdict on one image.
type Result struct {
	Name string `json:"name"`
	// Digest is empty if the image could not be resolved or composed.
	Digest digest.Digest `json:"digest"`
	policy.Judgement

	// origin is the name by which waivers know an image that is project:NAME.
	origin    string
	entry     store.Entry
	platforms []inventoried
	// err is why the image never got as far as the advisories.
	err error
}

type inventoried struct {
	image.Platform
	scan.Inventory
}

// Accepted reports whether the image may be promoted and reach new nodes.
func (r Result) Accepted() bool { return r.Verdict == policy.Accepted }

// Judge copies or composes images into candidates and gives each a verdict. It promotes
// nothing.
func (g *Gate) Judge(ctx context.Context, pins Pins, images []project.Image) ([]Result, error) {
	results := parallel.Map(images, parallelImages, func(i project.Image) Result { return g.prepare(ctx, pins, i) })
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	g.evaluate(results)
	return results, g.list(store.Candidates, results, func(r Result) bool { return r.entry.Name != "" })
}

// Promote evaluates each image again, against the advisories and waivers as they stand
// now, and lists the accepted ones in the mirror. It updates results.
func (g *Gate) Promote(results []Result) error {
	g.evaluate(results)
	return g.list(store.Mirror, results, Result.Accepted)
}

// Review gives a verdict on images that nodes hold, from the store. Only one that the
// lock still pins is fetched again if the store has lost it.
func (g *Gate) Review(ctx context.Context, held []decl.Image) ([]Result, error) {
	current, err := g.project.ReadLock()
	if err != nil {
		return nil, err
	}
	declared := map[string]project.Image{}
	for _, i := range g.project.Images() {
		declared[i.Name] = i
	}
	results := parallel.Map(held, parallelImages, func(h decl.Image) Result {
		i, isDeclared := declared[h.Name]
		r := Result{Name: h.Name, Digest: h.Digest, origin: i.Origin}
		if r.platforms, r.err = g.inventory(ctx, h.Digest); r.err == nil {
			return r
		}
		if isDeclared && (i.From == nil || current.Images[i.Origin].Digest == h.Digest) {
			if again := g.prepare(ctx, Pins{Lock: current}, i); again.Digest == h.Digest {
				return again
			}
		}
		r.err = fmt.Errorf("the store no longer holds it, so it can't be judged: %w", r.err)
		return r
	})
	g.evaluate(results)
	return results, ctx.Err()
}

func (g *Gate) prepare(ctx context.Context, pins Pins, i project.Image) Result {
	r := Result{Name: i.Name, origin: i.Origin}
	var manifest v1.Descriptor
	switch r.err = g.makeCache(); {
	case r.err != nil:
	case i.From == nil:
		manifest, r.err = g.composeImage(i)
		r.Digest = manifest.Digest
	case pins.Unresolved[i.Origin] != nil:
		r.err = pins.Unresolved[i.Origin]
	default:
		r.Digest = pins.Lock.Images[i.Origin].Digest
		if manifest, r.err = g.copyImage(ctx, i.Name, sourceOf(i), r.Digest); r.err != nil {
			r.err = fmt.Errorf("copying %s: %w", i.From, r.err)
		}
	}
	if r.err != nil {
		return r
	}
	r.entry = store.Entry{Name: i.Name, Manifest: manifest}
	if image.ValidTag(i.Label()) {
		r.entry.Tag = i.Label()
	}
	r.platforms, r.err = g.inventory(ctx, r.Digest)
	return r
}

func (g *Gate) inventory(ctx context.Context, root digest.Digest) ([]inventoried, error) {
	runnables, err := image.Runnables(g.store.Read, root)
	if err != nil {
		return nil, err
	}
	var platforms []inventoried
	for _, runnable := range runnables {
		layers := make([]*scan.Index, len(runnable.Manifest.Layers))
		for i, layer := range runnable.Manifest.Layers {
			if layers[i], err = g.index(ctx, layer.Digest); err != nil {
				return nil, err
			}
		}
		inventory, err := scan.TakeInventory(layers)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, inventoried{runnable.Platform, inventory})
	}
	return platforms, nil
}

func (g *Gate) evaluate(results []Result) {
	if len(results) == 0 {
		return
	}
	now := g.Now()
	db, loadErr := g.advisories.Load(now)
	for i, r := range results {
		var assessments []policy.Assessment
		err := r.err
		for _, platform := range r.platforms {
			// An image with no packages needs no advisories to be found unassessed.
			if loadErr != nil && len(platform.Installed) > 0 {
				err = loadErr
				break
			}
			assessments = append(assessments, platform.Assess(platform.String(), db))
		}
		if err != nil {
			results[i].Judgement = policy.Failure(err)
			continue
		}
		results[i].Judgement = g.policy.Judge([]string{r.Name, r.origin}, assessments, now)
	}
}

func (g *Gate) list(area store.Area, results []Result, wanted func(Result) bool) error {
	var entries []store.Entry
	for _, r := range results {
		if wanted(r) {
			entries = append(entries, r.entry)
		}
	}
	return g.store.Add(area, entries)
}

// UnusedWaivers returns the waivers that matched nothing in results, which must cover
// all of the project's images.
func (g *Gate) UnusedWaivers(results []Result) []policy.Waiver {
	return slices.DeleteFunc(slices.Clone(g.policy.Waivers), func(w policy.Waiver) bool {
		return slices.ContainsFunc(results, func(r Result) bool {
			return slices.Contains(r.UsedWaivers, w) || r.Verdict == policy.Failed && (w.Names(r.Name) || w.Names(r.origin))
		})
	})
}
