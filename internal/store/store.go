// Package store is the embedded store: an OCI layout in which candidates/<name> holds
// what has been copied and mirror/<name> what has been admitted.
//
// Invariants, from which the order of writes follows:
//   - a blob is present only if its content matches its digest;
//   - the index names a manifest only after all that it refers to is present.
package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/blob"
	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/fault"
)

const (
	formatAnnotation = "dev.outfit.store"
	format           = "1"
)

// Area is one side of the gate.
type Area string

// The areas.
const (
	Candidates Area = "candidates"
	Mirror     Area = "mirror"
)

// Store is the layout in one folder.
type Store struct {
	blob.Folder
}

// Open returns the store in folder, which need not exist yet.
func Open(folder string) (*Store, error) {
	s := &Store{blob.Folder(folder)}
	if _, err := s.readIndex(); err != nil {
		return nil, err
	}
	return s, s.Sweep()
}

// Entry is an image under its name, and optionally a tag.
type Entry struct {
	Name, Tag string
	Manifest  v1.Descriptor
}

// Add lists images in an area, each under keep-<digest hex> and its tag.
func (s *Store) Add(area Area, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	lock, err := durable.Lock(s.file("lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	index, err := s.readIndex()
	if err != nil {
		return err
	}
	named := map[string]v1.Descriptor{}
	for _, manifest := range index.Manifests {
		named[manifest.Annotations[v1.AnnotationRefName]] = manifest
	}
	for _, entry := range entries {
		for _, tag := range []string{keepTag(entry.Manifest.Digest), cmp.Or(entry.Tag, keepTag(entry.Manifest.Digest))} {
			name := refName(area, entry.Name, tag)
			entry.Manifest.Annotations = map[string]string{v1.AnnotationRefName: name}
			named[name] = entry.Manifest
		}
	}
	index.Manifests = index.Manifests[:0]
	for _, name := range slices.Sorted(maps.Keys(named)) {
		index.Manifests = append(index.Manifests, named[name])
	}
	return errors.Join(
		writeJSON(s.file(v1.ImageLayoutFile), v1.ImageLayout{Version: v1.ImageLayoutVersion}),
		writeJSON(s.file(v1.ImageIndexFile), index))
}

// Lists reports whether an area holds the digest under the name.
func (s *Store) Lists(area Area, name string, id digest.Digest) (bool, error) {
	index, err := s.readIndex()
	wanted := refName(area, name, keepTag(id))
	return slices.ContainsFunc(index.Manifests, func(manifest v1.Descriptor) bool {
		return manifest.Digest == id && manifest.Annotations[v1.AnnotationRefName] == wanted
	}), err
}

func keepTag(id digest.Digest) string { return "keep-" + id.Encoded() }

func refName(area Area, name, tag string) string { return fmt.Sprintf("%s/%s:%s", area, name, tag) }

func (s *Store) file(name string) string { return filepath.Join(string(s.Folder), name) }

func (s *Store) readIndex() (v1.Index, error) {
	index := v1.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex,
		Annotations: map[string]string{formatAnnotation: format},
	}
	path := s.file(v1.ImageIndexFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return index, nil
	} else if err != nil {
		return index, err
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return index, fault.WithHint(fmt.Errorf("%s is damaged: %w", path, err), "delete that file; images are judged and listed again")
	}
	if found := index.Annotations[formatAnnotation]; found != format {
		return index, fault.Invalid.Errorf("%s has format %s, and this Outfit reads %s; upgrade Outfit", path, found, format)
	}
	return index, nil
}

// writeJSON leaves a file alone if it already has the content.
func writeJSON[T v1.Index | v1.ImageLayout](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, data) {
		return nil
	}
	return durable.WriteFile(path, data, 0o644)
}
