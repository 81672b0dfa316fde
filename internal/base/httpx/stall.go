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

// LeastProgress is how many bytes a download must bring while it is waited on for as long as the patience lasts.
// Otherwise a server that sends a byte now and then would be waited on for ever.
const LeastProgress = 32 << 10

var errStalled = errors.New("the connection stalled")

// stallGuard ends a request on which next to nothing moves. Its timer runs only while waiting for
// the server, not while waiting for the upload's source or for the caller to read the response.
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
	response.Body = &watchedDownload{body: response.Body, watch: w, cancel: cancel}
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
	// waited and received count since the download last made progress.
	waited   time.Duration
	received int
}

func (d *watchedDownload) Read(p []byte) (int, error) {
	start := time.Now()
	d.timer.Reset(d.patience - d.waited)
	n, err := d.body.Read(p)
	d.timer.Stop()
	d.waited += time.Since(start)
	d.received += n
	if d.received >= LeastProgress {
		d.waited = 0
		d.received = 0
	}
	return n, d.explain(err)
}

func (d *watchedDownload) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
