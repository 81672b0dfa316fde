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
	if g.config.URL.Scheme == "ssh" {
		return nil, ErrUnlisted
	}
	token, err := g.options.token(g.config.AuthTokenPath)
	if err != nil {
		return nil, err
	}
	credentials := http.Header{}
	if token != "" {
		credentials.Set("Authorization", gitLogin(token))
	}
	server, err := g.options.newWebServer(g.config.URL.URL, credentials)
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
func (g *Git) namesAt(ctx context.Context, server *webServer, owners string) ([]spec.Name, error) {
	var pages httpx.Pages
	at := g.config.URL.JoinPath("/api/v1", owners, string(g.config.Organization), "repos")
	for {
		at.RawQuery = fmt.Sprintf("limit=50&page=%d", pages.Count+1)
		var page []struct{ Name string }
		data, err := server.read(ctx, at)
		refused, answered := errors.AsType[statusError](err)
		if err == nil {
			err = json.Unmarshal(data, &page)
			answered = true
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
