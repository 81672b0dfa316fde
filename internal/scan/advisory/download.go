package advisory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/outfit/outfit/internal/base/httpx"
)

const maxDownload = 2 * time.Hour

// download writes a feed to a file, unless it is still as have describes it.
func (l *Library) download(ctx context.Context, s source, have httpx.Validators, to *os.File) (got httpx.Validators, changed bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxDownload, errors.New("it took more than two hours"))
	defer cancel()
	options := l.options.Web
	options.Say = l.options.Progress.Note
	transport, err := httpx.NewTransport(s.url.Host, options)
	if err != nil {
		return got, false, err
	}
	err = transport.DownloadIfChanged(ctx, s.url.String(), have, func(content httpx.Content) error {
		transfer := l.options.Progress.Transfer("downloading "+s.shown, content.Size)
		defer transfer.Done()
		size, err := io.Copy(io.MultiWriter(io.NewOffsetWriter(to, 0), transfer), content)
		got = content.Validators
		return errors.Join(err, to.Truncate(size)) // an earlier try may have written more
	})
	switch {
	case errors.Is(err, httpx.ErrUnchanged):
		return have, false, nil
	case errors.Is(err, httpx.ErrGone):
		return got, false, fmt.Errorf("%w; letter case counts, as in Debian, PyPI and npm", err)
	default:
		return got, err == nil, httpx.ExplainDistrust(err, s.url.Host)
	}
}
