package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/blob"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/rootfs"
	"github.com/outfit/outfit/internal/store"
	"github.com/outfit/outfit/internal/upstream"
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
	from *image.Source
	// reference is what a composed image records of this one.
	reference string
	made      composition
	// loose is an image outside the project, which no store lists.
	loose bool

	graph     image.Graph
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
	return &job{name: name, entry: store.Entry{Place: store.Place{Name: image.RepositoryOf(name)}, Digest: id}, origin: name, counter: io.Discard}
}

// names are those that waivers and required signatures go by.
func (j *job) names() []string {
	return []string{j.name, j.origin, image.RepositoryOf(j.name), image.RepositoryOf(j.origin)}
}

func (j *job) runnables() (all []image.Runnable) {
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
	if j.origin = i.Origin; image.ValidTag(i.Label()) {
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
	return image.Source{Transport: image.Project, Location: image.RepositoryOf(i.Origin), Tag: string(i.Variant.Tag)}.String()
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

func checkSizes(graph image.Graph) error {
	for _, node := range graph.Image {
		if node.Manifest.IsRunnable() && node.Manifest.Config.Size > image.MaxConfigBytes {
			return fmt.Errorf("the configuration %s is larger than the limit of 16 MiB", node.Manifest.Config.Digest)
		}
	}
	for _, b := range graph.Blobs() {
		if b.Size > rootfs.MaxBytes {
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

// nodes returns a manifest and those under it, and keeps them all in the embedded store.
func (g *Gate) nodes(ctx context.Context, j *job, root digest.Digest) ([]image.Node, error) {
	read := func(id digest.Digest, limit int64) ([]byte, error) { return g.manifest(ctx, j, id, limit) }
	if _, kept := g.Embedded.Blobs.Size(root); !kept {
		data, err := read(root, image.MaxManifestBytes)
		if err != nil {
			return nil, err
		}
		index, _ := image.ParseManifest(data) // the walk below reports what is wrong
		if err := parallel.Each(index.Manifests, parallelBlobs, func(child v1.Descriptor) error {
			_, err := read(child.Digest, image.MaxManifestBytes)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return image.Nodes(read, root)
}

func (g *Gate) manifest(ctx context.Context, j *job, id digest.Digest, limit int64) ([]byte, error) {
	defer g.digests.Take(id)()
	if data, err := g.Embedded.Blobs.Read(id, limit); err == nil {
		return data, nil
	}
	content, err := fromNearest(ctx, g, j, func(r upstream.Repository) (io.ReadCloser, error) { return r.Manifest(ctx, id) })
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data, err := blob.ReadAll(content, id, limit)
	if err != nil {
		return nil, err
	}
	return data, g.Embedded.Blobs.Put(v1.Descriptor{Digest: id, Size: int64(len(data))}, bytes.NewReader(data))
}

// fromNearest asks the place that holds the image, and upstream only for what that lacks.
func fromNearest[T any](ctx context.Context, g *Gate, j *job, ask func(upstream.Repository) (T, error)) (answer T, err error) {
	err = fmt.Errorf("the store no longer holds it: %w", image.ErrNotFound)
	var repository upstream.Repository
	if j.entry.Area != "" {
		if repository, err = g.store.Open(ctx, j.entry.Place); err == nil {
			answer, err = ask(repository)
		}
	}
	if j.from != nil && errors.Is(err, image.ErrNotFound) {
		if repository, err = g.upstreams.Open(ctx, *j.from); err == nil {
			answer, err = ask(repository)
		}
	}
	return answer, err
}

// small returns a configuration or a signature, and keeps it in the embedded store.
func (g *Gate) small(ctx context.Context, j *job, b v1.Descriptor, limit int64) ([]byte, error) {
	if b.Size > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", b.Digest, limit>>20)
	}
	if data, err := g.Embedded.Blobs.Read(b.Digest, limit); err == nil && int64(len(data)) == b.Size {
		return data, nil
	}
	if err := g.put(ctx, j, g.Embedded, j.entry.Place, b); err != nil {
		return nil, err
	}
	return g.Embedded.Blobs.Read(b.Digest, limit)
}
