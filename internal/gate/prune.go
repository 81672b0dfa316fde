package gate

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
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

// Prune removes what was planned. It then checks that the mirror still has all of the
// locked images that it had, and promotes again what is missing.
func (g *Gate) Prune(ctx context.Context, p *Pruning) error {
	errs := parallel.Map(p.Images, parallelBlobs, func(u *Unwanted) error {
		graph, err := g.storedGraph(ctx, u.store, u.entry)
		if err == nil || errors.Is(err, oci.ErrNotFound) {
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
	ofImages, imagesErr := g.sweep(p.wanted)
	ofModules, modulesErr := g.project.PruneModules()
	p.Freed = ofImages + ofModules
	return errors.Join(append(errs, imagesErr, modulesErr, project.SweepCache(g.project.Cache))...)
}

func (g *Gate) restore(ctx context.Context, p *Pruning) error {
	return errors.Join(parallel.Map(p.mirrored, parallelImages, func(i project.Image) error {
		j := g.declared(ctx, p.pins, i).then(ctx, g.plan).then(ctx, g.verify)
		if j.err == nil && j.whole && j.entry.Area == store.Mirror {
			return nil
		}
		return Refusal([]Result{g.admit(ctx, j.then(ctx, g.copyToCandidates).then(ctx, g.takeStock))})
	})...)
}
