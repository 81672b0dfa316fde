package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// part is the job of a base or a donor, once its manifests and configurations are in the embedded store. It isn't judged.
type part = job

// pinOf returns the digest of an input that isn't local or the project's own.
func (c composer) pinOf(in spec.Input) (digest.Digest, error) {
	if id := cmp.Or(statedPin(in), c.pins.Lock.Images[c.image.Origin].Inputs[in.String()]); id != "" {
		return id, nil
	}
	return "", errors.New("it isn't in the lock; run `outfit lock`")
}

func statedPin(in spec.Input) digest.Digest { return cmp.Or(in.Image.Digest, digest.Digest(in.SHA256)) }

func (c composer) part(ctx context.Context, in spec.Input) *part {
	if in.Image.Transport == oci.Project {
		own, err := c.project.ImageAt(in.Image, in.At)
		if err != nil {
			return &part{err: err}
		}
		return c.ownPart(ctx, c.pins, own)
	}
	id, err := c.pinOf(in)
	if err != nil {
		return &part{err: err}
	}
	return c.foreignPart(ctx, c.image.Folder, in.Image, id)
}

func (g *Gate) foreignPart(ctx context.Context, folder string, source oci.Source, id digest.Digest) *part {
	located := locate(folder, source)
	opened, _ := g.parts.Get(fmt.Sprint(source, located, id), func() (*part, error) { // the job has the error
		j := newJob(source.String(), id)
		j.from, j.reference, j.loose, j.err = &located, source.String(), true, g.enter()
		return j.then(ctx, g.openPart), nil
	})
	return opened
}

// ownPart takes one of the project's images from the gate's store if that has it.
func (g *Gate) ownPart(ctx context.Context, pins Pins, i project.Image) *part {
	opened, _ := g.parts.Get(i.Name, func() (*part, error) { // the job has the error
		p := g.declared(ctx, pins, i)
		signed := len(g.signersOf(p)) > 0
		if p.err == nil && (i.From != nil || signed) {
			p.entry.Area, p.err = g.store.Find(ctx, p.entry)
		}
		if p.then(ctx, g.openPart); signed && p.then(ctx, g.attach).unsigned != "" && p.made.unsigned == "" {
			p.unsigned = fmt.Sprintf("it is composed from %s, and for that %s", i.Name, p.unsigned)
		}
		p.unsigned = cmp.Or(p.made.unsigned, p.unsigned)
		return p, nil
	})
	return opened
}

// openPart leaves it to the caller to name the input.
func (g *Gate) openPart(ctx context.Context, j *job) error {
	if err := g.findManifests(ctx, j); err != nil {
		return err
	}
	return g.findPlatforms(ctx, j)
}

// files is the file system of one platform of a part, or of an archive.
type files struct {
	oci.Runnable
	Tree    *layer.Tree
	indexes []*scan.Index
	// read hands a layer to use.
	read func(ctx context.Context, layer int, use func(io.Reader) error) error
}

// filesOf fetches the layers that have no index, and with whole all of them.
func (g *Gate) filesOf(ctx context.Context, p *part, platform oci.Platform, whole bool) (*files, error) {
	if p.err != nil {
		return nil, p.err
	}
	chosen, err := oci.ChoosePart(p.runnables(), platform)
	if err != nil {
		return nil, invalid(err)
	} else if slices.ContainsFunc(chosen.Manifest.Layers, oci.IsForeign) {
		return nil, fault.Invalid.Errorf("its %s platform has foreign layers, which can't be read", platform)
	}
	return g.trees.Get(fmt.Sprint(chosen.Descriptor.Digest, whole), func() (*files, error) {
		layers := chosen.Manifest.Layers
		j := &job{name: fmt.Sprint(p.name, " for ", platform), entry: p.entry, from: p.from, loose: true, counter: io.Discard, graph: oci.Graph{Image: []oci.Node{{Descriptor: chosen.Descriptor, Manifest: chosen.Manifest}}}}
		unneeded := func(b v1.Descriptor) bool { return !whole && g.indexes.Has(b.Digest) }
		defer g.announce("fetching", []*job{j}, func(_ *job, b v1.Descriptor) bool { return !unneeded(b) })()
		if err := g.putAll(ctx, j, g.Embedded, j.entry.Place, slices.DeleteFunc(slices.Clone(layers), unneeded)); err != nil {
			return nil, err
		}
		f := &files{Runnable: chosen, read: func(ctx context.Context, n int, use func(io.Reader) error) error {
			if err := g.put(ctx, j, g.Embedded, j.entry.Place, layers[n]); err != nil {
				return err
			}
			return g.Embedded.Blobs.Use(layers[n].Digest, use)
		}}
		return f, g.withIndexes(ctx, j, layers, func(indexes []*scan.Index) (err error) {
			f.indexes = indexes
			f.Tree, err = scan.Merge(indexes)
			return err
		})
	})
}

// archiveKey is what an archive's index is kept under. Its own digest could be a layer's too, which is read otherwise.
func archiveKey(id digest.Digest) digest.Digest { return digest.FromString("archive " + id.String()) }

func (g *Gate) filesOfArchive(ctx context.Context, id digest.Digest) (*files, error) {
	return g.trees.Get(id.String(), func() (_ *files, err error) {
		f := &files{read: func(_ context.Context, _ int, use func(io.Reader) error) error { return g.readArchive(id, use) }}
		f.Descriptor.Digest, f.Manifest.Layers = id, []v1.Descriptor{{Digest: archiveKey(id)}}
		index := g.indexes.Get(archiveKey(id))
		if index == nil {
			defer g.indexers.Take()()
			if err := g.readArchive(id, func(layer io.Reader) (err error) {
				index, err = scan.IndexLayer(ctx, layer, g.scratch)
				return err
			}); err != nil {
				return nil, err
			} else if err := g.indexes.Put(archiveKey(id), index); err != nil {
				return nil, err
			}
		}
		f.indexes = []*scan.Index{index}
		f.Tree, err = scan.Merge(f.indexes)
		return f, invalid(err)
	})
}

func (g *Gate) readArchive(id digest.Digest, use func(layer io.Reader) error) error {
	if err := g.Embedded.Blobs.Check(id); err != nil {
		return err
	}
	file, err := g.Embedded.Blobs.OpenUnverified(id)
	if err != nil {
		return err
	}
	defer file.Close()
	size, _ := g.Embedded.Blobs.Size(id) // it is open
	layer, end := io.Pipe()
	converted := make(chan error, 1)
	go func() {
		err := layers.AsLayer(end, io.NewSectionReader(file, 0, size))
		converted <- errors.Join(err, end.CloseWithError(err))
	}()
	err = errors.Join(use(layer), layer.Close())
	if wrong := <-converted; wrong != nil && !errors.Is(wrong, io.ErrClosedPipe) {
		return invalid(wrong)
	}
	return err
}
