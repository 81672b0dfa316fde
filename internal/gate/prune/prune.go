// Package prune removes the images that nothing needs from a gate's store, and then what only they needed from its cache.
package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
)

const parallelRemovals = 16

// Outcome is what pruning did with an image.
type Outcome string

// The outcomes. An image that pruning hasn't reached has none.
const (
	Removed Outcome = "removed"
	// Retained is in a registry that refuses deletion.
	Retained   Outcome = "retained"
	NotRemoved Outcome = "failed"
)

// Candidate is an image in one repository that nothing needs.
type Candidate struct {
	Name       string        `json:"name"`
	Digest     digest.Digest `json:"digest"`
	Repository string        `json:"repository"`
	Outcome    Outcome       `json:"outcome,omitempty"`
	Reason     string        `json:"reason,omitempty"`

	store store.Store
	entry store.Entry
	// spared are the manifests that stay in its repository.
	spared map[digest.Digest]bool
}

// Left is an image in the gate's registry that this project doesn't need, but may not remove.
type Left struct {
	Name   string        `json:"name"`
	Digest digest.Digest `json:"digest"`
	// Projects are the others that claim it. If there are none, nothing shows who put it there.
	Projects []string `json:"projects"`
}

// Plan is what a prune would remove, and then what it did.
type Plan struct {
	Images []*Candidate `json:"images"`
	Left   []Left       `json:"left"`
	// Freed counts the bytes that went from the project's own folder.
	Freed int64 `json:"freed"`

	gate    *gate.Gate
	project *project.Project
	pins    pin.Pins
	claims  map[store.Store]*store.Claims
	// wanted is every digest that stays, and mirrored the project's images that are in the mirror.
	wanted   map[digest.Digest]bool
	mirrored []project.Image
}

// Within returns an error if p removes more than an earlier plan that the user agreed to.
func (p *Plan) Within(agreed *Plan) error {
	for _, c := range p.Images {
		if !slices.ContainsFunc(agreed.Images, func(a *Candidate) bool { return a.Repository == c.Repository && a.Digest == c.Digest }) {
			return errors.New("the nodes or the store changed meanwhile, so nothing was removed; run the command again")
		}
	}
	return nil
}

// Run removes what was planned. A registry may take more than it was asked to, so Run then checks
// that the mirror still has all of the locked images that it had, and admits again what is missing.
func (p *Plan) Run(ctx context.Context) error {
	errs := parallel.Map(p.Images, parallelRemovals, func(c *Candidate) error { return p.remove(ctx, c) })
	errs = append(errs, p.withdrawClaims(ctx), p.gate.Restore(ctx, p.pins, p.mirrored))
	ofImages, imagesErr := Sweep(p.gate.Cache, p.wanted)
	ofModules, modulesErr := p.project.PruneModules()
	p.Freed = ofImages + ofModules
	return errors.Join(append(errs, imagesErr, modulesErr, project.SweepCache(p.project.Cache))...)
}

// withdrawClaims comes after the removals, so that an image that is still there remains the project's to remove.
func (p *Plan) withdrawClaims(ctx context.Context) error {
	for _, c := range p.Images {
		if c.Outcome != Removed {
			p.claims[c.store].Keep(c.Name, c.Digest)
		}
	}
	var errs []error
	for _, claims := range p.claims {
		errs = append(errs, claims.WithdrawRest(ctx))
	}
	return errors.Join(errs...)
}

func (p *Plan) remove(ctx context.Context, c *Candidate) error {
	graph, err := p.gate.Session().Copier.StoredGraph(ctx, c.store, c.entry)
	if err == nil || errors.Is(err, oci.ErrNotFound) {
		err = c.store.Remove(ctx, c.entry, graph, c.spared)
	}
	if err == nil {
		c.Outcome = Removed
		return nil
	}
	c.Reason = err.Error()
	if errors.Is(err, registry.ErrRetained) {
		c.Outcome = Retained
		return nil
	}
	c.Outcome = NotRemoved
	return fmt.Errorf("removing %s@%s: %w", c.Repository, c.Digest, err)
}
