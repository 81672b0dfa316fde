package gate

import (
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project/spec"
)

// Exported is an image on its way to another site. Its verdict doesn't travel.
type Exported struct {
	Name        string           `json:"name"`
	Digest      digest.Digest    `json:"digest"`
	Attachments []oci.Attachment `json:"attachments,omitempty"`
	// Omitted are the children of its index that stay behind, as their platforms weren't judged.
	Omitted []digest.Digest `json:"omitted,omitempty"`
	// Recipe is set for a composed image, and Files has the digests of its local inputs.
	Recipe digest.Digest            `json:"recipe,omitempty"`
	Files  map[string]digest.Digest `json:"files,omitempty"`
}

// ExportSet is admitted images as the mirror has them, with their attachments.
type ExportSet struct {
	Images []Exported
	// Blobs include the manifests.
	Blobs []v1.Descriptor
	// Ecosystems are those that the project's own advisories were asked about.
	Ecosystems []string

	holders map[digest.Digest]*mirrored
}

// Export is for the results of Mirror, which must all be accepted.
func (g *Gate) Export(results []Result) (*ExportSet, error) {
	if err := Refusal(results); err != nil {
		return nil, err
	}
	usesAdvisories := g.config.Settings.Scanner == spec.Builtin || len(g.config.Settings.Advisories) > 0
	set := &ExportSet{Images: []Exported{}, holders: map[digest.Digest]*mirrored{}}
	for _, r := range results {
		if r.mirrored == nil {
			return nil, fmt.Errorf("image %s has not been admitted", r.Name)
		}
		set.add(r)
		if usesAdvisories {
			set.Ecosystems = append(set.Ecosystems, r.ecosystems...)
		}
	}
	return set, nil
}

func (s *ExportSet) add(r Result) {
	graph := r.subject.image.Graph
	s.Images = append(s.Images, Exported{
		Name:        r.Name,
		Digest:      r.Digest,
		Attachments: graph.Attachments,
		Omitted:     oci.Digests(graph.Omitted()),
		Recipe:      r.subject.composition.Recipe,
		Files:       r.subject.composition.Files,
	})
	blobs := graph.Blobs()
	for _, node := range graph.Nodes() {
		blobs = append(blobs, node.Descriptor)
	}
	for _, b := range blobs {
		if s.holders[b.Digest] == nil {
			s.holders[b.Digest] = r.mirrored
			s.Blobs = append(s.Blobs, b)
		}
	}
}

// Open returns one of Blobs.
func (s *ExportSet) Open(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	return s.holders[b.Digest].open(ctx, b)
}

// Import makes a candidate of an image whose blobs have been put into the embedded store.
func (g *Gate) Import(ctx context.Context, image Exported) error {
	err := g.Session().Copier.Import(ctx, mirror.NewPinned(image.Name, image.Digest), image.Omitted, image.Attachments)
	if err == nil && image.Recipe != "" {
		err = build.NoteImported(g.Memo, image.Name, image.Digest, build.Composition{Recipe: image.Recipe, Files: image.Files})
	}
	if err != nil {
		return fmt.Errorf("image %s: %w", image.Name, err)
	}
	return nil
}
