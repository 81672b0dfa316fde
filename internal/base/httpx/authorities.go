package httpx

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
)

// Authorities are files of authorities beside the system's, by host. A host that has none is
// checked against that of the host that led to it, as a registry's storage is.
type Authorities map[string]string

// pools keeps connections apart by the file that they were checked against.
type pools struct {
	authorities Authorities
	home        string
	skipVerify  bool
	byFile      parallel.Once[string, *http.Transport]
}

func (p *pools) to(host string) (*http.Transport, error) {
	file := cmp.Or(p.authorities[host], p.authorities[p.home])
	return p.byFile.Get(file, func() (*http.Transport, error) { return newPool(file, p.skipVerify) })
}

func (p *pools) RoundTrip(request *http.Request) (*http.Response, error) {
	pool, err := p.to(request.URL.Host)
	if err != nil {
		return nil, unsent(request, err)
	}
	return pool.RoundTrip(request)
}

func newPool(file string, skipVerify bool) (*http.Transport, error) {
	trusted, err := roots(file)
	if err != nil {
		return nil, err
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: trusted, MinVersion: tls.VersionTLS12, InsecureSkipVerify: skipVerify}, //nolint:gosec // the user asks for it, and is warned
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 2 * parallelRequests, IdleConnTimeout: time.Minute,
		// Transparent decompression would change a blob's bytes.
		DisableCompression: true,
	}, nil
}

// roots returns the system's authorities and those in file. nil means the system's.
func roots(file string) (*x509.CertPool, error) {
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
