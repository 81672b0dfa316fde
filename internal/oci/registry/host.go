// Package registry speaks to OCI registries, upstream and the gate's own alike: with
// Docker's credentials, retries, time-outs and resumed downloads.
package registry

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// Settings are a project's settings for one registry.
type Settings struct {
	CAFile     string
	PlainHTTP  bool
	SkipVerify bool
	// Token stands in for Docker's credentials. It is a token, or USER:PASSWORD.
	Token string
}

// Options say how registries are reached.
type Options struct {
	Settings map[string]Settings
	// Logins, unless nil, stand in for Docker's credentials.
	Logins Logins
	// Say tells the user of a wait.
	Say func(line string)
	// Thorough asks for each attachment, whatever a repository's list of tags says.
	Thorough bool
	// Patience and FirstBackOff are those of httpx.Options.
	Patience, FirstBackOff time.Duration
}

// Pool shares connections, tokens and waits among all the repositories of a host.
type Pool struct {
	options      Options
	hosts        parallel.Cache[string, *host]
	repositories parallel.Cache[opening, *Repository]
}

// NewPool returns a pool that has contacted nothing yet.
func NewPool(options Options) *Pool { return &Pool{options: options} }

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
		repository.Client = h.client
		repository.PlainHTTP = h.plainHTTP
		if o.own {
			repository.Client = &owner{client: h.client, repository: repository.Reference}
		}
		repository.MaxMetadataBytes = oci.MaxManifestBytes
		repository.ReferrerListMaxPages = httpx.MaxPages
		// Many registries refuse deletion, and an old list of referrers harms nothing.
		repository.SkipReferrersGC = true
		return &Repository{remote: repository, host: h, trustsTagList: !o.own && !p.options.Thorough}, nil
	})
}

// Authorities returns each host's CAFile.
func Authorities(hosts map[string]Settings) httpx.Authorities {
	files := httpx.Authorities{}
	for name, settings := range hosts {
		files[name] = settings.CAFile
	}
	return files
}

type host struct {
	client    remote.Client
	transport *httpx.Transport
	say       func(string)
	plainHTTP bool
	loginHint string
	pinged    parallel.Cache[struct{}, struct{}]
}

func (p *Pool) newHost(ctx context.Context, name string) (*host, error) {
	settings := p.options.Settings[name]
	transport, err := httpx.NewTransport(name, httpx.Options{
		Authorities:  Authorities(p.options.Settings),
		SkipVerify:   settings.SkipVerify,
		Say:          p.options.Say,
		Patience:     p.options.Patience,
		FirstBackOff: p.options.FirstBackOff,
	})
	if err != nil {
		return nil, err
	}
	h := &host{transport: transport, say: p.options.Say, loginHint: fmt.Sprintf("log in with `docker login %s`", name)}
	h.plainHTTP = settings.PlainHTTP || settings.CAFile == "" && resource.IsLoopback(name) && transport.SpeaksPlainHTTP(ctx)
	// The library keeps credentials from following a redirect to another origin.
	client := &auth.Client{Client: &http.Client{Transport: transport}, Cache: auth.NewCache()}
	client.SetUserAgent("outfit")
	h.client = client
	if settings.Token != "" {
		h.client = withToken(client, h.origin(name), settings.Token)
		h.loginHint = "the token at auth_token_path"
		return h, nil
	}
	if p.options.Logins != nil {
		client.Credential = p.options.Logins.credential
		h.loginHint = "the object's pullSecrets"
		return h, nil
	}
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading Docker's credentials: %w", err)
	}
	client.Credential = askOnce(logins)
	return h, nil
}

func (h *host) origin(name string) string {
	name = registry.Reference{Registry: name}.Host()
	if h.plainHTTP {
		return "http://" + name
	}
	return "https://" + name
}

// askOnce runs a credential helper once for a burst of requests, since it may prompt. It
// asks again after a failure, and after a minute, since what it gave may expire.
func askOnce(logins credentials.Store) auth.CredentialFunc {
	type asking struct {
		host  string
		epoch time.Duration
	}
	var answers parallel.Cache[asking, auth.Credential]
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
