package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
)

const (
	maxListingBytes     = 64 << 20
	containerdImageName = "io.containerd.image.name"
)

// opener opens a file in a folder or archive.
type opener func(name string) (io.ReadCloser, error)

// named is an image in a layout or archive, and the names that it has there.
type named struct {
	digest digest.Digest
	names  []string
}

// local is a layout or archive.
type local struct {
	images []named
	open   func(digest.Digest) (io.ReadCloser, error)
	// attached is what a layout's index attaches to each manifest. It is found on first use.
	attached     map[digest.Digest][]oci.Attachment
	findAttached sync.Once
}

func openLayout(open opener) (*local, error) {
	var index v1.Index
	if err := readListing(open, v1.ImageIndexFile, &index); err != nil {
		return nil, fmt.Errorf("not an OCI layout: %w", err)
	}
	layout := &local{open: func(id digest.Digest) (io.ReadCloser, error) {
		if err := id.Validate(); err != nil {
			return nil, fmt.Errorf("%q: %w", id, err)
		}
		return open(path.Join(v1.ImageBlobsDir, id.Algorithm().String(), id.Encoded()))
	}}
	for _, manifest := range index.Manifests {
		if err := manifest.Digest.Validate(); err != nil {
			return nil, fmt.Errorf("%s names %q: %w", v1.ImageIndexFile, manifest.Digest, err)
		}
		names := []string{manifest.Annotations[containerdImageName], manifest.Annotations[v1.AnnotationRefName]}
		layout.images = append(layout.images, named{manifest.Digest, slices.DeleteFunc(names, func(n string) bool { return n == "" })})
	}
	return layout, nil
}

func readListing[T v1.Index | []savedImage](open opener, name string, into *T) error {
	file, err := open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, maxListingBytes)).Decode(into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (l *local) Resolve(_ context.Context, tag string) (digest.Digest, error) {
	var matches []digest.Digest
	var offered []string
	for _, candidate := range l.images {
		offered = append(offered, candidate.names...)
		fits := tag == "" || slices.ContainsFunc(candidate.names, func(name string) bool { return nameFits(name, tag) })
		if fits && (tag != "" || !l.isAttached(candidate.digest)) && !slices.Contains(matches, candidate.digest) {
			matches = append(matches, candidate.digest)
		}
	}
	switch len(matches) {
	case 1:
		return matches[0], nil
	case 0:
		return "", fmt.Errorf("it holds no image tagged %q, only [%s]", tag, strings.Join(offered, ", "))
	default:
		return "", fmt.Errorf("it holds %d images that fit; add :TAG or @DIGEST to pick one of [%s]", len(matches), strings.Join(offered, ", "))
	}
}

// nameFits matches a bare tag, or a whole reference in any of its spellings.
func nameFits(name, wanted string) bool {
	if name == wanted || strings.HasSuffix(name, ":"+wanted) {
		return true
	}
	have, haveErr := oci.ParseSource(name)
	want, wantErr := oci.ParseSource(wanted)
	return haveErr == nil && wantErr == nil && have == want
}

func (l *local) Manifest(_ context.Context, id digest.Digest) (io.ReadCloser, error) {
	content, err := l.open(id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", id, oci.ErrNotFound)
	}
	return content, err
}

func (l *local) Blob(_ context.Context, blob v1.Descriptor) (io.ReadCloser, error) {
	return l.open(blob.Digest)
}

func (l *local) read(id digest.Digest, limit int64) ([]byte, error) {
	content, err := l.open(id)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return blob.ReadAll(content, id, limit)
}

// complete reports whether every manifest and blob that the images name is there.
func (l *local) complete() bool {
	return len(l.images) > 0 && !slices.ContainsFunc(l.images, func(i named) bool { return !l.hasAllOf(i.digest) })
}

func (l *local) hasAllOf(root digest.Digest) bool {
	nodes, err := oci.Nodes(l.read, root)
	if err != nil {
		return false
	}
	for _, node := range nodes {
		for _, part := range node.Manifest.Blobs() {
			content, err := l.open(part.Digest)
			if err != nil {
				return false
			}
			_ = content.Close() // nothing was read
		}
	}
	return true
}
