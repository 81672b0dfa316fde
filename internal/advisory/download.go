package advisory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"syscall"
	"time"

	"github.com/docker/go-units"

	"github.com/outfit/outfit/internal/interrupt"
	"github.com/outfit/outfit/internal/progress"
	"github.com/outfit/outfit/internal/web"
)

const (
	attempts    = 4
	maxWait     = 5 * time.Minute
	maxDownload = 2 * time.Hour
)

// validators let a server answer that nothing has changed.
type validators struct {
	ETag         string    `json:"etag,omitempty"`
	LastModified time.Time `json:"last_modified,omitzero"`
}

// client downloads feeds.
type client struct {
	http     *http.Client
	progress progress.Reporter
	maxBytes int64
	stall    time.Duration
	backOff  time.Duration
}

func newClient(transport http.RoundTripper, reporter progress.Reporter) *client {
	return &client{&http.Client{Transport: transport, CheckRedirect: web.CheckRedirect}, reporter, 8 << 30, time.Minute, 500 * time.Millisecond}
}

// passing is a failure that is worth another try, after a wait that the server may name.
type passing struct {
	error
	wait time.Duration
}

// get writes the feed to a file, unless it is still as have describes it.
func (c *client) get(ctx context.Context, s source, have validators, to *os.File) (got validators, changed bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxDownload, errors.New("it took more than two hours"))
	defer cancel()
	for attempt := 1; ; attempt++ {
		got, changed, err = c.try(ctx, s, have, to)
		var again passing
		if !errors.As(err, &again) || attempt == attempts {
			return got, changed, err
		}
		wait := max(again.wait, c.backOff<<(attempt-1))
		if wait > maxWait {
			return got, false, fmt.Errorf("%w, and asks for a wait of %s", err, wait.Round(time.Second))
		}
		c.progress.Note(fmt.Sprintf("%s: %v; trying again in %s", s.shown, err, wait.Round(time.Millisecond)))
		if err := errors.Join(interrupt.Sleep(ctx, wait), to.Truncate(0)); err != nil {
			return got, false, err
		}
	}
}

func (c *client) try(ctx context.Context, s source, have validators, to *os.File) (got validators, changed bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stall, func() { cancel(fmt.Errorf("nothing arrived for %s", c.stall)) })
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return got, false, networkError(ctx, err)
	}
	have.ask(request.Header)
	response, err := c.http.Do(request)
	if err != nil {
		return got, false, web.ExplainDistrust(networkError(ctx, err), s.url.Host)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified && have != (validators{}) {
		return have, false, nil
	}
	if response.StatusCode != http.StatusOK {
		return got, false, refusal(response)
	}
	got.ETag = response.Header.Get("ETag")
	got.LastModified, _ = http.ParseTime(response.Header.Get("Last-Modified")) // zero if there is none
	if err := c.save(s, response, io.MultiWriter(io.NewOffsetWriter(to, 0), reset{watchdog, c.stall})); err != nil {
		return got, false, networkError(ctx, err)
	}
	return got, true, nil
}

func (v validators) ask(header http.Header) {
	if v.ETag != "" {
		header.Set("If-None-Match", v.ETag)
	}
	if !v.LastModified.IsZero() {
		header.Set("If-Modified-Since", v.LastModified.UTC().Format(http.TimeFormat))
	}
}

func (c *client) save(s source, response *http.Response, to io.Writer) error {
	size, err := response.ContentLength, error(nil)
	if size <= c.maxBytes {
		transfer := c.progress.Transfer("downloading "+s.shown, max(size, 0))
		defer transfer.Done()
		size, err = io.Copy(io.MultiWriter(to, transfer), io.LimitReader(response.Body, c.maxBytes+1))
	}
	if size > c.maxBytes {
		return fmt.Errorf("it is larger than the limit of %s", units.BytesSize(float64(c.maxBytes)))
	}
	return err
}

// reset puts a timer back whenever bytes arrive.
type reset struct {
	timer *time.Timer
	to    time.Duration
}

func (r reset) Write(p []byte) (int, error) {
	r.timer.Reset(r.to)
	return len(p), nil
}

func refusal(response *http.Response) error {
	code := response.StatusCode
	err := fmt.Errorf("the server answers %d %s", code, http.StatusText(code))
	if code == http.StatusNotFound {
		return fmt.Errorf("%w (letter case counts, as in Debian, PyPI and npm)", err)
	}
	if code != http.StatusTooManyRequests && code < http.StatusInternalServerError {
		return err
	}
	return passing{err, web.RetryAfter(response.Header, time.Now())}
}

// secrets matches the query and the credentials of a URL that an error quotes.
var secrets = regexp.MustCompile(`\?[^\s"]*|[^\s"/]*@`)

func networkError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return passing{error: errors.New("the connection broke off")}
	}
	var quoting *url.Error
	if errors.As(err, &quoting) {
		return errors.New(secrets.ReplaceAllString(quoting.Err.Error(), ""))
	}
	return err
}
