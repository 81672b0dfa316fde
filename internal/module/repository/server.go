package repository

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/oci/registry"
)

const (
	maxListBytes = 64 << 20
)

// webServer is a web server. Its credentials go with each request to its own origin, and with no other.
type webServer struct {
	home        url.URL
	credentials http.Header
	next        http.RoundTripper
}

// statusError is an answer other than 200.
type statusError struct {
	place  string
	status int
}

func (r statusError) Error() string {
	text := fmt.Sprintf("%s answers %d %s", r.place, r.status, http.StatusText(r.status))
	if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
		return text + "; check the repository's credentials"
	}
	return text
}

func (o Options) newWebServer(home url.URL, credentials http.Header) (*webServer, error) {
	transport, err := httpx.NewTransport(home.Host, httpx.Options{Authorities: registry.Authorities(o.Hosts), Say: o.Progress.Note})
	return &webServer{home, credentials, transport}, err
}

// RoundTrip is called for each hop of a redirect, so that credentials never follow one to another origin.
func (s *webServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.home.Scheme == "https" && request.URL.Scheme != "https" {
		return nil, errors.New("the repository is reached by https, but leads to this address, which isn't")
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "outfit")
	request.Header.Del("Referer")
	if request.URL.Scheme == s.home.Scheme && strings.EqualFold(request.URL.Host, s.home.Host) {
		maps.Copy(request.Header, s.credentials)
	}
	return s.next.RoundTrip(request)
}

func (s *webServer) open(ctx context.Context, at *url.URL) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, s.explain(err)
	}
	response, err := (&http.Client{Transport: s}).Do(request)
	if err != nil {
		return nil, s.explain(err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(statusError{httpx.Redact(at.String()), response.StatusCode}, response.Body.Close())
	}
	return response.Body, nil
}

func (s *webServer) explain(err error) error {
	switch message := httpx.Redact(err.Error()); {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case httpx.IsUntrusted(err):
		return httpx.WithAuthorityHint(message, s.home.Host)
	default:
		return errors.New(message)
	}
}

// read returns a list, whole.
func (s *webServer) read(ctx context.Context, at *url.URL) ([]byte, error) {
	body, err := s.open(ctx, at)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxListBytes+1))
	if len(data) > maxListBytes {
		err = errors.New("it is larger than the limit of 64 MiB")
	}
	if err != nil {
		return nil, s.explain(fmt.Errorf("reading %s: %w", at, err))
	}
	return data, nil
}
