// Package store holds the gate's images: candidates/<name> has what has been copied, and
// mirror/<name> what has been admitted. It is a folder (Embedded) or a registry (Remote).
//
// Invariants, from which the order of writes follows:
//   - a blob is present only if its content matches its digest;
//   - a tag names a manifest only after all that it refers to, and all that is attached
//     to it, is present;
//   - Embedded may list an index with only some of its children, and then records which;
//   - an image loses its tags before any of its content.
package store

import (
	"cmp"
	"context"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// Area is one side of the gate.
type Area string

// The areas.
const (
	Candidates Area = "candidates"
	Mirror     Area = "mirror"
)

// Place is one repository of a store.
type Place struct {
	Area Area
	Name string
}

func (p Place) String() string { return string(p.Area) + "/" + p.Name }

func parsePlace(text string) Place {
	area, name, _ := strings.Cut(text, "/")
	return Place{Area(area), name}
}

// Entry is an image in a place. It is listed there under keep-<digest hex>, and in the
// mirror also under its Tag, if it has one.
type Entry struct {
	Place
	Digest digest.Digest
	Tag    string
}

// In returns the same image in another area.
func (e Entry) In(area Area) Entry {
	e.Area = area
	return e
}

// tags returns the entry's tags in the order of writing. If the last is there, so is all of the image.
func (e Entry) tags() []string {
	keep := oci.KeepTag(e.Digest)
	if e.Area != Mirror || cmp.Or(e.Tag, keep) == keep {
		return []string{keep}
	}
	return []string{keep, e.Tag}
}

// Fetch starts a blob's download, or returns the one under way.
type Fetch func() (*blob.Download, error)

// Store is where the gate keeps images. Its methods are safe for concurrent use. Manifests
// are also kept in the embedded store's folder, whichever Store holds the image, and are
// there before any method is given their graph.
type Store interface {
	// Open returns a place, to read from.
	Open(ctx context.Context, place Place) (upstream.Repository, error)
	// Find returns the area that lists an image, or "". The entry's own area is ignored.
	Find(ctx context.Context, entry Entry) (Area, error)
	// Whole reports whether an image that Find found has all its tags and content. Unless
	// thorough, it may go by what it knows rather than ask.
	Whole(ctx context.Context, entry Entry, graph oci.Graph, thorough bool) (bool, error)
	// Children says which children of an image's indexes its place should have.
	Children(entry Entry) (oci.Children, error)
	// Knows reports whether Put is likely to need no download.
	Knows(blob v1.Descriptor) bool
	// Put gives a place a blob, and calls fetch only if no other place can supply it.
	Put(ctx context.Context, place Place, blob v1.Descriptor, fetch Fetch) error
	// PutManifests stores an image's manifests and tags, and reads its digest back. If a blob is
	// missing, the error is registry.ErrIncomplete.
	PutManifests(ctx context.Context, entry Entry, graph oci.Graph) error
	// Entries returns the images that have one of these names, or any that the store knows.
	Entries(ctx context.Context, names []string) ([]Entry, error)
	// Claims says which projects use the images that Entries returns for the same names.
	Claims(ctx context.Context, names []string) (*Claims, error)
	// NameOf returns what users call a place.
	NameOf(place Place) string
	// Remove takes an image from its place, except for the spared manifests under it. The error is
	// registry.ErrRetained if the store won't.
	Remove(ctx context.Context, entry Entry, graph oci.Graph, spared map[digest.Digest]bool) error
}
