package build

import (
	"context"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/oci/mirror"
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

// Layers says where each layer of an image's judged platforms came from.
func (t Tools) Layers(ctx context.Context, image mirror.Image) ([]Layer, error) {
	provenance, err := t.provenanceOf(ctx, image)
	var all []Layer
	for _, platform := range image.Platforms {
		all = append(all, layersOf(image, platform, provenance)...)
	}
	return all, err
}

func layersOf(image mirror.Image, platform oci.Runnable, provenance layers.Provenance) []Layer {
	sources := provenance.Of(platform)
	var ordered []Layer
	for n, described := range platform.Manifest.Layers {
		source := layers.Source{Kind: layers.FromUpstream, From: image.Reference, Digest: image.Digest}
		switch {
		case sources == nil:
		case image.Source == nil:
			source = sources[n]
		default: // the provenance is only its publisher's word
			source.Via = sources[n : n+1]
		}
		ordered = append(ordered, Layer{
			Platform: platform.Platform.String(),
			Number:   n + 1,
			Digest:   described.Digest,
			Size:     described.Size,
			Source:   source,
		})
	}
	return ordered
}

// provenanceOf returns an empty one for an image that has none of Outfit's.
func (t Tools) provenanceOf(ctx context.Context, image mirror.Image) (layers.Provenance, error) {
	for _, a := range image.Graph.Attachments {
		at := slices.IndexFunc(image.Graph.Attached, func(n oci.Node) bool { return n.Descriptor.Digest == a.Manifest.Digest })
		documents := image.Graph.Attached[at].Manifest.Layers
		if !layers.IsProvenance(a) || a.Subject != image.Digest || len(documents) != 1 {
			continue
		}
		data, err := t.Copier.ReadBlob(ctx, image, documents[0], oci.MaxConfigBytes)
		if err != nil {
			return layers.Provenance{}, err
		}
		return layers.ParseProvenance(data)
	}
	return layers.Provenance{}, nil
}

// Trace returns what each of an image's judged platforms has at a path, and for a link what that leads to.
func (t Tools) Trace(ctx context.Context, image mirror.Image, name string) ([]File, error) {
	provenance, err := t.provenanceOf(ctx, image)
	if err != nil {
		return nil, err
	}
	var found []File
	for _, platform := range image.Platforms {
		readable := slices.DeleteFunc(layersOf(image, platform, provenance), func(l Layer) bool {
			return oci.IsForeign(platform.Manifest.Layers[l.Number-1])
		})
		err := t.Indexer.Use(platform.Manifest.ReadableLayers(), t.Copier.LayerSource(ctx, image), func(indexes []*scan.Index) error {
			tree, err := scan.Merge(indexes)
			if err == nil && len(readable) > 0 {
				found = append(found, followLinks(tree, path.Clean(name), readable)...)
			}
			return err
		})
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

func followLinks(tree *layer.Tree, name string, layers []Layer) []File {
	var found []File
	for len(found) <= layer.MaxLinkHops {
		folder, err := tree.RealPath(path.Dir(name))
		node := tree.Lookup(name)
		if err != nil || node == nil {
			break
		}
		file := File{Path: path.Join(folder, path.Base(name)), Type: fileTypes[node.Kind], Target: node.Target, Layer: layers[node.Origin.Layer]}
		if slices.ContainsFunc(found, func(seen File) bool { return seen.Path == file.Path }) {
			break
		}
		file.Layer.Source = file.Layer.Source.Of(file.Path)
		found = append(found, file)
		if node.Kind != layer.Symlink {
			break
		}
		name = node.Target
		if !path.IsAbs(name) {
			name = path.Join(folder, name)
		}
	}
	return found
}
