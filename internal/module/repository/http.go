package repository

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project/spec"
)

var headerPattern = regexp.MustCompile(`^([A-Za-z0-9_-]+):\s*(.+)$`)

// HTTP is a folder on a web server.
type HTTP struct {
	at        *url.URL
	webServer func() (*webServer, error)
	indexes   parallel.Once[struct{}, index]
}

// NewHTTP returns a repository whose index is read once.
func NewHTTP(config spec.HTTPSource, options Options) *HTTP {
	at := &config.URL.URL
	if !strings.HasSuffix(at.Path, "/"+indexFile) {
		at = at.JoinPath("/", indexFile)
	}
	return &HTTP{
		at: at,
		webServer: sync.OnceValues(func() (*webServer, error) {
			credentials, err := options.headers(config)
			if err != nil {
				return nil, err
			}
			return options.newWebServer(*at, credentials)
		}),
	}
}

func (o Options) headers(config spec.HTTPSource) (http.Header, error) {
	header, errHeader := o.credential("auth_header", config.AuthHeader)
	username, errUsername := o.credential("username", config.Username)
	password, errPassword := o.credential("password", config.Password)
	credentials := http.Header{}
	if parts := headerPattern.FindStringSubmatch(header); parts != nil {
		credentials.Set(parts[1], parts[2])
	} else if header != "" {
		credentials.Set("Authorization", header)
	}
	if config.BasicAuth {
		if credentials.Get("Authorization") != "" {
			return nil, fault.Invalid.Errorf("auth_header and basic_auth would both set Authorization; keep one of them")
		}
		credentials.Set("Authorization", basic(username, password))
	}
	return credentials, errors.Join(errHeader, errUsername, errPassword)
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

func (h *HTTP) index(ctx context.Context) (index, error) {
	return h.indexes.Get(struct{}{}, func() (index, error) {
		server, err := h.webServer()
		if err != nil {
			return index{}, err
		}
		data, err := server.read(ctx, h.at)
		if err != nil {
			return index{}, err
		}
		return parseIndex(h.at.String(), data)
	})
}

// Releases reads the index.
func (h *HTTP) Releases(ctx context.Context, name spec.Name) ([]Release, error) {
	listed, err := h.index(ctx)
	versions, found := listed.Modules[string(name)]
	if err == nil && !found {
		err = ErrUnknown
	}
	return releasesOf(slices.Collect(maps.Keys(versions)), "+"), err
}

// Summary reads the index.
func (h *HTTP) Summary(ctx context.Context, name spec.Name, release Release) (spec.Summary, bool, error) {
	listed, err := h.index(ctx)
	summary, valid := readSummary(listed.entry(name, release), name, release.Version)
	return summary, valid, err
}

// Fetch reads the archive that the index names.
func (h *HTTP) Fetch(ctx context.Context, name spec.Name, release Release) (io.ReadCloser, error) {
	listed, err := h.index(ctx)
	if err != nil {
		return nil, err
	}
	file, err := listed.file(name, release)
	if err != nil {
		return nil, err
	}
	at, err := h.at.Parse(file.Archive)
	if err != nil || at.Scheme != "https" && at.Scheme != "http" {
		return nil, fmt.Errorf("its archive in %s is neither a path nor an http or https URL", indexFile)
	}
	server, _ := h.webServer() // the index came from it
	body, err := server.open(ctx, at)
	if err != nil || file.Digest == "" {
		return body, err
	}
	return readCloser{blob.Verify(body, file.Digest, blob.UnknownSize), body.Close}, nil
}

// Names reads the index.
func (h *HTTP) Names(ctx context.Context) ([]spec.Name, error) {
	listed, err := h.index(ctx)
	return validNames(slices.Collect(maps.Keys(listed.Modules))), err
}
