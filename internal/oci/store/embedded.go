package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
)

// Embedded is a Store in an OCI layout. It keeps referrers as a registry without an API
// for them does, under the fallback tag.
type Embedded struct {
	Blobs       blob.Folder
	index       *index
	downloading parallel.Locks[digest.Digest]
}

// OpenEmbedded returns the store in folder, which need not exist yet.
func OpenEmbedded(folder string) (*Embedded, error) {
	s := &Embedded{Blobs: blob.Folder(folder), index: &index{folder: folder}}
	if _, err := s.index.current(); err != nil {
		return nil, err
	}
	return s, s.Blobs.Sweep()
}

// Tags returns what a place lists. The caller must not change it.
func (s *Embedded) Tags(place Place) (Tags, error) {
	l, err := s.index.current()
	return l[place], err
}

// Places returns those that list anything, in order.
func (s *Embedded) Places() ([]Place, error) {
	l, err := s.index.current()
	places := slices.DeleteFunc(slices.Collect(maps.Keys(l)), func(p Place) bool { return len(l[p]) == 0 })
	slices.SortFunc(places, func(a, b Place) int { return cmp.Compare(a.String(), b.String()) })
	return places, err
}

// Find implements Store.
func (s *Embedded) Find(_ context.Context, entry Entry) (Area, error) {
	l, err := s.index.current()
	for _, area := range []Area{Mirror, Candidates} {
		if l[Place{area, entry.Name}][oci.KeepTag(entry.Digest)].Digest == entry.Digest {
			return area, nil
		}
	}
	return "", err
}

// Whole implements Store. Being thorough means reading every blob.
func (s *Embedded) Whole(ctx context.Context, entry Entry, graph oci.Graph, thorough bool) (bool, error) {
	listed, err := s.Tags(entry.Place)
	wanted, _ := tagsOf(entry, graph)
	whole := listed.scope(entry.Digest).covers(graph)
	for _, b := range graph.Blobs() {
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		// Every blob is read, even after a failure, because reading drops a damaged one.
		if !s.Blobs.Has(b) || thorough && s.Blobs.Check(b.Digest) != nil {
			whole = false
		}
	}
	for tag, manifest := range wanted {
		whole = whole && listed[tag].Digest == manifest.Digest && s.Blobs.Has(manifest)
	}
	return whole, err
}

// Knows implements Store.
func (s *Embedded) Knows(b v1.Descriptor) bool { return s.Blobs.Has(b) }

// Put implements Store.
func (s *Embedded) Put(_ context.Context, _ Place, b v1.Descriptor, fetch Fetch) error {
	defer s.downloading.Take(b.Digest)()
	if s.Blobs.Has(b) {
		return nil
	}
	download, err := fetch()
	if err != nil {
		return err
	}
	return download.Keep()
}

// PutManifests implements Store.
func (s *Embedded) PutManifests(_ context.Context, entry Entry, graph oci.Graph) error {
	for _, b := range graph.Blobs() {
		if !s.Blobs.Has(b) {
			return fmt.Errorf("%w: %s", registry.ErrIncomplete, b.Digest)
		}
	}
	tags, lists := tagsOf(entry, graph)
	for _, list := range lists {
		if err := s.Blobs.Put(describeList(list), bytes.NewReader(list)); err != nil {
			return err
		}
	}
	return s.index.change(func(l listing) {
		root := graph.Root()
		root.Annotations = l[entry.Place].scope(entry.Digest).with(graph).annotations()
		for tag, manifest := range tags {
			l.set(entry.Place, tag, manifest)
		}
		l.set(entry.Place, oci.KeepTag(entry.Digest), root)
	})
}

// tagsOf returns all the tags that an image comes with, and the lists of referrers that
// some of them name.
func tagsOf(entry Entry, graph oci.Graph) (tags Tags, lists [][]byte) {
	tags = Tags{}
	referrers := map[digest.Digest][]v1.Descriptor{}
	for _, tag := range entry.tags() {
		tags[tag] = graph.Root()
	}
	for _, a := range graph.Attachments {
		if a.Tag != "" {
			tags[a.Tag] = a.Manifest
		} else {
			referrers[a.Subject] = append(referrers[a.Subject], a.Manifest)
		}
	}
	for subject, manifests := range referrers {
		slices.SortFunc(manifests, func(a, b v1.Descriptor) int { return cmp.Compare(a.Digest, b.Digest) })
		list, _ := json.Marshal(newIndex(manifests...)) // descriptors always encode
		tags[oci.ReferrersTag(subject)] = describeList(list)
		lists = append(lists, list)
	}
	return tags, lists
}

func describeList(list []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: v1.MediaTypeImageIndex, Digest: digest.FromBytes(list), Size: int64(len(list))}
}

// Entries implements Store.
func (s *Embedded) Entries(context.Context, []string) ([]Entry, error) {
	l, err := s.index.current()
	var entries []Entry
	for place, tags := range l {
		for tag, manifest := range tags {
			if manifest.Digest.Validate() == nil && tag == oci.KeepTag(manifest.Digest) {
				entries = append(entries, Entry{Place: place, Digest: manifest.Digest})
			}
		}
	}
	return entries, err
}

// NameOf implements Store.
func (*Embedded) NameOf(place Place) string { return place.String() }

// Remove implements Store. It removes tags, and leaves blobs for a sweep.
func (s *Embedded) Remove(_ context.Context, entry Entry, graph oci.Graph, spared map[digest.Digest]bool) error {
	return s.index.change(func(l listing) {
		maps.DeleteFunc(l[entry.Place], func(_ string, manifest v1.Descriptor) bool { return manifest.Digest == entry.Digest })
		for _, node := range graph.Nodes() {
			if id := node.Descriptor.Digest; !spared[id] {
				for _, tag := range append(oci.CosignTags(id), oci.ReferrersTag(id)) {
					delete(l[entry.Place], tag)
				}
			}
		}
	})
}

// Excerpt makes a layout that lists one manifest and shares the store's blobs, for another
// program to read. The caller removes it.
func (s *Embedded) Excerpt(manifest v1.Descriptor) (folder string, err error) {
	folder, err = os.MkdirTemp("", "outfit-")
	if err != nil {
		return "", err
	}
	blobs, err := filepath.Abs(filepath.Join(string(s.Blobs), v1.ImageBlobsDir))
	if err == nil {
		err = cmp.Or(os.Symlink(blobs, filepath.Join(folder, v1.ImageBlobsDir)), writeLayout(folder, newIndex(manifest)))
	}
	if err != nil {
		_ = os.RemoveAll(folder) // the first error is the one to report
	}
	return folder, err
}
