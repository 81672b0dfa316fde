package httpx

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// uploadPatienceFactor is how many times as long a registry may take to answer an upload,
// which it may first have to hash or move.
const uploadPatienceFactor = 5

var errStalled = errors.New("the connection stalled")

// stallGuard ends a request on which nothing moves. Its timer runs only while waiting for the
// server, not while waiting for the upload's source or for the caller to read the response.
type stallGuard struct {
	next     http.RoundTripper
	patience time.Duration
}

type watch struct {
	ctx      context.Context
	timer    *time.Timer
	patience time.Duration
	answered atomic.Bool
}

func (g stallGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	w := &watch{ctx: ctx, timer: time.AfterFunc(g.patience, func() { cancel(errStalled) }), patience: g.patience}
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody && request.GetBody == nil {
		request.Body = watchedUpload{request.Body, w}
	}
	response, err := g.next.RoundTrip(request)
	w.answered.Store(true)
	w.timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, w.explain(err)
	}
	response.Body = watchedDownload{response.Body, w, cancel}
	return response, nil
}

func (w *watch) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.ctx), errStalled) {
		return errStalled
	}
	return err
}

type watchedUpload struct {
	io.ReadCloser
	*watch
}

func (u watchedUpload) Read(p []byte) (int, error) {
	if u.answered.Load() {
		return u.ReadCloser.Read(p)
	}
	u.timer.Stop()
	n, err := u.ReadCloser.Read(p)
	if err != nil {
		u.timer.Reset(uploadPatienceFactor * u.patience)
	} else {
		u.timer.Reset(u.patience)
	}
	return n, err
}

type watchedDownload struct {
	body io.ReadCloser
	*watch
	cancel context.CancelCauseFunc
}

func (d watchedDownload) Read(p []byte) (int, error) {
	d.timer.Reset(d.patience)
	defer d.timer.Stop()
	n, err := d.body.Read(p)
	return n, d.explain(err)
}

func (d watchedDownload) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
