package gate

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// donor hands out the content of an image's or an archive's files. A layer can only be read from its start, so the
// first need of one sets aside all that any of the project's images will want from it.
type donor struct {
	*files
	gate   *Gate
	wanted func() []selection
}

// selection is some entries of a layer. Its key is the same only for the same entries of the same layer.
type selection struct {
	key     digest.Digest
	entries map[int]bool
}

// spool is the content of a selection, in a temporary file.
type spool struct {
	file  *os.File
	spans map[int][2]int64
}

func (g *Gate) donorOf(in spec.Input, platform oci.Platform, f *files) *donor {
	d, _ := g.donors.Get(fmt.Sprint(in.String(), platform, f.Descriptor.Digest), func() (*donor, error) { // which can't fail
		return &donor{f, g, sync.OnceValue(func() []selection { return f.selections(g.srcs(platform)[in.String()]) })}, nil
	})
	return d
}

// srcs returns the paths that the project copies on a platform, by their input.
func (g *Gate) srcs(platform oci.Platform) map[string][]string {
	srcs, _ := g.copied.Get(platform, func() (map[string][]string, error) { // which can't fail
		srcs := map[string][]string{}
		for _, i := range g.project.Images() {
			for _, entry := range i.Recipe(i.Variant, platform, new(yamldoc.Faults)).Copy { // composing reports those
				if from := entry.Input().String(); entry.Src != "" && !slices.Contains(srcs[from], string(entry.Src)) {
					srcs[from] = append(srcs[from], string(entry.Src))
				}
			}
		}
		return srcs, nil
	})
	return srcs
}

// selections returns, for each layer, the files under srcs and those that say who owns them.
func (f *files) selections(srcs []string) []selection {
	entries := make([]map[int]bool, len(f.indexes))
	for current, index := range f.indexes {
		entries[current] = map[int]bool{}
		for n, entry := range index.Entries {
			if entry.Kind == layer.File && scan.ListsFiles(entry.Path) {
				entries[current][n] = true
			}
		}
	}
	for _, src := range srcs {
		if root, err := f.Tree.Resolve(src); err == nil {
			root.Walk("/", func(_ string, node *layer.Node) {
				if node.Kind == layer.File {
					entries[node.Origin.Layer][node.Origin.Index] = true
				}
			})
		}
	}
	selections := make([]selection, len(entries))
	for layer := range entries {
		selections[layer] = f.selection(layer, entries[layer])
	}
	return selections
}

func (f *files) selection(layer int, entries map[int]bool) selection {
	return selection{digest.FromString(fmt.Sprint(f.Manifest.Layers[layer].Digest, slices.Sorted(maps.Keys(entries)))), entries}
}

func (d *donor) content(ctx context.Context, origin layer.Origin) layers.Content {
	return layers.Content{ID: fmt.Sprint(d.Manifest.Layers[origin.Layer].Digest, "#", origin.Index), Open: func() (io.ReadCloser, error) {
		content, err := d.open(ctx, origin)
		return io.NopCloser(interrupt.Reader(ctx, content)), err
	}}
}

func (d *donor) open(ctx context.Context, origin layer.Origin) (*io.SectionReader, error) {
	chosen := d.wanted()[origin.Layer]
	if !chosen.entries[origin.Index] { // a list of files that a link leads to
		chosen = d.selection(origin.Layer, map[int]bool{origin.Index: true})
	}
	s, err := d.gate.spools.Get(chosen.key, func() (spool, error) { return d.setAside(ctx, origin.Layer, chosen.entries) })
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(s.file, s.spans[origin.Index][0], s.spans[origin.Index][1]), nil
}

func (d *donor) setAside(ctx context.Context, current int, entries map[int]bool) (s spool, err error) {
	if s.file, err = d.gate.scratch(); err != nil {
		return s, err
	}
	d.gate.closeLater(s.file)
	s.spans = map[int][2]int64{}
	var end int64
	buffered := bufio.NewWriterSize(s.file, 128<<10)
	err = d.read(ctx, current, func(packed io.Reader) error {
		_, err := layer.ReadLayer(interrupt.Reader(ctx, packed), func(n int, _ layer.Entry, size int64, content io.Reader) (err error) {
			if entries[n] {
				s.spans[n], end = [2]int64{end, size}, end+size
				_, err = io.Copy(buffered, content)
			}
			return err
		})
		return err
	})
	if err != nil {
		return s, err
	}
	return s, buffered.Flush()
}

func (d *donor) charge(ctx context.Context, dests map[layer.Origin]string) (scan.Charges, error) {
	inventory, known := d.gate.indexes.Inventory(digestsOf(d.Manifest.Layers))
	if !known {
		var err error
		if inventory, err = scan.TakeInventory(d.indexes); err != nil {
			return scan.Charges{}, err
		}
	}
	return scan.Donor{
		Layers: d.Manifest.Layers, Indexes: d.indexes, Tree: d.Tree, Inventory: inventory,
		Read: func(origin layer.Origin) (*io.SectionReader, error) { return d.open(ctx, origin) },
	}.Charge(dests)
}
