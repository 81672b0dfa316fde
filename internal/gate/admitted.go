package gate

import (
	"context"
	"fmt"
	"io"
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
)

// Supports returns an error if a judged image can't run on a platform.
func (g *Gate) Supports(i resource.Image, wanted oci.Platform) error {
	_, err := g.runnable(i, wanted)
	return err
}

func (g *Gate) runnable(i resource.Image, wanted oci.Platform) (oci.Runnable, error) {
	runnables, err := oci.Runnables(g.Embedded.Blobs.Read, i.Digest)
	var chosen oci.Runnable
	if err == nil {
		chosen, err = oci.Choose(runnables, wanted)
	}
	if err != nil {
		return chosen, fmt.Errorf("image %s: %w", i.Name, err)
	}
	if slices.ContainsFunc(chosen.Manifest.Layers, oci.IsForeign) {
		return chosen, fmt.Errorf("image %s is incomplete offline: its %s platform has foreign layers", i.Name, chosen.Platform)
	}
	return chosen, nil
}

// Admitted is one platform of an image in the mirror. It is the only way to get an
// image's blobs out of the gate.
type Admitted struct {
	oci.Runnable
	gate *Gate
	job  *job
}

// Admitted returns an image for a node's platform, if this run has accepted and promoted
// it. A node that already holds the digest may have it again for as long as the mirror does.
func (g *Gate) Admitted(i resource.Image, wanted oci.Platform, held bool) (Admitted, error) {
	g.mu.Lock()
	j := g.judged[i]
	g.mu.Unlock()
	if j == nil || !j.promoted || !j.accepted && !held {
		return Admitted{}, fault.Refused.Errorf("image %s has not been admitted", i)
	}
	runnable, err := g.runnable(i, wanted)
	return Admitted{runnable, g, j}, err
}

// Open returns one of the image's blobs. One from a registry is downloaded and verified
// once, however many nodes want it.
func (a Admitted) Open(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	g, j := a.gate, a.job
	if !g.Embedded.Blobs.Has(b) {
		j.repair.Do(func() { j.err = g.repair(ctx, j) })
		if j.err != nil {
			return nil, fmt.Errorf("image %s: %w", j.name, j.err)
		}
		if err := g.put(ctx, j, g.Embedded, j.entry.Place, b); err != nil {
			return nil, fmt.Errorf("image %s: %w", j.name, err)
		}
	}
	return g.Embedded.Blobs.Open(b.Digest)
}

// repair promotes an accepted image again if the mirror has lost any of it.
func (g *Gate) repair(ctx context.Context, j *job) error {
	if err := g.verify(ctx, j); err != nil || j.whole || !j.accepted {
		return err
	}
	if err := g.copyToCandidates(ctx, j); err != nil {
		return err
	}
	return g.deliver(ctx, j, store.Mirror, j.graph.Blobs())
}
