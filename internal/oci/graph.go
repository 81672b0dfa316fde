package oci

import (
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// ErrNotFound means that a repository answered, and lacks what was asked for.
var ErrNotFound = errors.New("not found")

// Node is one manifest or index.
type Node struct {
	Descriptor v1.Descriptor
	Manifest   Manifest
}

// Graph is an image with all that travels with it.
type Graph struct {
	// Image has children before their parents, and so the root last. It may lack some of an index's children.
	Image       []Node
	Attachments []Attachment
	// Attached are the attachments' manifests, children first.
	Attached []Node
}

// Root describes the manifest that the lock pins.
func (g Graph) Root() v1.Descriptor { return g.Image[len(g.Image)-1].Descriptor }

// Nodes returns every manifest.
func (g Graph) Nodes() []Node { return slices.Concat(g.Image, g.Attached) }

// Omitted returns the children that an index names and the graph lacks, each once.
func (g Graph) Omitted() []v1.Descriptor {
	seen := map[digest.Digest]bool{}
	for _, node := range g.Image {
		seen[node.Descriptor.Digest] = true
	}
	var omitted []v1.Descriptor
	for _, node := range g.Image {
		for _, child := range node.Manifest.Manifests {
			if !seen[child.Digest] {
				seen[child.Digest] = true
				omitted = append(omitted, child)
			}
		}
	}
	return omitted
}

// Blobs returns each configuration and layer once, but no foreign layer. One that is
// described with two sizes is there twice, so that the lie is found out.
func (g Graph) Blobs() []v1.Descriptor {
	var blobs []v1.Descriptor
	type sized struct {
		id   digest.Digest
		size int64
	}
	seen := map[sized]bool{}
	for _, node := range g.Nodes() {
		for _, blob := range node.Manifest.Blobs() {
			key := sized{blob.Digest, blob.Size}
			if !seen[key] && !IsForeign(blob) {
				seen[key] = true
				blobs = append(blobs, blob)
			}
		}
	}
	return blobs
}

// IsForeign reports whether a layer is kept at a URL, outside its registry.
func IsForeign(layer v1.Descriptor) bool { return len(layer.URLs) > 0 }

// HasForeignLayers reports whether any of an image's layers is kept outside its registry.
func (m Manifest) HasForeignLayers() bool { return slices.ContainsFunc(m.Layers, IsForeign) }

// ReadableLayers returns the layers that are in the image's registry.
func (m Manifest) ReadableLayers() []v1.Descriptor {
	return slices.DeleteFunc(slices.Clone(m.Layers), IsForeign)
}

// Digests returns the digest of each descriptor.
func Digests(descriptors []v1.Descriptor) []digest.Digest {
	digests := make([]digest.Digest, len(descriptors))
	for i, descriptor := range descriptors {
		digests[i] = descriptor.Digest
	}
	return digests
}
