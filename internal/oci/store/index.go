package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
)

const (
	formatAnnotation = "dev.outfit.store"
	// wholeFormat is that of a store whose images all have every platform.
	wholeFormat = "1"
	// partialFormat keeps out programs that would take a partly listed image to be whole.
	partialFormat = "2"
)

// Tags are the manifests that one place lists.
type Tags map[string]v1.Descriptor

// listing is what index.json says. Once shared, it isn't changed.
type listing map[Place]Tags

// index is a layout's index.json, which other processes may change too.
type index struct {
	folder string

	mu     sync.Mutex
	loaded listing
	// version tells whether the file is still the one that was loaded.
	version fs.FileInfo
	next    *batch

	writing sync.Mutex
}

// batch is the edits that go into one write, so that a thousand images don't cost a
// thousand writes.
type batch struct {
	edits []func(listing)
	write func() error
}

func (x *index) path() string { return filepath.Join(x.folder, v1.ImageIndexFile) }

func (x *index) current() (listing, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	info, err := os.Stat(x.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return listing{}, nil
	case err != nil:
		return nil, err
	case x.version != nil && isUnchanged(x.version, info):
		return x.loaded, nil
	}
	loaded, err := x.read()
	if err == nil {
		x.loaded = loaded
		x.version = info
	}
	return loaded, err
}

func isUnchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) && before.Size() == now.Size()
}

func (x *index) read() (listing, error) {
	data, err := os.ReadFile(x.path())
	if errors.Is(err, fs.ErrNotExist) {
		return listing{}, nil
	} else if err != nil {
		return nil, err
	}
	var stored v1.Index
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fault.WithHint(fmt.Errorf("%s is damaged: %w", x.path(), err), "delete that file; images are judged and listed again")
	}
	if found := stored.Annotations[formatAnnotation]; found != wholeFormat && found != partialFormat {
		return nil, fault.Invalid.Errorf("%s has format %s, and this Outfit reads %s; upgrade Outfit", x.path(), found, partialFormat)
	}
	l := listing{}
	for _, manifest := range stored.Manifests {
		place, tag, _ := strings.Cut(manifest.Annotations[v1.AnnotationRefName], ":")
		manifest.Annotations = scopeOf(manifest).annotations()
		l.set(parsePlace(place), tag, manifest)
	}
	return l, nil
}

func (l listing) set(place Place, tag string, manifest v1.Descriptor) {
	if l[place] == nil {
		l[place] = Tags{}
	}
	l[place][tag] = manifest
}

// change returns once edit is on disk.
func (x *index) change(edit func(listing)) error {
	x.mu.Lock()
	if x.next == nil {
		b := new(batch)
		b.write = sync.OnceValue(func() error { return x.write(b) })
		x.next = b
	}
	b := x.next
	b.edits = append(b.edits, edit)
	x.mu.Unlock()
	return b.write()
}

func (x *index) write(b *batch) error {
	x.writing.Lock()
	defer x.writing.Unlock()
	x.mu.Lock()
	x.next = nil
	x.mu.Unlock()

	lock, err := atomicfile.Lock(filepath.Join(x.folder, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	l, err := x.read()
	if err != nil {
		return err
	}
	for _, edit := range b.edits {
		edit(l)
	}
	if err := x.save(l); err != nil {
		return err
	}
	info, err := os.Stat(x.path())
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loaded = l
	x.version = info
	return err
}

func (x *index) save(l listing) error {
	named := map[string]v1.Descriptor{}
	format := wholeFormat
	for place, tags := range l {
		for tag, manifest := range tags {
			name := place.String() + ":" + tag
			scope := scopeOf(manifest)
			if scope != nil {
				format = partialFormat
			}
			manifest.Annotations = map[string]string{v1.AnnotationRefName: name}
			maps.Copy(manifest.Annotations, scope.annotations())
			named[name] = manifest
		}
	}
	stored := newIndex()
	stored.Annotations = map[string]string{formatAnnotation: format}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		stored.Manifests = append(stored.Manifests, named[name])
	}
	return writeLayout(x.folder, stored)
}

func newIndex(manifests ...v1.Descriptor) v1.Index {
	return v1.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex,
		Manifests: append([]v1.Descriptor{}, manifests...),
	}
}

func writeLayout(folder string, stored v1.Index) error {
	marker := filepath.Join(folder, v1.ImageLayoutFile)
	if _, err := os.Stat(marker); err != nil {
		if err := atomicfile.WriteFile(marker, []byte(`{"imageLayoutVersion":"`+v1.ImageLayoutVersion+`"}`), 0o644); err != nil {
			return err
		}
	}
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(folder, v1.ImageIndexFile), data, 0o644)
}
