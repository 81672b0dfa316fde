// Package upstream reads images from where they are published: a registry, an OCI
// layout or a `docker save` archive. Callers verify what it returns.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
)

// ErrOffline means that only a registry could have answered.
var ErrOffline = errors.New("--offline forbids contacting the registry")

// Repository is one place that holds images. It is safe for concurrent use, and
// what it lacks is oci.ErrNotFound.
type Repository interface {
	// Resolve returns the digest of a tag. A layout or archive that holds one image
	// needs no tag.
	Resolve(ctx context.Context, tag string) (digest.Digest, error)
	Manifest(ctx context.Context, id digest.Digest) (io.ReadCloser, error)
	Blob(ctx context.Context, blob v1.Descriptor) (io.ReadCloser, error)
	// Attachments returns the signatures and other artifacts that are about one manifest.
	Attachments(ctx context.Context, subject digest.Digest) ([]oci.Attachment, error)
}

// Options say how upstreams are reached.
type Options struct {
	Registries *registry.Pool
	Offline    bool
	// Scratch makes a temporary file, for unpacking a compressed archive.
	Scratch func() (*os.File, error)
}

// Pool opens each repository once, and tries again after a failure.
type Pool struct {
	options Options
	opened  parallel.Cache[oci.Source, Repository]
	mu      sync.Mutex
	files   []io.Closer
}

// NewPool returns a pool that has opened nothing yet.
func NewPool(options Options) *Pool {
	return &Pool{options: options}
}

// Open returns the repository of source, whose location is absolute if it is a path.
func (p *Pool) Open(ctx context.Context, source oci.Source) (Repository, error) {
	place := oci.Source{Transport: source.Transport, Location: source.Location}
	return p.opened.Get(place, func() (Repository, error) {
		switch place.Transport {
		case oci.Layout:
			return openLayout(func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(place.Location, name)) })
		case oci.Archive:
			return p.openArchive(place.Location)
		default:
			if p.options.Offline {
				return nil, ErrOffline
			}
			return p.options.Registries.Open(ctx, place.Location)
		}
	})
}

// Resolve returns the digest that a source's tag names now.
func (p *Pool) Resolve(ctx context.Context, source oci.Source) (id digest.Digest, _ error) {
	repository, err := p.Open(ctx, source)
	if err == nil {
		id, err = repository.Resolve(ctx, source.Tag)
	}
	if err != nil {
		return "", fmt.Errorf("resolving %s: %w", source, err)
	}
	return id, nil
}

// Close releases the archives that were opened.
func (p *Pool) Close() error {
	var errs []error
	for _, file := range p.files {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}

func (p *Pool) closeLater(file io.Closer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.files = append(p.files, file)
}
