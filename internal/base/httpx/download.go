package httpx

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/docker/go-units"
)

const (
	maxRedirects     = 10
	maxDownloadBytes = 8 << 30
)

var (
	// ErrGone means that a server answered, and has nothing at the URL.
	ErrGone = errors.New("the server doesn't have it")
	// ErrUnchanged means that the URL's content is still as the validators describe it.
	ErrUnchanged = errors.New("it hasn't changed")
)

// StatusError is an answer other than the content.
type StatusError int

func (code StatusError) Error() string {
	if code.Is(ErrGone) {
		return fmt.Sprintf("%v (%d)", ErrGone, int(code))
	}
	return fmt.Sprintf("the server answers %d %s", int(code), http.StatusText(int(code)))
}

// Is makes 404 and 410 match ErrGone.
func (code StatusError) Is(target error) bool {
	return target == ErrGone && (code == http.StatusNotFound || code == http.StatusGone)
}

// Validators let a server answer that nothing has changed.
type Validators struct {
	ETag         string    `json:"etag,omitempty"`
	LastModified time.Time `json:"last_modified,omitzero"`
}

func validatorsOf(response *http.Response) Validators {
	modified, _ := http.ParseTime(response.Header.Get("Last-Modified")) // zero if there is none
	return Validators{ETag: response.Header.Get("ETag"), LastModified: modified}
}

// Content is the body of a download.
type Content struct {
	io.Reader
	// Offset is where the reader starts in the file. Only Resume gives one above 0.
	Offset int64
	// Size is that of the whole file, or 0 if it is unknown.
	Size       int64
	Validators Validators
	// IfRange names this edition of the file for Resume. It is empty if the download can't be resumed.
	IfRange string
}

// Download hands a URL's content to use, and does so again from the start if the connection breaks.
func (t *Transport) Download(ctx context.Context, address string, use func(Content) error) error {
	return t.Resume(ctx, address, Validators{}, func() Partial { return Partial{} }, use)
}

// Head returns a URL's validators, or ErrUnchanged if they are still those in have.
func (t *Transport) Head(ctx context.Context, address string, have Validators) (Validators, error) {
	response, err := t.request(ctx, http.MethodHead, address, have, http.Header{})
	if err != nil {
		return Validators{}, err
	}
	defer response.Body.Close()
	return validatorsOf(response), nil
}

// retryBroken runs attempt again while its download breaks off. An attempt that has kept a good
// part of the file gives back the tries that were used.
func (t *Transport) retryBroken(ctx context.Context, attempt func() (outcome, error)) error {
	for try := 1; ; try++ {
		result, err := attempt()
		if result == advanced {
			try = 1
		}
		if result == unanswered || !IsTransient(err, try) {
			return err
		}
		if try == MaxTries {
			return fmt.Errorf("the download broke off %d times: %w", try, err)
		}
		if err := t.BackOff(ctx, try, "broke off a download"); err != nil {
			return err
		}
	}
}

// outcome is how far an attempt at a download came.
type outcome int

const (
	// unanswered means that the request failed, and RoundTrip has already retried it.
	unanswered outcome = iota
	answered
	advanced
)

// deliver hands a response's content to use, within the limit on size.
func (t *Transport) deliver(response *http.Response, use func(Content) error) error {
	defer response.Body.Close()
	tooLarge := fmt.Errorf("it is larger than the limit of %s", units.BytesSize(float64(t.maxDownload)))
	content := contentOf(response)
	if content.Size > t.maxDownload {
		return tooLarge
	}
	content.Reader = http.MaxBytesReader(nil, response.Body, t.maxDownload-content.Offset)
	err := use(content)
	if _, exceeded := errors.AsType[*http.MaxBytesError](err); exceeded {
		return tooLarge
	}
	return err
}

// request returns a response with content, which is partial only if header asks for a range.
func (t *Transport) request(ctx context.Context, method, address string, have Validators, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, withoutSecrets(err)
	}
	request.Header = header
	header.Set("User-Agent", "outfit")
	if have.ETag != "" {
		header.Set("If-None-Match", have.ETag)
	}
	if !have.LastModified.IsZero() {
		header.Set("If-Modified-Since", have.LastModified.UTC().Format(http.TimeFormat))
	}
	client := &http.Client{Transport: t, CheckRedirect: checkRedirect}
	response, err := client.Do(request)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), withoutSecrets(err))
	}
	code := response.StatusCode
	if code == http.StatusOK || code == http.StatusPartialContent && header.Get("Range") != "" {
		return response, nil
	}
	_ = response.Body.Close() // the body isn't needed
	if code == http.StatusNotModified && have != (Validators{}) {
		return nil, ErrUnchanged
	}
	return nil, StatusError(code)
}

// quotedSecrets match a query and a login, even in a Location that is relative or malformed.
var quotedSecrets = regexp.MustCompile(`\?[^\s"]*|[^\s"/]*@`)

// withoutSecrets removes the URL that net/http quotes in its errors.
func withoutSecrets(err error) error {
	if untrusted, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return untrusted // it has no URL, and IsUntrusted needs its type
	}
	if quoting, quotes := errors.AsType[*url.Error](err); quotes {
		return errors.New(quotedSecrets.ReplaceAllString(quoting.Err.Error(), ""))
	}
	return err
}

// checkRedirect refuses a step from https to http.
func checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would carry the query to another host
	if via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return fmt.Errorf("it redirects to %s, which isn't encrypted", &url.URL{Scheme: next.URL.Scheme, Host: next.URL.Host, Path: next.URL.Path})
	}
	if len(via) >= maxRedirects {
		return errors.New("it redirects without end")
	}
	return nil
}
