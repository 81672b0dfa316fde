package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
)

// extraction is what an extract will write, worked out before any step runs.
type extraction struct {
	layers []v1.Descriptor
	placed map[resource.Path]journal.Placed
	// files lists the paths that get each entry's content. Hard links make that several.
	files map[layer.Origin][]resource.Path
}

func (w *work) planExtraction(ctx context.Context, e *resource.Extract, from oci.Runnable) (*extraction, error) {
	x := &extraction{from.Manifest.Layers, map[resource.Path]journal.Placed{}, map[layer.Origin][]resource.Path{}}
	tree, digests, err := w.readImage(ctx, x.layers)
	if err != nil {
		return nil, err
	}
	source, err := tree.Resolve(e.Src)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the image %s has no %s", e.Image.Name, e.Src)
	} else if err != nil {
		return nil, fmt.Errorf("%s in the image %s: %w", e.Src, e.Image.Name, err)
	}
	source.Walk(string(e.Path), func(name string, node *layer.Node) {
		p, mode := resource.Path(name), resource.ModeOf(node.Mode)
		switch {
		case p.Within(resource.StateFolder) || !utf8.ValidString(name+node.Target):
			err = fmt.Errorf("%q can't be written on a node", name)
		case node.Kind == layer.Folder:
			x.placed[p] = journal.Placed{Kind: host.Folder, Mode: mode | 0o700}
		case node.Kind == layer.Symlink:
			x.placed[p] = journal.Placed{Kind: host.Link, Target: w.host.LinkTarget(node.Target)}
		case node.Kind == layer.File:
			x.placed[p] = journal.Placed{Kind: host.File, Mode: mode, Digest: digests[node.Origin]}
			x.files[node.Origin] = append(x.files[node.Origin], p)
		default:
			err = fmt.Errorf("%s would be a device, socket or pipe, which is never extracted", name)
		}
	})
	return x, err
}

func (w *work) readImage(ctx context.Context, layers []v1.Descriptor) (*layer.Tree, map[layer.Origin]digest.Digest, error) {
	entries, digests := make([][]layer.Entry, len(layers)), map[layer.Origin]digest.Digest{}
	for current, described := range layers {
		err := w.blobs.Use(described.Digest, func(stream io.Reader) (err error) {
			entries[current], err = layer.ReadLayer(stream, func(index int, entry layer.Entry, _ int64, content io.Reader) (err error) {
				if entry.Kind == layer.File {
					digests[layer.Origin{Layer: current, Index: index}], err = digest.FromReader(content)
				}
				return cmp.Or(err, context.Cause(ctx))
			})
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	tree, err := layer.Merge(entries)
	return tree, digests, err
}

// checkExtractions refuses what rendering couldn't see: a path inside an extracted tree
// that another resource writes too, or that something is in the way of.
func (w *work) checkExtractions() error {
	type writer struct {
		id     string
		folder bool
	}
	writers := map[resource.Path]writer{}
	for _, r := range w.Declaration.Resources {
		paths := w.pathsOf(r)
		for _, p := range slices.Sorted(maps.Keys(paths)) {
			folder := paths[p].Kind == host.Folder
			if other, taken := writers[p]; taken && (!folder || !other.folder) {
				return fmt.Errorf("%s and %s both write %s", other.id, r.ID, p)
			}
			writers[p] = writer{r.ID, folder}
			if w.extractions[r.Key()] == nil {
				continue
			}
			if found, err := w.lookAs(p, folder); err != nil && !w.aboutToBeFreed(p, folder, found) {
				return fmt.Errorf("extract %s: %w", r.ID, err)
			}
		}
	}
	return nil
}

// pathsOf returns what r will have written once the apply is done.
func (w *work) pathsOf(r resource.Resource) map[resource.Path]journal.Placed {
	if x := w.extractions[r.Key()]; x != nil {
		return x.placed
	}
	p, writes := r.Path()
	switch r.Body.(type) {
	case *resource.Extract:
		if entry := w.record.Entries[r.Key()]; entry != nil {
			return entry.Placed
		}
	case *resource.Directory:
		return map[resource.Path]journal.Placed{p: {Kind: host.Folder}}
	}
	if !writes {
		return nil
	}
	return map[resource.Path]journal.Placed{p: {}}
}
