package httpx

import (
	"cmp"
	"context"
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

// Validators let a server answer that nothing has changed.
type Validators struct {
	ETag         string    `json:"etag,omitempty"`
	LastModified time.Time `json:"last_modified,omitzero"`
}

// Content is a download's.
type Content struct {
	io.Reader
	// Size is 0 if it is unknown.
	Size       int64
	Validators Validators
}

// Download hands a URL's content to use, and does so again if the connection breaks.
func (r *Transport) Download(ctx context.Context, address string, use func(Content) error) error {
	return r.DownloadIfChanged(ctx, address, Validators{}, use)
}

// DownloadIfChanged is Download for one who has a copy.
func (r *Transport) DownloadIfChanged(ctx context.Context, address string, have Validators, use func(Content) error) error {
	for try := 1; ; try++ {
		response, err := r.get(ctx, address, have)
		if err != nil {
			return err
		}
		err = r.hand(response, use)
		if !IsPassing(err, try) {
			return err
		} else if try == MaxTries {
			return fmt.Errorf("the download broke off %d times: %w", try, err)
		}
		if err := r.BackOff(ctx, try, "broke off a download"); err != nil {
			return err
		}
	}
}

func (r *Transport) hand(response *http.Response, use func(Content) error) (err error) {
	defer response.Body.Close()
	limit := r.maxDownload
	if response.ContentLength <= limit {
		modified, _ := http.ParseTime(response.Header.Get("Last-Modified")) // zero if there is none
		err = use(Content{http.MaxBytesReader(nil, response.Body, limit), max(response.ContentLength, 0), Validators{response.Header.Get("ETag"), modified}})
	}
	if _, exceeded := errors.AsType[*http.MaxBytesError](err); exceeded || response.ContentLength > limit {
		return fmt.Errorf("it is larger than the limit of %s", units.BytesSize(float64(limit)))
	}
	return err
}

// quotedSecrets match a query and a login, even in a Location that is relative or malformed.
var quotedSecrets = regexp.MustCompile(`\?[^\s"]*|[^\s"/]*@`)

func (r *Transport) get(ctx context.Context, address string, have Validators) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, unquoted(err)
	}
	request.Header.Set("User-Agent", "outfit")
	if have.ETag != "" {
		request.Header.Set("If-None-Match", have.ETag)
	}
	if !have.LastModified.IsZero() {
		request.Header.Set("If-Modified-Since", have.LastModified.UTC().Format(http.TimeFormat))
	}
	response, err := (&http.Client{Transport: r, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), unquoted(err))
	} else if response.StatusCode == http.StatusOK {
		return response, nil
	}
	_ = response.Body.Close() // nothing is wanted of it
	switch code := response.StatusCode; {
	case code == http.StatusNotModified && have != Validators{}:
		return nil, ErrUnchanged
	case code == http.StatusNotFound || code == http.StatusGone:
		return nil, fmt.Errorf("%w (%d)", ErrGone, code)
	default:
		return nil, fmt.Errorf("the server answers %d %s", code, http.StatusText(code))
	}
}

func unquoted(err error) error {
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
