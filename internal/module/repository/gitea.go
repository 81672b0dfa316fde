package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/project/spec"
)

// Names asks Gitea's API, since git itself can't list repositories.
func (g *Git) Names(ctx context.Context) ([]spec.Name, error) {
	if g.stated.URL.Scheme == "ssh" {
		return nil, ErrUnlisted
	}
	token, err := g.options.token(g.stated.AuthTokenPath)
	if err != nil {
		return nil, err
	}
	credentials := http.Header{}
	if token != "" {
		credentials.Set("Authorization", gitLogin(token))
	}
	server, err := g.options.newSite(g.stated.URL.URL, credentials)
	if err != nil {
		return nil, err
	}
	names, err := g.namesAt(ctx, server, "orgs")
	if errors.Is(err, ErrUnlisted) {
		return g.namesAt(ctx, server, "users")
	}
	return names, err
}

// namesAt reads on to an empty page, because a server may send fewer than were asked for.
func (g *Git) namesAt(ctx context.Context, server *site, owners string) ([]spec.Name, error) {
	var pages httpx.Pages
	for at := g.stated.URL.JoinPath("/api/v1", owners, string(g.stated.Organization), "repos"); ; {
		at.RawQuery = fmt.Sprintf("limit=50&page=%d", pages.Count+1)
		var page []struct{ Name string }
		data, err := server.read(ctx, at)
		refused, answered := errors.AsType[refusal](err)
		if err == nil {
			err, answered = json.Unmarshal(data, &page), true
		}
		switch {
		case err != nil && answered && pages.Count == 0 && refused.status < http.StatusTooManyRequests:
			return nil, ErrUnlisted
		case err == nil && len(page) == 0:
			return validNames(pages.Names), nil
		}
		var names []string
		for _, repository := range page {
			names = append(names, repository.Name)
		}
		if err = cmp.Or(err, pages.Add(names)); err != nil {
			return nil, fmt.Errorf("listing the git repositories: %w", err)
		}
	}
}
