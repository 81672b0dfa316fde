package handlers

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

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci/layer"
)

// extractedTree is what an extract will write.
type extractedTree struct {
	layers []v1.Descriptor
	placed map[resource.Path]machine.Placed
	// files lists the paths that get each entry's content. Hard links make that several.
	files map[layer.Origin][]resource.Path
}

// Prepare reads the image, and works out the tree.
func (e *extract) Prepare(ctx context.Context, node machine.Reader) error {
	image, err := node.Image(e.Image.Digest)
	if err != nil {
		return fmt.Errorf("image %s: %w", e.Image.Name, err)
	}
	whole, digests, err := readImage(ctx, node, image.Manifest.Layers)
	if err != nil {
		return err
	}
	source, err := whole.Resolve(e.Src)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the image %s has no %s", e.Image.Name, e.Src)
	} else if err != nil {
		return fmt.Errorf("%s in the image %s: %w", e.Src, e.Image.Name, err)
	}
	tree := &extractedTree{
		layers: image.Manifest.Layers,
		placed: map[resource.Path]machine.Placed{},
		files:  map[layer.Origin][]resource.Path{},
	}
	source.Walk(string(e.Path), func(name string, entry *layer.Node) {
		p := resource.Path(name)
		mode := resource.ModeOf(entry.Mode)
		switch {
		case p.Within(resource.StateFolder) || !utf8.ValidString(name+entry.Target):
			err = fmt.Errorf("%q can't be written on a node", name)
		case entry.Kind == layer.Folder:
			tree.placed[p] = machine.Placed{Kind: machine.Folder, Mode: mode | 0o700}
		case entry.Kind == layer.Symlink:
			tree.placed[p] = machine.Placed{Kind: machine.Link, Target: node.Root().LinkTarget(entry.Target)}
		case entry.Kind == layer.File:
			tree.placed[p] = machine.Placed{Kind: machine.File, Mode: mode, Digest: digests[entry.Origin]}
			tree.files[entry.Origin] = append(tree.files[entry.Origin], p)
		default:
			err = fmt.Errorf("%s would be a device, socket or pipe, which is never extracted", name)
		}
	})
	e.tree = tree
	return err
}

// readImage returns an image's final file system, and the digest of each file in its layers.
func readImage(ctx context.Context, node machine.Reader, layers []v1.Descriptor) (*layer.Tree, map[layer.Origin]digest.Digest, error) {
	entries := make([][]layer.Entry, len(layers))
	digests := map[layer.Origin]digest.Digest{}
	for number, described := range layers {
		hash := func(index int, entry layer.Entry, _ int64, content io.Reader) (err error) {
			if entry.Kind == layer.File {
				digests[layer.Origin{Layer: number, Index: index}], err = digest.FromReader(content)
			}
			return cmp.Or(err, context.Cause(ctx))
		}
		err := node.ReadBlob(described.Digest, func(stream io.Reader) (err error) {
			entries[number], err = layer.ReadLayer(stream, hash)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	tree, err := layer.Merge(entries)
	return tree, digests, err
}

// CheckPaths refuses what rendering couldn't see: a path inside an extracted tree that another
// resource writes too, or that something is in the way of. prepared has the changing resources' handlers.
func CheckPaths(node machine.Reader, declared []resource.Resource, prepared map[resource.Key]Handler) error {
	type writer struct {
		id     string
		folder bool
	}
	writers := map[resource.Path]writer{}
	for _, r := range declared {
		paths := pathsOf(node, r)
		changing, extracts := prepared[r.Key()].(*extract)
		if extracts {
			paths = changing.tree.placed
		}
		for _, p := range slices.Sorted(maps.Keys(paths)) {
			folder := paths[p].Kind == machine.Folder
			if other, taken := writers[p]; taken && (!folder || !other.folder) {
				return fmt.Errorf("%s and %s both write %s", other.id, r.ID, p)
			}
			writers[p] = writer{r.ID, folder}
			if !extracts {
				continue
			}
			if found, err := machine.LookFor(node, p, folder); err != nil && !node.WillBeFreed(p, folder, found) {
				return fmt.Errorf("extract %s: %w", r.ID, err)
			}
		}
	}
	return nil
}

// pathsOf returns what r writes. For an extract, that is the tree which the node has now.
func pathsOf(node machine.Reader, r resource.Resource) map[resource.Path]machine.Placed {
	p, writes := r.Path()
	switch {
	case resource.Is[*resource.Extract](r):
		return node.Entry(r.Key()).Placed
	case resource.Is[*resource.Directory](r):
		return map[resource.Path]machine.Placed{p: {Kind: machine.Folder}}
	case writes:
		return map[resource.Path]machine.Placed{p: {}}
	default:
		return nil
	}
}
