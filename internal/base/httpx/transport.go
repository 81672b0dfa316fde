package httpx

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
)

const (
	connectTimeout = 15 * time.Second
	// parallelRequests is how many requests may await one host's answer, uploads aside.
	parallelRequests = 48
)

// Options say how a server is reached.
type Options struct {
	Authorities Authorities
	SkipVerify  bool
	// Say tells the user of a wait.
	Say func(line string)
	// Patience is how long a connection may stay silent or merely trickle, by default a minute.
	Patience time.Duration
	// FirstBackOff is the first wait before a retry, by default a quarter of a second.
	FirstBackOff time.Duration
	// MaxDownload is in bytes, by default 8 GiB.
	MaxDownload int64
	// Connections, if not nil, takes the place of the network, and so of Authorities.
	Connections http.RoundTripper
}

// NewTransport returns a transport for a host, and for wherever that redirects to.
func NewTransport(host string, options Options) (*Transport, error) {
	connections := &pools{authorities: options.Authorities, home: host, skipVerify: options.SkipVerify}
	if _, err := connections.to(host); err != nil {
		return nil, err
	}
	guarded := stallGuard{
		next:     cmp.Or[http.RoundTripper](options.Connections, connections),
		patience: cmp.Or(options.Patience, time.Minute),
	}
	return &Transport{
		next:         guarded,
		host:         host,
		say:          options.Say,
		firstBackOff: cmp.Or(options.FirstBackOff, time.Second/4),
		slots:        make(parallel.Slots, parallelRequests),
		maxDownload:  cmp.Or(options.MaxDownload, maxDownloadBytes),
	}, nil
}

// SpeaksPlainHTTP reports whether the host fails to start TLS at all.
func (t *Transport) SpeaksPlainHTTP(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+t.host+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close() // only the handshake mattered
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err != nil && !untrusted
}
