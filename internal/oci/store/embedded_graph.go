package store

import (
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
)

// Reachable returns the manifests that a place's tags lead to. Of a partly listed image, that is only the listed part.
func (s *Embedded) Reachable(tags Tags) ([]oci.Node, error) {
	var reached []oci.Node
	seen := map[digest.Digest]bool{}
	for tag, root := range tags {
		if seen[root.Digest] {
			continue
		}
		seen[root.Digest] = true
		nodes, err := oci.SomeNodes(s.Blobs.Read, root.Digest, listedChildren(tags, root.Digest))
		if err != nil {
			return nil, fmt.Errorf("the tag %s can't be read: %w", tag, err)
		}
		reached = append(reached, nodes...)
	}
	return reached, nil
}

func listedChildren(tags Tags, root digest.Digest) oci.Children {
	if tags[oci.KeepTag(root)].Digest != root {
		return oci.AllChildren // an attachment, or a list of referrers
	}
	return tags.scope(root).children
}

// Children implements Store.
func (s *Embedded) Children(entry Entry) (oci.Children, error) {
	tags, err := s.Tags(entry.Place)
	if tags[oci.KeepTag(entry.Digest)].Digest != entry.Digest {
		return s.FetchedChildren, err
	}
	return tags.scope(entry.Digest).children, err
}

// FetchedChildren returns those of an index's children whose manifests are in the folder.
func (s *Embedded) FetchedChildren(index oci.Manifest) []v1.Descriptor {
	return slices.DeleteFunc(slices.Clone(index.Manifests), func(child v1.Descriptor) bool { return !s.Blobs.Has(child) })
}

// FetchedNodes returns as much of an image as has been fetched, whether or not any place lists it.
func (s *Embedded) FetchedNodes(root digest.Digest) ([]oci.Node, error) {
	return oci.SomeNodes(s.Blobs.Read, root, s.FetchedChildren)
}

// Platforms returns those that an image's indexes state: the ones that its place lists, and the others.
func (s *Embedded) Platforms(entry Entry) (listed, omitted []oci.Platform, _ error) {
	children, err := s.Children(entry)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := oci.SomeNodes(s.Blobs.Read, entry.Digest, children)
	for _, node := range nodes {
		listed = append(listed, statedPlatforms(children(node.Manifest))...)
	}
	return listed, statedPlatforms(oci.Graph{Image: nodes}.Omitted()), err
}

func statedPlatforms(children []v1.Descriptor) []oci.Platform {
	var platforms []oci.Platform
	for _, child := range children {
		if stated := oci.StatedPlatform(child); !stated.IsUnknown() {
			platforms = append(platforms, stated)
		}
	}
	return platforms
}

// Partial returns the images that an area lists with only some of their platforms.
func (s *Embedded) Partial(area Area) ([]Entry, error) {
	l, err := s.index.current()
	var entries []Entry
	for place, tags := range l {
		for _, manifest := range tags {
			if place.Area == area && scopeOf(manifest) != nil {
				entries = append(entries, Entry{Place: place, Digest: manifest.Digest})
			}
		}
	}
	return entries, err
}
