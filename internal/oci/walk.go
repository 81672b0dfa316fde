package oci

import (
	"fmt"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Children picks those of an index's children that a walk follows.
type Children func(index Manifest) []v1.Descriptor

// AllChildren follows every child.
func AllChildren(index Manifest) []v1.Descriptor { return index.Manifests }

// NoChildren follows none.
func NoChildren(Manifest) []v1.Descriptor { return nil }

// Nodes returns the manifest root and each distinct manifest under it, children first.
func Nodes(read Read, root digest.Digest) ([]Node, error) { return SomeNodes(read, root, AllChildren) }

// SomeNodes is Nodes, but reads only the children that are picked. With an error, it returns those that it had read.
func SomeNodes(read Read, root digest.Digest, children Children) ([]Node, error) {
	w := &walker{read: read, children: children, sizes: map[digest.Digest]int64{}}
	_, err := w.walk(root, 0)
	return w.nodes, err
}

type walker struct {
	read     Read
	children Children
	sizes    map[digest.Digest]int64
	nodes    []Node
}

// walk returns the size of the manifest id.
func (w *walker) walk(id digest.Digest, nesting int) (int64, error) {
	if size, seen := w.sizes[id]; seen {
		return size, nil
	}
	data, err := w.read(id, MaxManifestBytes)
	if err != nil {
		return 0, err
	}
	m, err := ParseManifest(data)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", id, err)
	}
	if m.IsIndex() && nesting >= MaxIndexNesting {
		return 0, fmt.Errorf("indexes nest deeper than the limit of %d", MaxIndexNesting)
	}
	for _, child := range w.children(m) {
		size, err := w.walk(child.Digest, nesting+1)
		if err != nil {
			return 0, err
		}
		if size != child.Size {
			return 0, fmt.Errorf("the index says that %s has %d bytes, but it has %d", child.Digest, child.Size, size)
		}
	}
	size := int64(len(data))
	w.sizes[id] = size
	w.nodes = append(w.nodes, Node{v1.Descriptor{MediaType: m.MediaType, Digest: id, Size: size}, m})
	return size, nil
}

// Runnables returns every runnable image at or under root.
func Runnables(read Read, root digest.Digest) ([]Runnable, error) {
	nodes, err := Nodes(read, root)
	if err != nil {
		return nil, err
	}
	return RunnablesAmong(read, nodes)
}

// RunnablesAmong returns the runnable images among some manifests, with their configurations.
func RunnablesAmong(read Read, nodes []Node) ([]Runnable, error) {
	var found []Runnable
	for _, node := range nodes {
		if !node.Manifest.IsRunnable() {
			continue
		}
		config, err := read(node.Manifest.Config.Digest, MaxConfigBytes)
		if err != nil {
			return nil, err
		}
		runnable := Runnable{Descriptor: node.Descriptor, Manifest: node.Manifest}
		if err := runnable.Configure(config); err != nil {
			return nil, err
		}
		found = append(found, runnable)
	}
	return found, nil
}
