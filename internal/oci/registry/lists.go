package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/base/httpx"
)

// ErrNoCatalogue means that a registry doesn't list its repositories, or not for this login.
var ErrNoCatalogue = errors.New("the registry doesn't list its repositories")

// Tags returns every tag, and none if the repository doesn't exist.
func (r *Repository) Tags(ctx context.Context) ([]string, error) {
	var pages httpx.Pages
	err := r.remote.Tags(ctx, "", pages.Add)
	if statusOf(err) == http.StatusNotFound && pages.Count == 0 {
		if hasCode(err, errcode.ErrorCodeNameUnknown) {
			return nil, nil
		}
		err = r.ping(ctx) // any web server would say 404
	}
	if err != nil {
		err = fmt.Errorf("listing the tags of %s: %w", r.Path(), err)
	}
	return pages.Names, r.explain(err)
}

func (r *Repository) registry() *remote.Registry {
	return &remote.Registry{RepositoryOptions: remote.RepositoryOptions{
		Client: r.host.client, Reference: r.remote.Reference, PlainHTTP: r.remote.PlainHTTP, MaxMetadataBytes: r.remote.MaxMetadataBytes,
	}}
}

func (r *Repository) ping(ctx context.Context) error {
	_, err := r.host.pinged.Get(struct{}{}, func() (struct{}, error) { return struct{}{}, r.registry().Ping(r.forReading(ctx)) })
	if err != nil {
		return fmt.Errorf("%s doesn't answer as a registry: %s", r.remote.Reference.Registry, err.Error()) // which mustn't pass for "not found"
	}
	return nil
}

// Catalogue returns the path of every repository in the same registry.
func (r *Repository) Catalogue(ctx context.Context) ([]string, error) {
	var pages httpx.Pages
	err := r.registry().Repositories(ctx, "", pages.Add)
	if (isRefusal(err) && statusOf(err) < http.StatusInternalServerError || errors.Is(err, auth.ErrBasicCredentialNotFound)) && pages.Count == 0 {
		return nil, ErrNoCatalogue
	}
	if err != nil {
		err = fmt.Errorf("listing the repositories: %w", err)
	}
	return pages.Names, r.explain(err)
}
