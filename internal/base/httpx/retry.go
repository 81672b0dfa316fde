package httpx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/parallel"
)

const (
	// MaxTries is how often a request is sent at most.
	MaxTries = 6
	// maxStalls is lower, because each takes a minute.
	maxStalls = 2
	// longestWait is the most that one request waits for a server that is busy.
	longestWait = 5 * time.Minute
)

// Transport sends a request again after a transient failure. When a host asks for a wait, all
// requests to it wait.
type Transport struct {
	next         http.RoundTripper
	host         string
	say          func(string)
	firstBackOff time.Duration
	maxDownload  int64
	slots        parallel.Slots

	mu sync.Mutex
	// resume is when each origin takes requests again. A registry's storage has its own.
	resume map[string]time.Time
	// quietUntil keeps a burst of failures to one message.
	quietUntil time.Time
}

// RoundTrip sends a request until it gets a final answer, or the tries run out.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	repeatable := request.Body == nil || request.Body == http.NoBody || request.GetBody != nil
	deadline := time.Now().Add(longestWait)
	for try := 1; ; try++ {
		response, err := t.send(request, repeatable, deadline)
		var cause string
		switch {
		case err == nil && IsBusy(response.StatusCode):
			cause = "answered " + response.Status
			t.noteRetryAfter(request.URL.Host, response)
		case IsTransient(err, try):
			cause = "failed: " + err.Error()
		}
		if cause == "" || !repeatable || try == MaxTries {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close() // nothing more is wanted of it
		}
		if err := t.BackOff(request.Context(), try, cause); err != nil {
			return nil, err
		}
		if request.GetBody != nil {
			request = request.Clone(request.Context())
			request.Body, err = request.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

func (t *Transport) send(request *http.Request, small bool, deadline time.Time) (*http.Response, error) {
	if small {
		defer t.slots.Take()()
	}
	if err := t.awaitRetryAfter(request.Context(), request.URL.Host, deadline); err != nil {
		return nil, closeBody(request, err)
	}
	return t.next.RoundTrip(request)
}

// closeBody closes the body of a request that won't be sent, as a RoundTripper must, and returns the cause.
func closeBody(request *http.Request, cause error) error {
	if request.Body != nil {
		_ = request.Body.Close() // it was only to be read
	}
	return cause
}

func (t *Transport) awaitRetryAfter(ctx context.Context, origin string, deadline time.Time) error {
	for {
		t.mu.Lock()
		resume := t.resume[origin]
		t.mu.Unlock()
		wait := time.Until(resume)
		if resume.After(deadline) {
			return fmt.Errorf("%s asks for a wait of %s more, which is past the limit of 5 minutes; "+
				"what was fetched is kept, so run the command again after that",
				origin, wait.Round(time.Second))
		}
		if err := interrupt.Sleep(ctx, wait); err != nil || wait <= 0 {
			return err
		}
	}
}

func (t *Transport) noteRetryAfter(origin string, response *http.Response) {
	wait := RetryAfter(response.Header, time.Now())
	resume := time.Now().Add(wait)
	t.mu.Lock()
	defer t.mu.Unlock()
	if wait <= 0 || !resume.After(t.resume[origin]) {
		return
	}
	if wait <= longestWait && resume.Sub(t.resume[origin]) > wait/2 {
		t.say(fmt.Sprintf("%s answered %s; waiting %s, as it asks", origin, response.Status, wait.Round(time.Second)))
	}
	if t.resume == nil {
		t.resume = map[string]time.Time{}
	}
	t.resume[origin] = resume
	t.quietUntil = resume
}

// BackOff waits twice as long after each try, give or take, so that retries spread out.
func (t *Transport) BackOff(ctx context.Context, try int, cause string) error {
	wait := t.firstBackOff << (try - 1)
	wait += rand.N(wait/2 + 1) //nolint:gosec // jitter needs no secrecy
	t.mu.Lock()
	if now := time.Now(); now.After(t.quietUntil) {
		t.quietUntil = now.Add(wait)
		t.say(Redact(fmt.Sprintf("%s %s; trying again", t.host, cause)))
	}
	t.mu.Unlock()
	return interrupt.Sleep(ctx, wait)
}

// IsBusy reports whether a status is worth a retry.
func IsBusy(status int) bool {
	if status >= http.StatusInternalServerError {
		return status != http.StatusNotImplemented
	}
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// IsTransient reports whether a connection broke or stalled. One that was refused, or whose
// certificate is wrong, would fail again.
func IsTransient(err error, try int) bool {
	netErr, isNetErr := errors.AsType[net.Error](err)
	if errors.Is(err, errStalled) || isNetErr && netErr.Timeout() {
		return try < maxStalls && !errors.Is(err, context.DeadlineExceeded)
	}
	for _, broken := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE, net.ErrClosed} {
		if errors.Is(err, broken) {
			return true
		}
	}
	return false
}
