package store

import (
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
)

// scopeAnnotation is on the keep tag of an image that is listed with only some of its platforms.
const scopeAnnotation = "dev.outfit.manifests"

// scope is the manifests of an image that a place of the embedded store lists; nil means all of them.
// It must be recorded, because places share their blobs: a platform can be in the folder for a
// candidate that was rejected.
type scope map[digest.Digest]bool

func scopeOf(manifest v1.Descriptor) scope {
	listed, partial := manifest.Annotations[scopeAnnotation]
	if !partial {
		return nil
	}
	s := scope{}
	for id := range strings.FieldsSeq(listed) {
		s[digest.Digest(id)] = true
	}
	return s
}

// scope is empty for an image that isn't listed.
func (t Tags) scope(root digest.Digest) scope {
	kept := t[oci.KeepTag(root)]
	if kept.Digest != root {
		return scope{}
	}
	return scopeOf(kept)
}

// Equal reports whether two sets of tags lead to the same manifests.
func (t Tags) Equal(other Tags) bool {
	return maps.EqualFunc(t, other, func(a, b v1.Descriptor) bool {
		return a.Digest == b.Digest && maps.Equal(a.Annotations, b.Annotations)
	})
}

func (s scope) annotations() map[string]string {
	if s == nil {
		return nil
	}
	var listed []string
	for id := range s {
		listed = append(listed, id.String())
	}
	slices.Sort(listed)
	return map[string]string{scopeAnnotation: strings.Join(listed, " ")}
}

func (s scope) has(id digest.Digest) bool { return s == nil || s[id] }

func (s scope) covers(graph oci.Graph) bool {
	return !slices.ContainsFunc(graph.Image, func(node oci.Node) bool { return !s.has(node.Descriptor.Digest) })
}

// with adds a graph's manifests. A scope never shrinks, since other nodes may use the rest.
func (s scope) with(graph oci.Graph) scope {
	if s == nil || len(graph.Omitted()) == 0 {
		return nil
	}
	wider := maps.Clone(s)
	for _, node := range graph.Image {
		wider[node.Descriptor.Digest] = true
	}
	return wider
}

func (s scope) children(index oci.Manifest) []v1.Descriptor {
	return slices.DeleteFunc(slices.Clone(index.Manifests), func(child v1.Descriptor) bool { return !s.has(child.Digest) })
}
