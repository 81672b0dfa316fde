package gate

import (
	"context"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan"
)

// Layer is one of an image's, and where it came from.
type Layer struct {
	Platform string `json:"platform"`
	// Number counts from 1, at the bottom.
	Number int           `json:"number"`
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
	Source layers.Source `json:"source"`
}

// File is what one platform has at a path.
type File struct {
	Path string `json:"path"`
	// Type is file, folder, link or special, and Target a link's.
	Type   string `json:"type"`
	Target string `json:"target,omitempty"`
	Layer  Layer  `json:"layer"`
}

var fileTypes = map[layer.Kind]string{layer.File: "file", layer.Folder: "folder", layer.Symlink: "link", layer.Special: "special"}

// Layers traces each layer of an image that has been scanned.
func (g *Gate) Layers(ctx context.Context, r Result) (layers []Layer, _ error) {
	if r.job.err != nil {
		return nil, r.job.err
	}
	provenance, err := g.provenanceOf(ctx, r.job)
	for _, p := range r.job.platforms {
		layers = append(layers, r.job.layersOf(p.Runnable, provenance)...)
	}
	return layers, err
}

func (j *job) layersOf(r oci.Runnable, provenance layers.Provenance) (ordered []Layer) {
	upstream, sources := layers.Source{Kind: layers.FromUpstream, From: j.reference, Digest: j.entry.Digest}, provenance.Of(r)
	for n, described := range r.Manifest.Layers {
		layer := Layer{r.Platform.String(), n + 1, described.Digest, described.Size, upstream}
		if sources != nil && j.from == nil {
			layer.Source = sources[n]
		} else if sources != nil { // its publisher's word
			layer.Source.Via = sources[n : n+1]
		}
		ordered = append(ordered, layer)
	}
	return ordered
}

// provenanceOf returns an empty one for an image that has none of Outfit's.
func (g *Gate) provenanceOf(ctx context.Context, j *job) (layers.Provenance, error) {
	for _, a := range j.graph.Attachments {
		at := slices.IndexFunc(j.graph.Attached, func(n oci.Node) bool { return n.Descriptor.Digest == a.Manifest.Digest })
		if documents := j.graph.Attached[at].Manifest.Layers; layers.IsProvenance(a) && a.Subject == j.entry.Digest && len(documents) == 1 {
			data, err := g.small(ctx, j, documents[0], oci.MaxConfigBytes)
			if err != nil {
				return layers.Provenance{}, err
			}
			return layers.ParseProvenance(data)
		}
	}
	return layers.Provenance{}, nil
}

// Trace returns what each platform has at a path, and for a link what that leads to.
func (g *Gate) Trace(ctx context.Context, r Result, name string) (found []File, _ error) {
	j := r.job
	if j.err != nil {
		return nil, j.err
	}
	provenance, err := g.provenanceOf(ctx, j)
	for n := 0; n < len(j.platforms) && err == nil; n++ {
		p := j.platforms[n]
		layers := slices.DeleteFunc(j.layersOf(p.Runnable, provenance), func(l Layer) bool { return oci.IsForeign(p.Manifest.Layers[l.Number-1]) })
		err = g.withIndexes(ctx, j, readable(p.Manifest), func(indexes []*scan.Index) error {
			tree, err := scan.Merge(indexes)
			if err == nil && len(layers) > 0 {
				found = append(found, trace(tree, path.Clean(name), layers)...)
			}
			return err
		})
	}
	return found, err
}

func trace(tree *layer.Tree, name string, layers []Layer) (found []File) {
	for len(found) <= layer.MaxLinkHops {
		folder, err := tree.RealPath(path.Dir(name))
		node := tree.Lookup(name)
		if err != nil || node == nil {
			break
		}
		file := File{path.Join(folder, path.Base(name)), fileTypes[node.Kind], node.Target, layers[node.Origin.Layer]}
		if slices.ContainsFunc(found, func(seen File) bool { return seen.Path == file.Path }) {
			break
		}
		file.Layer.Source = file.Layer.Source.Of(file.Path)
		if found, name = append(found, file), node.Target; node.Kind != layer.Symlink {
			break
		} else if !path.IsAbs(name) {
			name = path.Join(folder, name)
		}
	}
	return found
}
