package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
)

// StoredGraph returns an image as a store has it, with whatever its repository has attached to it.
func (c *Copier) StoredGraph(ctx context.Context, s store.Store, entry store.Entry) (oci.Graph, error) {
	repository, err := s.Open(ctx, entry.Place)
	if err != nil {
		return oci.Graph{}, err
	}
	children, err := s.Children(entry)
	if err != nil {
		return oci.Graph{}, err
	}
	image := Image{Pinned: NewPinned(entry.Name, entry.Digest), Area: entry.Area}
	image.Graph.Image, err = c.nodes(ctx, image, entry.Digest, children)
	if err != nil {
		return image.Graph, err
	}
	image, err = c.gather(ctx, image, func(subject digest.Digest) ([]oci.Attachment, error) { return repository.Attachments(ctx, subject) })
	return image.Graph, err
}

// Reachable returns the manifests of the images that a place lists, and of further ones, which it may hold without listing them.
func (c *Copier) Reachable(
	ctx context.Context, s store.Store, place store.Place, listed, further []digest.Digest,
) (map[digest.Digest]bool, error) {
	roots := slices.Concat(listed, further)
	slices.Sort(roots)
	reached := map[digest.Digest]bool{}
	for _, id := range slices.Compact(roots) {
		graph, err := c.StoredGraph(ctx, s, store.Entry{Place: place, Digest: id})
		mayBeAbsent := !slices.Contains(listed, id) && errors.Is(err, oci.ErrNotFound)
		if err != nil && !mayBeAbsent {
			return nil, err
		}
		for _, node := range graph.Nodes() {
			reached[node.Descriptor.Digest] = true
		}
	}
	return reached, nil
}

// Import makes a candidate of an image whose blobs have been put into the embedded store's folder, but for
// the omitted children. From there it goes the way of any other, with no need of its upstream.
func (c *Copier) Import(ctx context.Context, pinned Pinned, omitted []digest.Digest, attachments []oci.Attachment) (err error) {
	image := Image{Pinned: pinned}
	image.Graph.Image, err = c.nodes(ctx, image, image.Digest, func(index oci.Manifest) []v1.Descriptor {
		return slices.DeleteFunc(slices.Clone(index.Manifests), func(child v1.Descriptor) bool { return slices.Contains(omitted, child.Digest) })
	})
	if err != nil {
		return err
	}
	image, err = c.gather(ctx, image, func(subject digest.Digest) ([]oci.Attachment, error) { return about(subject, attachments), nil })
	if err != nil {
		return err
	}
	if err := c.Local.PutManifests(ctx, image.In(store.Candidates), image.Graph); err != nil {
		return err
	}
	return c.remember(image)
}
