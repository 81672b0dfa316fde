package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/image"
)

type registry struct {
	*remote.Repository
}

func (p *Pool) openRegistry(ctx context.Context, location string) (Repository, error) {
	if p.options.Offline {
		return nil, ErrOffline
	}
	repository, err := remote.NewRepository(location)
	if err != nil {
		return nil, err
	}
	name := repository.Reference.Registry
	host, err := once(&p.mu, p.hosts, name, func() (*registryHost, error) {
		return newRegistryHost(ctx, name, p.options.Registries[name])
	})
	if err != nil {
		return nil, err
	}
	repository.Client, repository.PlainHTTP = host.client, host.plainHTTP
	repository.MaxMetadataBytes = image.MaxManifestBytes
	return registry{repository}, nil
}

func (r registry) Resolve(ctx context.Context, tag string) (digest.Digest, error) {
	manifest, err := r.Repository.Resolve(ctx, tag)
	if _, transport := errors.AsType[*url.Error](err); err != nil && !transport && !errors.Is(err, errdef.ErrNotFound) {
		// A HEAD has no body to explain a refusal, and some registries answer it with no digest.
		var content io.ReadCloser
		if manifest, content, err = r.FetchReference(ctx, tag); err == nil {
			err = content.Close()
		}
	}
	return manifest.Digest, r.explain(err)
}

func (r registry) Manifest(ctx context.Context, id digest.Digest) (io.ReadCloser, error) {
	_, content, err := r.FetchReference(ctx, id.String())
	return content, r.explain(err)
}

func (r registry) Blob(ctx context.Context, blob v1.Descriptor) (io.ReadCloser, error) {
	content, err := r.Blobs().Fetch(ctx, blob)
	return content, r.explain(err)
}

// explain adds the next step, and drops query strings, which may hold a signature.
func (r registry) explain(err error) error {
	if err == nil {
		return nil
	}
	message, host := queryString.ReplaceAllString(err.Error(), "$1"), r.Reference.Registry
	refusal, refused := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, auth.ErrBasicCredentialNotFound),
		refused && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fmt.Errorf("%s; check the name, and log in with `docker login %s`", message, host)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s; if that is intended, set registries: {%q: {plain_http: true}}", message, host)
	case strings.Contains(message, "x509:"):
		return fmt.Errorf("%s; for a private authority, set registries: {%q: {ca_file: FILE}}", message, host)
	default:
		return errors.New(message)
	}
}
