package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

const (
	maxRedirects     = 10
	maxDownloadBytes = 8 << 30
)

// ErrGone means that a server answered, and has nothing at the URL.
var ErrGone = errors.New("the server doesn't have it")

// Download hands a URL's content to use, and does so again if the connection breaks. The size is 0 if unknown.
func (r *Transport) Download(ctx context.Context, address string, use func(content io.Reader, size int64) error) error {
	for try := 1; ; try++ {
		response, err := r.get(ctx, address)
		if err != nil {
			return err
		}
		err = use(http.MaxBytesReader(nil, response.Body, maxDownloadBytes), max(response.ContentLength, 0))
		_ = response.Body.Close() // only read from
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return errors.New("it is larger than the limit of 8 GiB")
		} else if try == MaxTries || !IsPassing(err, try) {
			return err
		}
		if err := r.BackOff(ctx, try, "broke off a download"); err != nil {
			return err
		}
	}
}

func (r *Transport) get(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "outfit")
	response, err := (&http.Client{Transport: r, CheckRedirect: CheckRedirect}).Do(request)
	if quoting, quotes := errors.AsType[*url.Error](err); quotes { // its query may hold a token
		return nil, errors.New(Redact(quoting.Err.Error()))
	} else if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	_ = response.Body.Close() // nothing is wanted of it
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone {
		return nil, fmt.Errorf("%w (%d)", ErrGone, response.StatusCode)
	}
	return nil, fmt.Errorf("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
}

// CheckRedirect is an http.Client's. It refuses a step from https to http.
func CheckRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would carry the query to another host
	if via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return fmt.Errorf("it redirects to %s, which isn't encrypted", &url.URL{Scheme: next.URL.Scheme, Host: next.URL.Host, Path: next.URL.Path})
	}
	if len(via) >= maxRedirects {
		return errors.New("it redirects without end")
	}
	return nil
}
