package advisory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/httpx"
)

// download is a feed's file on its way to the disk. If it breaks off, the next try or run continues it.
type download struct {
	// file has the bytes that have arrived.
	file string
	// resumeFile says which edition of the feed they belong to.
	resumeFile string
}

func (l *Library) downloadOf(s source) download {
	return download{file: l.path(s, partialSuffix), resumeFile: l.path(s, resumeSuffix)}
}

// fetch completes the download, or returns httpx.ErrUnchanged if have still describes the feed.
func (r *refresher) fetch(ctx context.Context, d download, have httpx.Validators) (httpx.Validators, error) {
	var got httpx.Validators
	err := r.transport.Resume(ctx, r.source.url.String(), have, d.partial, func(content httpx.Content) error {
		verb := "downloading "
		if content.Offset > 0 {
			verb = "resuming "
		}
		transfer := r.options.Progress.Transfer(verb+r.source.shown, content.Size-content.Offset)
		defer transfer.Done()
		got = content.Validators
		return d.save(content, transfer)
	})
	if errors.Is(err, httpx.ErrGone) {
		err = fmt.Errorf("%w; letter case counts, as in Debian, PyPI and npm", err)
	}
	return got, httpx.ExplainDistrust(err, r.source.url.Host)
}

// partial describes what can be resumed. It is zero if that is nothing.
func (d download) partial() httpx.Partial {
	var partial httpx.Partial
	data, err := os.ReadFile(d.resumeFile)
	if err != nil || json.Unmarshal(data, &partial) != nil {
		return httpx.Partial{}
	}
	info, err := os.Stat(d.file)
	if err != nil || info.Size() > partial.Size {
		return httpx.Partial{}
	}
	partial.Length = info.Size()
	return partial
}

func (d download) save(content httpx.Content, progress io.Writer) error {
	if content.Offset == 0 {
		if err := d.restart(content); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(d.file, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	written, err := io.Copy(io.MultiWriter(io.NewOffsetWriter(file, content.Offset), progress), content)
	if err == nil && content.Offset+written < content.Size {
		err = io.ErrUnexpectedEOF
	}
	return errors.Join(err, file.Close())
}

// restart removes the old bytes before it names the new edition, so that a crash can't pair the two.
func (d download) restart(content httpx.Content) error {
	if err := d.discard(); err != nil || content.IfRange == "" {
		return err
	}
	data, err := json.Marshal(httpx.Partial{IfRange: content.IfRange, Size: content.Size})
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(d.resumeFile, data, 0o600)
}

func (d download) discard() error {
	for _, path := range []string{d.resumeFile, d.file} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// isResumableAfter reports whether the bytes are worth keeping after a failure. If the disk
// is what failed, it needs the room more.
func (d download) isResumableAfter(err error) bool {
	_, diskFailed := errors.AsType[*fs.PathError](err)
	return !diskFailed && d.partial().Length > 0
}
