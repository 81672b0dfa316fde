package web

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

	"github.com/outfit/outfit/internal/parallel"
)

const (
	connectTimeout = 15 * time.Second
	// parallelRequests is how many requests may await one host's answer, uploads aside.
	parallelRequests = 48
)

// Options say how a server is reached.
type Options struct {
	// CAFile holds authorities beside the system's.
	CAFile     string
	SkipVerify bool
	// Say tells the user of a wait.
	Say func(line string)
	// Patience is how long a connection may stay silent, by default a minute.
	Patience time.Duration
	// FirstBackOff is the first wait before a retry, by default a quarter of a second.
	FirstBackOff time.Duration
}

// NewTransport returns one for a host, and for wherever that redirects to.
func NewTransport(host string, options Options) (*Transport, error) {
	roots, err := authorities(options.CAFile)
	if err != nil {
		return nil, err
	}
	connections := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, InsecureSkipVerify: options.SkipVerify}, //nolint:gosec // the user asks for it, and is warned
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 2 * parallelRequests, IdleConnTimeout: time.Minute,
		// Transparent decompression would change a blob's bytes.
		DisableCompression: true,
	}
	return &Transport{
		next: stallGuard{connections, cmp.Or(options.Patience, time.Minute)}, host: host, say: options.Say,
		firstBackOff: cmp.Or(options.FirstBackOff, time.Second/4), slots: make(parallel.Slots, parallelRequests),
	}, nil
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

// SpeaksPlainHTTP reports whether the host fails to start TLS at all.
func (r *Transport) SpeaksPlainHTTP(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+r.host+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := r.next.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close() // only the handshake mattered
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err != nil && !untrusted
}
