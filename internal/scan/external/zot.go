package external

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/outfit/outfit/internal/gate/policy"
)

const (
	zotPageSize     = 1000
	maxZotPageBytes = 32 << 20

	zotQuery = `query ($image: String!, $limit: Int!, $offset: Int!) {
  CVEListForImage(image: $image, requestedPage: {limit: $limit, offset: $offset, sortBy: ALPHABETIC_ASC}) {
    Tag
    Summary {MaxSeverity Count}
    CVEList {Id Severity PackageList {Name PackagePath InstalledVersion FixedVersion}}
  }
}`
)

// Client sends requests, with whatever credentials the registry wants.
type Client interface {
	Do(*http.Request) (*http.Response, error)
}

// Zot asks a Zot registry for its own scan of an image that it holds.
type Zot struct {
	client   Client
	endpoint string
}

// NewZot returns the scanner of the registry at baseURL, such as https://registry.example.com.
func NewZot(client Client, baseURL string) *Zot {
	return &Zot{client, strings.TrimSuffix(baseURL, "/") + "/v2/_zot/ext/search"}
}

// Assess reads every page of the scan of img.Manifest in img.Repository. Zot doesn't list
// packages, so the assessment counts none: it admits nothing until the caller does.
func (z *Zot) Assess(ctx context.Context, img Image) (policy.Assessment, error) {
	name := img.Repository + "@" + img.Manifest.String()
	findings, err := collectZotPages(img.Manifest, func(offset int) ([]byte, error) { return z.fetch(ctx, name, offset) })
	if err != nil {
		return policy.Assessment{}, fmt.Errorf("Zot's scan of %s (%s): %w", name, img.Platform, err) //nolint:staticcheck // a name
	}
	return policy.Assessment{
		Platform: img.Platform, Findings: findings,
		NotCovered: []string{"Zot tells neither which packages it checked nor how old its database is"},
	}, nil
}

func (z *Zot) fetch(ctx context.Context, name string, offset int) ([]byte, error) {
	variables, err := json.Marshal(struct {
		Image  string `json:"image"`
		Limit  int    `json:"limit"`
		Offset int    `json:"offset"`
	}{name, zotPageSize, offset})
	if err != nil {
		return nil, err
	}
	query := url.Values{"query": {zotQuery}, "variables": {string(variables)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, z.endpoint+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := z.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the whole query
	}
	if err != nil {
		return nil, fmt.Errorf("%s can't be reached: %w; check gate.registry", z.endpoint, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxZotPageBytes+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s answered %s; %s", z.endpoint, response.Status, zotAdvice(response.StatusCode))
	case err != nil:
		return nil, fmt.Errorf("the answer broke off: %w; try again", err)
	case len(body) > maxZotPageBytes:
		return nil, fmt.Errorf("a page is larger than the limit of %d MiB; %s", maxZotPageBytes>>20, checkVersion)
	default:
		return body, nil
	}
}

func zotAdvice(status int) string {
	switch status {
	case http.StatusNotFound:
		return "check that the registry is Zot, with extensions.search and its cve setting on"
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return "check that Zot holds the repository, and is recent enough to summarise a scan"
	case http.StatusUnauthorized, http.StatusForbidden:
		return "log in to the registry as a user who may read the repository"
	default:
		return "see Zot's log"
	}
}
