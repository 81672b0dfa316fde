package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/httpx"
)

// Blob returns a blob's content. If the connection breaks, it carries on from where it was.
func (r *Repository) Blob(ctx context.Context, blob v1.Descriptor) (io.ReadCloser, error) {
	return r.download(ctx, func(offset int64) (io.ReadCloser, error) {
		if offset > 0 {
			if rest := r.blobFrom(ctx, blob, offset); rest != nil {
				return rest, nil
			}
		}
		content, err := r.remote.Blobs().Fetch(ctx, blob)
		if err != nil && strings.HasSuffix(err.Error(), "mismatch Content-Length") {
			return nil, fmt.Errorf("the manifest says that %s has %d bytes, but the registry has another size", blob.Digest, blob.Size)
		}
		return skip(content, offset, err)
	})
}

// blobFrom asks for the rest of a blob, and returns nil if it doesn't get just that.
func (r *Repository) blobFrom(ctx context.Context, blob v1.Descriptor, offset int64) io.ReadCloser {
	response, err := r.get(ctx, "blobs/"+blob.Digest.String(), http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}})
	if err != nil {
		return nil
	}
	if response.StatusCode == http.StatusPartialContent && strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)) {
		return response.Body
	}
	_ = response.Body.Close() // it is asked for again, whole
	return nil
}

func skip(content io.ReadCloser, offset int64, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, content, offset); err != nil {
		return nil, errors.Join(err, content.Close())
	}
	return content, nil
}

func (r *Repository) download(ctx context.Context, open func(offset int64) (io.ReadCloser, error)) (io.ReadCloser, error) {
	content, err := open(0)
	if err != nil {
		return nil, r.explain(err)
	}
	return &resuming{ctx: ctx, repository: r, open: open, content: content}, nil
}

type resuming struct {
	ctx        context.Context
	repository *Repository
	open       func(offset int64) (io.ReadCloser, error)
	content    io.ReadCloser
	offset     int64
	// tries counts the breaks since the download was at the offset progressed.
	tries      int
	progressed int64
}

func (d *resuming) Read(p []byte) (int, error) {
	for {
		n, err := d.content.Read(p)
		d.offset += int64(n)
		if d.offset-d.progressed >= httpx.LeastProgress {
			d.tries = 0
			d.progressed = d.offset
		}
		if n > 0 {
			return n, nil // a body repeats its error
		}
		if err == nil || err == io.EOF { // a wrapped EOF is a broken stream
			return 0, err
		}
		if err := d.resume(err); err != nil {
			return 0, d.repository.explain(fmt.Errorf("the download broke off after %d bytes: %w", d.offset, err))
		}
	}
}

func (d *resuming) resume(cause error) error {
	d.tries++
	if d.tries == httpx.MaxTries || d.ctx.Err() != nil || !httpx.IsTransient(cause, d.tries) {
		return cause
	}
	_ = d.content.Close() // it is broken already
	if err := d.repository.host.transport.BackOff(d.ctx, d.tries, "broke off a download"); err != nil {
		return err
	}
	content, err := d.open(d.offset)
	if err == nil {
		d.content = content
	}
	return err
}

func (d *resuming) Close() error { return d.content.Close() }
