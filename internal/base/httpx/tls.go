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

// Authorities maps a host to a file of CA certificates, which are trusted beside the system's. A host
// that isn't listed, such as a registry's storage, uses the file of the host that redirected to it.
type Authorities map[string]string

// pools keeps a separate connection pool for each CA file.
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
		return nil, closeBody(request, err)
	}
	return pool.RoundTrip(request)
}

func newPool(file string, skipVerify bool) (*http.Transport, error) {
	trusted, err := roots(file)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		RootCAs:            trusted,
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: skipVerify, //nolint:gosec // the user asks for it, and is warned
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 2 * parallelRequests,
		IdleConnTimeout:     time.Minute,
		// Transparent decompression would change a blob's bytes.
		DisableCompression: true,
	}, nil
}

// roots returns the system's CA certificates and those in file. nil means the system's.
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
