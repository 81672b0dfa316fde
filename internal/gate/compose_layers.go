package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// layerKey starts the memo's key for a layer that has been made.
const layerKey = "layer "

// delivery is what a copy entry reads.
type delivery struct {
	parcel layers.Parcel
	source layers.Source
	// donor is nil for local files and for a download that is no archive.
	donor *donor
	// earlier are the sources of the donor's layers, if that was composed.
	earlier []layers.Source
	err     error
}

func (c composer) collect(ctx context.Context, entry spec.Copy, platform oci.Platform) (d delivery) {
	switch in := entry.Input(); {
	case in.File != "":
		d = c.collectLocal(in)
	case in.URL != "":
		d = c.collectDownload(ctx, entry, platform)
	default:
		from := c.part(ctx, in)
		files, err := c.filesOf(ctx, from, platform, false)
		if d.err = err; err == nil {
			d.source = layers.Source{Kind: layers.FromImage, From: from.reference, Digest: from.entry.Digest}
			d.donor, d.earlier = c.donorOf(in, platform, files), from.made.provenance.Of(files.Runnable)
		}
	}
	if d.err == nil && d.donor != nil {
		d.source.Src = string(entry.Src)
		d.parcel, d.err = layers.FromTree(d.donor.Tree, d.source.Src, func(origin layer.Origin) layers.Content { return d.donor.content(ctx, origin) })
		d.err = invalid(d.err)
	}
	return d
}

func (c composer) collectLocal(in spec.Input) (d delivery) {
	path := project.Resolve(c.image.Folder, in.File)
	if d.parcel, d.err = c.parcels.Get(path, func() (layers.Parcel, error) {
		return layers.FromDisk(os.DirFS(filepath.Dir(path)), filepath.Base(path))
	}); d.err == nil {
		d.source = layers.Source{Kind: layers.FromLocal, From: in.File, Digest: d.parcel.Digest()}
	}
	d.err = invalid(d.err)
	return d
}

func (c composer) collectDownload(ctx context.Context, entry spec.Copy, platform oci.Platform) (d delivery) {
	in := entry.Input()
	id, err := c.pinOf(in)
	if err == nil {
		err = c.requireDownload(ctx, in, id)
	}
	if d.source, d.err = (layers.Source{Kind: layers.FromURL, From: in.URL.Public(), Digest: id}), err; err != nil {
		return d
	}
	if entry.Src == "" {
		size, _ := c.Embedded.Blobs.Size(id) // opening it reports its absence
		d.parcel = layers.FromFile(in.URL.FileName(), size, layers.Content{ID: id.String(), Open: func() (io.ReadCloser, error) { return c.Embedded.Blobs.Open(id) }})
		return d
	}
	files, err := c.filesOfArchive(ctx, id)
	if d.err = err; err == nil {
		d.donor = c.donorOf(in, platform, files)
	}
	return d
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return fault.Invalid.Errorf("%w", err)
}

// addLayers plans them in turn, since each may land in the one before, and then makes them at once.
func (c composer) addLayers(ctx context.Context, recipe spec.Recipe, planner *layers.Planner, deliveries []delivery, building *layers.Image) ([]layers.Source, error) {
	type layer struct {
		layers.Layer
		delivery
		blame   func(error) error
		written layers.Written
		charges map[string]string
	}
	var ordered []*layer
	for n, entry := range recipe.Copy {
		l := &layer{delivery: deliveries[n], blame: func(err error) error { return at(entry.Input(), err) }}
		if l.err == nil {
			l.Layer, l.err = planner.Copy(entry, l.parcel)
			l.err = invalid(l.err)
		}
		if ordered = append(ordered, l); l.err != nil {
			return nil, l.blame(l.err)
		}
	}
	if len(recipe.Links) > 0 {
		planned, wrong, err := planner.Link(recipe.Links)
		if err != nil {
			var faults yamldoc.Faults
			faults.Addf(recipe.Source.Get("links").Where(string(wrong)), "the link %s: %v", wrong, err)
			return nil, faults.Err()
		}
		ordered = append(ordered, &layer{Layer: planned, delivery: delivery{source: layers.Source{Kind: layers.FromLinks}}, blame: func(err error) error { return err }})
	}
	if err := parallel.Each(ordered, parallelInputs, func(l *layer) (err error) {
		if l.written, err = c.write(l.Layer); err == nil {
			err = invalid(l.written.Suits(recipe.Platform))
		}
		if err == nil {
			l.charges, err = c.charge(ctx, l.donor, l.Donated)
		}
		if err != nil {
			return l.blame(err)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	var sources []layers.Source
	for _, l := range ordered {
		building.Add(l.written, l.Purpose, l.charges)
		sources = append(sources, l.landed(l.Layer))
	}
	return sources, nil
}

// landed completes the source with what planning has found.
func (d delivery) landed(layer layers.Layer) layers.Source {
	d.source.Dest = layer.Dest
	giving := map[int]bool{}
	for origin := range layer.Donated {
		giving[origin.Layer] = true
	}
	for n, earlier := range d.earlier {
		if giving[n] {
			d.source.Via = append(d.source.Via, earlier)
		}
	}
	return d.source
}

// write makes each distinct layer once, and not at all if an earlier run has.
func (c composer) write(layer layers.Layer) (layers.Written, error) {
	key := layerKey + layer.Key(c.created)
	return c.layers.Get(key, func() (layers.Written, error) {
		if written := c.rememberedLayer(key); c.Embedded.Blobs.Has(written.Descriptor) && !c.Recheck {
			return written, nil
		}
		written, err := layer.Write(c.Embedded.Blobs.Create, c.created)
		if err != nil {
			return written, err
		}
		remembered, _ := json.Marshal(written) // it is text and numbers
		return written, c.memo.Set(key, string(remembered))
	})
}

func (g *Gate) rememberedLayer(key string) (written layers.Written) {
	_ = json.Unmarshal([]byte(g.memo.Get(key)), &written) // with none, it names no blob
	return written
}

// charge returns the annotations of a layer with these files of a donor.
func (c composer) charge(ctx context.Context, from *donor, dests map[layer.Origin]string) (map[string]string, error) {
	const none = "{}"
	if from == nil {
		return nil, nil //nolint:nilnil // it has none
	}
	var given strings.Builder
	for _, origin := range slices.SortedFunc(maps.Keys(dests), layer.Origin.Compare) {
		fmt.Fprintf(&given, "%d %q\n", origin, dests[origin])
	}
	key := fmt.Sprintf("charges %d %s %s", scan.IndexerVersion, digest.FromString(given.String()).Encoded(), from.Descriptor.Digest)
	charges, err := c.charges.Get(key, func() (string, error) {
		if remembered := c.memo.Get(key); remembered != "" {
			return remembered, nil
		}
		found, err := from.charge(ctx, dests)
		if err != nil {
			return "", err
		}
		text := cmp.Or(found.String(), none)
		return text, c.memo.Set(key, text)
	})
	if charges == none {
		return nil, err
	}
	return map[string]string{scan.ChargesAnnotation: charges}, err
}
