package registry

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
)

// Repository is one repository of a registry. It is safe for concurrent use. What it
// lacks is oci.ErrNotFound, and callers verify what it returns.
type Repository struct {
	remote        *remote.Repository
	host          *host
	warnForbidden sync.Once
	// trustsTagList lets one list of tags stand for the whole run.
	trustsTagList bool
	overviews     parallel.Once[struct{}, overview]
}

// Path returns the repository's name within its registry.
func (r *Repository) Path() string { return r.remote.Reference.Repository }

// Origin returns the registry's scheme and host.
func (r *Repository) Origin() string { return r.host.origin(r.remote.Reference.Registry) }

// Do sends a request that reads from the repository, with its login and retries.
func (r *Repository) Do(request *http.Request) (*http.Response, error) {
	response, err := r.host.client.Do(request.WithContext(r.forReading(request.Context())))
	return response, r.explain(err)
}

// get asks for a path under the repository's own, where the library has no such request.
func (r *Repository) get(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.Origin()+"/v2/"+r.Path()+"/"+path, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	return r.Do(request)
}

func (r *Repository) forReading(ctx context.Context) context.Context {
	return auth.AppendRepositoryScope(ctx, r.remote.Reference, auth.ActionPull)
}

// Resolve returns the digest of a tag, or confirms a digest.
func (r *Repository) Resolve(ctx context.Context, reference string) (digest.Digest, error) {
	manifest, err := r.describe(ctx, reference)
	return manifest.Digest, err
}

func (r *Repository) describe(ctx context.Context, reference string) (v1.Descriptor, error) {
	manifest, err := r.remote.Resolve(ctx, reference)
	if err != nil && !isTransport(err) && !errors.Is(err, errdef.ErrNotFound) && !httpx.IsBusy(statusOf(err)) {
		// A HEAD has no body to explain a refusal, and some registries answer it with no digest.
		var content io.ReadCloser
		manifest, content, err = r.remote.FetchReference(ctx, reference)
		if err == nil {
			err = content.Close()
		}
	}
	return manifest, r.explain(err)
}

// Manifest returns a manifest's content.
func (r *Repository) Manifest(ctx context.Context, id digest.Digest) (io.ReadCloser, error) {
	return r.download(ctx, func(offset int64) (io.ReadCloser, error) {
		_, content, err := r.remote.FetchReference(ctx, id.String())
		return skip(content, offset, err)
	})
}

// ReadManifest returns the verified manifest at a tag or digest, in one request.
func (r *Repository) ReadManifest(ctx context.Context, reference string) ([]byte, error) {
	described, body, err := r.remote.FetchReference(ctx, reference)
	if err != nil {
		return nil, r.explain(err)
	}
	defer body.Close()
	data, err := blob.ReadAll(body, described.Digest, oci.MaxManifestBytes)
	return data, r.explain(err)
}

// HasBlob reports whether the repository holds a blob of that very size.
func (r *Repository) HasBlob(ctx context.Context, blob v1.Descriptor) (bool, error) {
	found, err := r.remote.Blobs().Resolve(ctx, blob.Digest.String())
	if errors.Is(err, errdef.ErrNotFound) {
		return false, nil
	}
	return err == nil && found.Size == blob.Size, r.explain(err)
}
