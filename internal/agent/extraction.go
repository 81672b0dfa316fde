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

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/host"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/ledger"
	"github.com/outfit/outfit/internal/rootfs"
)

// extraction is what an extract will write, worked out before any step runs.
type extraction struct {
	layers []v1.Descriptor
	placed map[decl.Path]ledger.Placed
	// files lists the paths that get each entry's content. Hard links make that several.
	files map[rootfs.Origin][]decl.Path
}

func (w *work) planExtraction(ctx context.Context, e *decl.Extract, from image.Runnable) (*extraction, error) {
	x := &extraction{from.Manifest.Layers, map[decl.Path]ledger.Placed{}, map[rootfs.Origin][]decl.Path{}}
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
	source.Walk(string(e.Path), func(name string, node *rootfs.Node) {
		p, mode := decl.Path(name), decl.ModeOf(node.Mode)
		switch {
		case p.Within(decl.StateFolder) || !utf8.ValidString(name+node.Target):
			err = fmt.Errorf("%q can't be written on a node", name)
		case node.Kind == rootfs.Folder:
			x.placed[p] = ledger.Placed{Kind: host.Folder, Mode: mode | 0o700}
		case node.Kind == rootfs.Symlink:
			x.placed[p] = ledger.Placed{Kind: host.Link, Target: w.host.LinkTarget(node.Target)}
		case node.Kind == rootfs.File:
			x.placed[p] = ledger.Placed{Kind: host.File, Mode: mode, Digest: digests[node.Origin]}
			x.files[node.Origin] = append(x.files[node.Origin], p)
		default:
			err = fmt.Errorf("%s would be a device, socket or pipe, which is never extracted", name)
		}
	})
	return x, err
}

func (w *work) readImage(ctx context.Context, layers []v1.Descriptor) (*rootfs.Tree, map[rootfs.Origin]digest.Digest, error) {
	entries, digests := make([][]rootfs.Entry, len(layers)), map[rootfs.Origin]digest.Digest{}
	for layer, described := range layers {
		err := w.blobs.Use(described.Digest, func(stream io.Reader) (err error) {
			entries[layer], err = rootfs.ReadLayer(stream, func(index int, entry rootfs.Entry, _ int64, content io.Reader) (err error) {
				if entry.Kind == rootfs.File {
					digests[rootfs.Origin{Layer: layer, Index: index}], err = digest.FromReader(content)
				}
				return cmp.Or(err, context.Cause(ctx))
			})
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	tree, err := rootfs.Merge(entries)
	return tree, digests, err
}

// checkExtractions refuses what rendering couldn't see: a path inside an extracted tree
// that another resource writes too, or that something is in the way of.
func (w *work) checkExtractions() error {
	type writer struct {
		id     string
		folder bool
	}
	writers := map[decl.Path]writer{}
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
func (w *work) pathsOf(r decl.Resource) map[decl.Path]ledger.Placed {
	if x := w.extractions[r.Key()]; x != nil {
		return x.placed
	}
	p, writes := r.Path()
	switch r.Body.(type) {
	case *decl.Extract:
		if entry := w.record.Entries[r.Key()]; entry != nil {
			return entry.Placed
		}
	case *decl.Directory:
		return map[decl.Path]ledger.Placed{p: {Kind: host.Folder}}
	}
	if !writes {
		return nil
	}
	return map[decl.Path]ledger.Placed{p: {}}
}
