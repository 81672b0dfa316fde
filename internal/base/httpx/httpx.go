// Package httpx is the HTTP client that registries, repositories and advisory feeds share:
// private CAs, retries, stall detection and downloads.
package httpx

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// RetryAfter reads seconds or a date. A date counts from the server's own clock.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return max(date.Sub(now), 0)
}

// WithAuthorityHint is for a message about a host's certificate.
func WithAuthorityHint(message, host string) error {
	return fmt.Errorf("%s; for a private authority, set registries: {%q: {ca_file: FILE}}", message, host)
}

// IsUntrusted reports whether a server's certificate failed verification.
func IsUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// ExplainDistrust adds that hint to an error about a certificate, and returns any other as it is.
func ExplainDistrust(err error, host string) error {
	if IsUntrusted(err) {
		return WithAuthorityHint(err.Error(), host)
	}
	return err
}

// privateParts are a URL's login and its query string, which may hold a signature.
var privateParts = regexp.MustCompile(`(https?://)(?:[^\s"/@]*@)?([^\s"?]*)(?:\?[^\s"]*)?`)

// Redact drops the login and the query of each URL in a message.
func Redact(message string) string { return privateParts.ReplaceAllString(message, "$1$2") }
