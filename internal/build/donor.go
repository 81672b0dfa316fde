package build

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
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// donor hands out the content of an image's or an archive's files. A layer can only be read from its start, so the
// first need of one sets aside all that any of the project's images will want from it.
type donor struct {
	*filesystem
	builder *Builder
	// wanted has a set for each layer.
	wanted func() []entrySet
}

// entrySet is some entries of a layer. Its key is the same only for the same entries of the same layer.
type entrySet struct {
	key     digest.Digest
	entries map[int]bool
}

// spool is the content of an entrySet, in a temporary file.
type spool struct {
	file  *os.File
	spans map[int]span
}

type span struct{ offset, size int64 }

func (b *Builder) donorOf(in spec.Input, platform oci.Platform, f *filesystem) *donor {
	d, _ := b.donors.Get(fmt.Sprint(in.String(), platform, f.Descriptor.Digest), func() (*donor, error) { // which can't fail
		wanted := sync.OnceValue(func() []entrySet { return f.entriesUnder(b.pathsCopied(platform)[in.String()]) })
		return &donor{filesystem: f, builder: b, wanted: wanted}, nil
	})
	return d
}

// pathsCopied returns the paths that the project copies on a platform, by their input.
func (b *Builder) pathsCopied(platform oci.Platform) map[string][]string {
	paths, _ := b.copiedPaths.Get(platform, func() (map[string][]string, error) { // which can't fail
		paths := map[string][]string{}
		for _, i := range b.catalog.Images() {
			for _, entry := range recipeOf(i, platform).Copy {
				from := entry.Input().String()
				if entry.Src != "" && !slices.Contains(paths[from], string(entry.Src)) {
					paths[from] = append(paths[from], string(entry.Src))
				}
			}
		}
		return paths, nil
	})
	return paths
}

// entriesUnder returns, for each layer, the files under some paths and those that say which packages own them.
func (f *filesystem) entriesUnder(paths []string) []entrySet {
	entries := make([]map[int]bool, len(f.indexes))
	for current, index := range f.indexes {
		entries[current] = map[int]bool{}
		for n, entry := range index.Entries {
			if entry.Kind == layer.File && scan.ListsFiles(entry.Path) {
				entries[current][n] = true
			}
		}
	}
	for _, path := range paths {
		root, err := f.tree.Resolve(path)
		if err != nil {
			continue // the image that copies it reports that
		}
		root.Walk("/", func(_ string, node *layer.Node) {
			if node.Kind == layer.File {
				entries[node.Origin.Layer][node.Origin.Index] = true
			}
		})
	}
	sets := make([]entrySet, len(entries))
	for current := range entries {
		sets[current] = f.entrySet(current, entries[current])
	}
	return sets
}

func (f *filesystem) entrySet(layer int, entries map[int]bool) entrySet {
	key := fmt.Sprint(f.Manifest.Layers[layer].Digest, slices.Sorted(maps.Keys(entries)))
	return entrySet{digest.FromString(key), entries}
}

func (d *donor) content(ctx context.Context, origin layer.Origin) layers.Content {
	return layers.Content{
		ID: fmt.Sprint(d.Manifest.Layers[origin.Layer].Digest, "#", origin.Index),
		Open: func() (io.ReadCloser, error) {
			content, err := d.open(ctx, origin)
			return io.NopCloser(interrupt.Reader(ctx, content)), err
		},
	}
}

func (d *donor) open(ctx context.Context, origin layer.Origin) (*io.SectionReader, error) {
	set := d.wanted()[origin.Layer]
	if !set.entries[origin.Index] { // a package's list of files that a link leads to
		set = d.entrySet(origin.Layer, map[int]bool{origin.Index: true})
	}
	s, err := d.builder.spools.Get(set.key, func() (spool, error) { return d.setAside(ctx, origin.Layer, set.entries) })
	if err != nil {
		return nil, err
	}
	at := s.spans[origin.Index]
	return io.NewSectionReader(s.file, at.offset, at.size), nil
}

func (d *donor) setAside(ctx context.Context, current int, entries map[int]bool) (spool, error) {
	file, err := d.builder.blobs().Scratch()
	if err != nil {
		return spool{}, err
	}
	d.builder.closeLater(file)
	s := spool{file: file, spans: map[int]span{}}
	var end int64
	buffered := bufio.NewWriterSize(file, 128<<10)
	keep := func(n int, _ layer.Entry, size int64, content io.Reader) error {
		if !entries[n] {
			return nil
		}
		s.spans[n] = span{offset: end, size: size}
		end += size
		_, err := io.Copy(buffered, content)
		return err
	}
	err = d.read(ctx, current, func(packed io.Reader) error {
		_, err := layer.ReadLayer(interrupt.Reader(ctx, packed), keep)
		return err
	})
	if err != nil {
		return spool{}, err
	}
	return s, buffered.Flush()
}

// owners returns the donor's packages that own some files, in the form that a layer's annotation has. It is "" if none does.
func (d *donor) owners(ctx context.Context, dests map[layer.Origin]string) (_ string, err error) {
	inventory, known := d.builder.Indexer.Cache.Inventory(oci.Digests(d.Manifest.Layers))
	if !known {
		inventory, err = scan.NewInventory(d.indexes)
		if err != nil {
			return "", err
		}
	}
	found, err := scan.Donor{
		Layers:    d.Manifest.Layers,
		Indexes:   d.indexes,
		Tree:      d.tree,
		Inventory: inventory,
		Read:      func(origin layer.Origin) (*io.SectionReader, error) { return d.open(ctx, origin) },
	}.Trace(dests)
	if err != nil {
		return "", err
	}
	return found.String(), nil
}
