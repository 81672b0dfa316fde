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

// Nodes returns the manifest root and each distinct manifest under it, children first.
func Nodes(read Read, root digest.Digest) ([]Node, error) {
	var nodes []Node
	err := Walk(read, root, func(descriptor v1.Descriptor, manifest Manifest) error {
		nodes = append(nodes, Node{descriptor, manifest})
		return nil
	})
	return nodes, err
}

// Graph is an image with all that travels with it.
type Graph struct {
	// Image has children before their parents, and so the root last.
	Image       []Node
	Attachments []Attachment
	// Attached are the attachments' manifests, children first.
	Attached []Node
}

// Root describes the manifest that the lock pins.
func (g Graph) Root() v1.Descriptor { return g.Image[len(g.Image)-1].Descriptor }

// Nodes returns every manifest.
func (g Graph) Nodes() []Node { return slices.Concat(g.Image, g.Attached) }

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
			if key := (sized{blob.Digest, blob.Size}); !seen[key] && !IsForeign(blob) {
				seen[key], blobs = true, append(blobs, blob)
			}
		}
	}
	return blobs
}

// IsForeign reports whether a layer is kept at a URL, outside its registry.
func IsForeign(layer v1.Descriptor) bool { return len(layer.URLs) > 0 }
