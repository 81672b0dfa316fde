package gate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
)

// job is one image on its way through the gate.
type job struct {
	// name is the image's at the gate. For a combination of a matrix, entry's lacks the tag.
	name string
	// entry has the area that holds the image, if any does. whole means that nothing is missing there.
	entry store.Entry
	whole bool
	// origin is the name by which waivers know an image that is project:NAME.
	origin string
	// from is nil for a composed image, and for one that the project no longer names.
	from *oci.Source
	// reference is what a composed image records of this one.
	reference string
	made      composition
	// loose is an image outside the project, which no store lists.
	loose bool

	graph     oci.Graph
	described bool
	platforms []platform
	// unsigned says why a required signature isn't met.
	unsigned string
	warnings []string
	counter  io.Writer
	// err is why the image never got as far as a scan, or to the mirror.
	err error

	// accepted and promoted are settled before any node is sent the image.
	accepted, promoted bool
	repair             sync.Once
}

func newJob(name string, id digest.Digest) *job {
	return &job{name: name, entry: store.Entry{Place: store.Place{Name: oci.RepositoryOf(name)}, Digest: id}, origin: name, counter: io.Discard}
}

// names are those that waivers and required signatures go by.
func (j *job) names() []string {
	return []string{j.name, j.origin, oci.RepositoryOf(j.name), oci.RepositoryOf(j.origin)}
}

func (j *job) runnables() (all []oci.Runnable) {
	for _, p := range j.platforms {
		all = append(all, p.Runnable)
	}
	return all
}

// then runs the next step, unless an earlier one failed.
func (j *job) then(ctx context.Context, step func(context.Context, *job) error) *job {
	if j.err == nil {
		j.err = step(ctx, j)
	}
	return j
}

// declared returns the job for one of the project's images, which it composes if need be.
func (g *Gate) declared(ctx context.Context, pins Pins, i project.Image) *job {
	j := newJob(i.Name, "")
	if j.origin = i.Origin; oci.ValidTag(i.Label()) {
		j.entry.Tag = i.Label()
	}
	j.reference = referenceOf(i)
	switch j.err = g.enter(); {
	case j.err != nil:
	case i.From == nil:
		j.made, j.err = g.composed(ctx, pins, i)
		j.entry.Digest, j.warnings = j.made.digest, slices.Clone(j.made.warnings)
	case pins.Unresolved[i.Origin] != nil:
		j.err = pins.Unresolved[i.Origin]
	default:
		j.entry.Digest, j.from = pins.Lock.Images[i.Origin].Digest, new(sourceOf(i))
	}
	return j
}

func referenceOf(i project.Image) string {
	if i.From != nil {
		return i.From.String()
	}
	return oci.Source{Transport: oci.Project, Location: oci.RepositoryOf(i.Origin), Tag: string(i.Variant.Tag)}.String()
}

// plan finds an image's manifests, and what the store has of it. It fetches no layer.
func (g *Gate) plan(ctx context.Context, j *job) (err error) {
	if !j.loose {
		if j.entry.Area, err = g.store.Find(ctx, j.entry); err != nil {
			return fmt.Errorf("looking for it in the gate's store: %w", err)
		}
	}
	if err := g.read(ctx, j); err != nil || j.entry.Area == "" {
		return err
	}
	if err := g.describe(ctx, j); err != nil {
		return err
	}
	j.whole, err = g.store.Whole(ctx, j.entry, j.graph, g.Recheck)
	return err
}

// read is findManifests, with an error that names the upstream.
func (g *Gate) read(ctx context.Context, j *job) error { return j.copying(g.findManifests(ctx, j)) }

func (g *Gate) findManifests(ctx context.Context, j *job) (err error) {
	if j.graph.Image, err = g.nodes(ctx, j, j.entry.Digest); err != nil {
		return err
	}
	return checkSizes(j.graph)
}

// verify asks the store for every part of an image that it lists.
func (g *Gate) verify(ctx context.Context, j *job) (err error) {
	if j.whole {
		j.whole, err = g.store.Whole(ctx, j.entry, j.graph, true)
	}
	if err == nil && !j.whole {
		g.Progress.Note(fmt.Sprintf("image %s: the mirror has lost some of it", j.name))
	}
	return err
}

func checkSizes(graph oci.Graph) error {
	for _, node := range graph.Image {
		if node.Manifest.IsRunnable() && node.Manifest.Config.Size > oci.MaxConfigBytes {
			return fmt.Errorf("the configuration %s is larger than the limit of 16 MiB", node.Manifest.Config.Digest)
		}
	}
	for _, b := range graph.Blobs() {
		if b.Size > layer.MaxBytes {
			return fmt.Errorf("%s is larger than the limit of 64 GiB", b.Digest)
		}
	}
	return nil
}

// describe adds an image's platforms and attachments to its plan, unless that has them.
func (g *Gate) describe(ctx context.Context, j *job) error {
	if j.described {
		return nil
	}
	j.described = true
	return j.copying(parallel.All(func() error { return g.findPlatforms(ctx, j) }, func() error { return g.attach(ctx, j) }))
}

func (j *job) copying(err error) error {
	if err == nil || j.from == nil {
		return err
	}
	return fmt.Errorf("copying %s: %w", j.from, err)
}
