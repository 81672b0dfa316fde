// Package build turns a project's image definitions into pinned images. One that is copied from upstream
// needs only its pin. One that is composed is made here, from a base, other images' files, downloads and
// local files, and always has the same digest for the same inputs. One that has a Dockerfile is built by
// the user's builder while it is pinned, since only the result tells its digest.
package build

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/scan/indexer"
)

// Catalog is the images that a project declares.
type Catalog interface {
	Images() []project.Image
	// Parts returns the declared images that one is composed from.
	Parts(project.Image) []project.Image
	// ImageAt returns the image that a project:NAME source names.
	ImageAt(source oci.Source, at yamldoc.Position) (project.Image, error)
}

// Pins are the digests that images are built from.
type Pins struct {
	Lock lockfile.Lock
	// Unresolved says why an image has no pin, by its origin. Lock keeps whatever entry it had.
	Unresolved map[string]error
}

// Tools are what building works with. They outlive a Builder.
type Tools struct {
	Copier     *mirror.Copier
	Indexer    *indexer.Indexer
	Downloader *Downloader
	// Prepare is called before anything is written to the cache.
	Prepare func() error
}

// Image is one of a project's images, with its digest.
type Image struct {
	mirror.Pinned
	// Composition is empty for an image that is copied from upstream. A built image has only its Recipe.
	Composition
}

// Composition is how a composed image came about.
type Composition struct {
	// Recipe is the digest of its definition and its pins.
	Recipe digest.Digest
	// Files has the digest of each local input.
	Files map[string]digest.Digest
	// UnsignedPart says which of the project's images in it lacks a required signature.
	UnsignedPart string
	Warnings     []string

	digest     digest.Digest
	provenance layers.Provenance
	// attachment holds the provenance. It is nil for an image that a bundle brought, which has its own.
	attachment *oci.Attachment
}

// Builder does each piece of work once, however many images need it. It remembers failures and local
// files too, so make one for each pass over a project.
type Builder struct {
	Tools
	catalog Catalog
	pins    Pins

	downloads    *Downloads
	compositions parallel.Once[string, Composition]
	signatures   parallel.Once[string, string]
	parts        parallel.Once[string, part]
	filesystems  parallel.Once[string, *filesystem]
	localFiles   parallel.Once[string, layers.FileSet]
	copiedPaths  parallel.Once[oci.Platform, map[string][]string]
	donors       parallel.Once[string, *donor]
	spools       parallel.Once[digest.Digest, spool]
	layers       parallel.Once[string, layers.Written]
	packages     parallel.Once[string, string]

	mu        sync.Mutex
	temporary []io.Closer
}

// New returns a builder that has done nothing yet.
func New(tools Tools, catalog Catalog, pins Pins) *Builder {
	return &Builder{Tools: tools, catalog: catalog, pins: pins, downloads: tools.Downloader.Batch()}
}

// Close removes the builder's temporary files.
func (b *Builder) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for _, file := range b.temporary {
		errs = append(errs, file.Close())
	}
	b.temporary = nil
	return errors.Join(errs...)
}

func (b *Builder) closeLater(file io.Closer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.temporary = append(b.temporary, file)
}

// Build returns one of the project's images, which it composes if need be. With an error, the image has its names and no digest.
func (b *Builder) Build(ctx context.Context, declared project.Image) (Image, error) {
	image := Image{Pinned: mirror.NewPinned(declared.Name, "")}
	image.Origin = declared.Origin
	image.Reference = referenceOf(declared)
	if oci.ValidTag(declared.Label()) {
		image.Tag = declared.Label()
	}
	if err := b.Prepare(); err != nil {
		return image, err
	}
	if declared.IsComposed() {
		composition, err := b.composeOnce(ctx, declared)
		if err != nil {
			return image, err
		}
		image.Composition = composition
		image.Digest = composition.digest
		image.Provenance = composition.attachment
		return image, nil
	}
	if err := b.pins.Unresolved[declared.Origin]; err != nil {
		return image, err
	}
	image.Digest = b.pins.Lock.Images[declared.Origin].Digest
	if declared.Build != nil {
		image.Recipe = definitionOf(declared)
		return image, nil
	}
	image.Source = new(SourceOf(declared))
	return image, nil
}

func referenceOf(i project.Image) string {
	if i.From != nil {
		return i.From.String()
	}
	return oci.Source{Transport: oci.Project, Location: oci.RepositoryOf(i.Origin), Tag: string(i.Variant.Tag)}.String()
}

// SourceOf returns the upstream of an image that has one.
func SourceOf(i project.Image) oci.Source { return Locate(i.Folder, *i.From) }

// Locate makes a source's path absolute, if it has one.
func Locate(folder string, source oci.Source) oci.Source {
	if source.IsOnDisk() {
		source.Location = project.Resolve(folder, source.Location)
	}
	return source
}

// WithParts returns an image and then all that it is composed from, however indirectly, each once.
func WithParts(catalog Catalog, i project.Image) []project.Image {
	all := []project.Image{i}
	for n := 0; n < len(all); n++ {
		for _, part := range catalog.Parts(all[n]) {
			if !slices.ContainsFunc(all, func(seen project.Image) bool { return seen.Origin == part.Origin }) {
				all = append(all, part)
			}
		}
	}
	return all
}
