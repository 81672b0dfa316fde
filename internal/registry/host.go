// Package registry speaks to OCI registries, upstream and the gate's own alike: with
// Docker's credentials, retries, time-outs and resumed downloads.
package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
)

const (
	connectTimeout = 15 * time.Second
	// parallelRequests is how many requests may await one host's answer, uploads aside.
	parallelRequests = 48
	maxPages         = 5000
)

// Settings are a project's settings for one registry.
type Settings struct {
	CAFile    string
	PlainHTTP bool
}

// Options say how registries are reached.
type Options struct {
	Settings map[string]Settings
	// Say tells the user of a wait.
	Say func(line string)
	// Thorough asks for each attachment, whatever a repository's list of tags says.
	Thorough bool
	// Patience is how long a connection may stay silent, by default a minute.
	Patience time.Duration
	// FirstBackOff is the first wait before a retry, by default a quarter of a second.
	FirstBackOff time.Duration
}

// Pool shares connections, tokens and waits among all the repositories of a host.
type Pool struct {
	options      Options
	hosts        parallel.Once[string, *host]
	repositories parallel.Once[opening, *Repository]
}

// NewPool returns a pool that has contacted nothing yet.
func NewPool(options Options) *Pool {
	options.Patience = cmp.Or(options.Patience, time.Minute)
	options.FirstBackOff = cmp.Or(options.FirstBackOff, time.Second/4)
	return &Pool{options: options}
}

// Open returns the repository at HOST/PATH.
func (p *Pool) Open(ctx context.Context, location string) (*Repository, error) {
	return p.open(ctx, opening{location, false})
}

// OpenOwn is Open for a repository that Outfit writes to, and that may not exist yet.
func (p *Pool) OpenOwn(ctx context.Context, location string) (*Repository, error) {
	return p.open(ctx, opening{location, true})
}

type opening struct {
	location string
	own      bool
}

func (p *Pool) open(ctx context.Context, o opening) (*Repository, error) {
	return p.repositories.Get(o, func() (*Repository, error) {
		repository, err := remote.NewRepository(o.location)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.location, err)
		}
		name := repository.Reference.Registry
		h, err := p.hosts.Get(name, func() (*host, error) { return p.newHost(ctx, name) })
		if err != nil {
			return nil, err
		}
		repository.Client, repository.PlainHTTP = h.client, h.plainHTTP
		if o.own {
			repository.Client = &owner{client: h.client, repository: repository.Reference}
		}
		repository.MaxMetadataBytes = image.MaxManifestBytes
		repository.TagListMaxPages, repository.ReferrerListMaxPages = maxPages, maxPages
		// Many registries refuse deletion, and an old list of referrers harms nothing.
		repository.SkipReferrersGC = true
		return &Repository{remote: repository, host: h, mayGlance: !o.own && !p.options.Thorough}, nil
	})
}

type host struct {
	client    *auth.Client
	retrier   *retrier
	plainHTTP bool
}

func (p *Pool) newHost(ctx context.Context, name string) (*host, error) {
	settings := p.options.Settings[name]
	roots, err := authorities(settings.CAFile)
	if err != nil {
		return nil, err
	}
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading Docker's credentials: %w", err)
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 2 * parallelRequests, IdleConnTimeout: time.Minute,
		// Transparent decompression would change a blob's bytes.
		DisableCompression: true,
	}
	guarded := stallGuard{transport, p.options.Patience}
	h := &host{retrier: &retrier{
		next: guarded, host: name, say: p.options.Say, firstBackOff: p.options.FirstBackOff, slots: make(parallel.Slots, parallelRequests),
	}}
	// The library keeps credentials from following a redirect to another origin.
	h.client = &auth.Client{Client: &http.Client{Transport: h.retrier}, Cache: auth.NewCache(), Credential: askOnce(logins)}
	h.client.SetUserAgent("outfit")
	h.plainHTTP = settings.PlainHTTP || settings.CAFile == "" && decl.IsLoopback(name) && speaksPlainHTTP(ctx, guarded, name)
	return h, nil
}

// askOnce runs a credential helper once for a burst of requests, since it may prompt. It
// asks again later, since what it gave may expire.
func askOnce(logins credentials.Store) auth.CredentialFunc {
	type asking struct {
		host  string
		epoch time.Duration
	}
	var answers parallel.Once[asking, auth.Credential]
	start := time.Now()
	return func(ctx context.Context, host string) (auth.Credential, error) {
		return answers.Get(asking{host, time.Since(start).Truncate(time.Minute)}, func() (auth.Credential, error) {
			credential, err := credentials.Credential(logins)(context.WithoutCancel(ctx), host)
			if err != nil {
				err = fmt.Errorf("reading Docker's credentials for %s: %w", host, err)
			}
			return credential, err
		})
	}
}

// authorities returns the system's authorities and those in file. nil means the system's.
func authorities(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil //nolint:nilnil // what tls.Config expects
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", file)
	}
	return pool, nil
}

func speaksPlainHTTP(ctx context.Context, transport http.RoundTripper, host string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+host+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := transport.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close() // only the handshake mattered
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err != nil && !untrusted
}
