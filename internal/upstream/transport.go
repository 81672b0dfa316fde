package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	connectTimeout = 15 * time.Second
	stallTimeout   = time.Minute
	maxRedirects   = 10
)

var (
	queryString = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*`)
	errStalled  = errors.New("the registry sent nothing for a minute")
)

// RegistryOptions are a project's settings for one registry.
type RegistryOptions struct {
	CAFile    string
	PlainHTTP bool
}

type registryHost struct {
	client    *auth.Client
	plainHTTP bool
}

func newRegistryHost(ctx context.Context, name string, options RegistryOptions) (*registryHost, error) {
	roots, err := authorities(options.CAFile)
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
		TLSHandshakeTimeout: connectTimeout, ResponseHeaderTimeout: stallTimeout,
		MaxIdleConnsPerHost: 16, IdleConnTimeout: stallTimeout,
		// Transparent decompression would change a blob's bytes.
		DisableCompression: true,
	}
	client := &auth.Client{
		Client:     &http.Client{Transport: retry.NewTransport(stallGuard{transport}), CheckRedirect: keepCredentialsHome},
		Cache:      auth.NewCache(),
		Credential: credentials.Credential(logins),
	}
	client.SetUserAgent("outfit")
	plain := options.PlainHTTP || options.CAFile == "" && isLoopback(name) && speaksPlainHTTP(ctx, transport, name)
	return &registryHost{client, plain}, nil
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

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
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

// keepCredentialsHome is stricter than net/http, which lets credentials follow a
// redirect to a subdomain, another port or plain HTTP.
func keepCredentialsHome(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if home := via[0].URL; next.URL.Scheme != home.Scheme || next.URL.Host != home.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

// stallGuard ends a response whose body stops arriving.
type stallGuard struct {
	next http.RoundTripper
}

func (g stallGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	if err == nil {
		response.Body = &guardedBody{ReadCloser: response.Body, patience: stallTimeout}
	}
	return response, err
}

type guardedBody struct {
	io.ReadCloser
	patience time.Duration
}

func (b *guardedBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.patience, func() { _ = b.Close() }) // which ends the Read
	n, err := b.ReadCloser.Read(p)
	if !timer.Stop() {
		return n, errStalled
	}
	return n, err
}
