package blob

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/interrupt"
)

const copyBuffer = 128 << 10

// Download is a blob on its way into a temporary file. Readers follow it at their own pace,
// so one download feeds an upload and the scanner, and an upload can start again without
// another download.
type Download struct {
	blob v1.Descriptor
	file *os.File
	path string

	done     chan struct{}
	progress *sync.Cond
	written  int64
	// ended is nil at first, and then io.EOF or what went wrong.
	ended error
}

// Receive starts verifying content into the folder's disk, and closes it at its end.
func (f Folder) Receive(ctx context.Context, blob v1.Descriptor, content io.ReadCloser, counter io.Writer) (*Download, error) {
	a := &Download{blob: blob, done: make(chan struct{}), progress: sync.NewCond(new(sync.Mutex))}
	var err error
	if a.path, err = f.path(blob.Digest); err == nil {
		a.file, err = f.prepare(a.path)
	}
	if err != nil {
		return nil, errors.Join(err, content.Close())
	}
	go func() {
		defer close(a.done)
		defer content.Close()
		_, err := io.CopyBuffer(io.MultiWriter(a.file, counter, announcer{a}), Verify(interrupt.Reader(ctx, content), blob.Digest, blob.Size), make([]byte, copyBuffer))
		a.announce(0, cmp.Or(err, io.EOF))
	}()
	return a, nil
}

func (a *Download) announce(more int, ended error) {
	a.progress.L.Lock()
	defer a.progress.L.Unlock()
	a.written, a.ended = a.written+int64(more), ended
	a.progress.Broadcast()
}

type announcer struct{ *Download }

func (a announcer) Write(p []byte) (int, error) {
	a.announce(len(p), nil)
	return len(p), nil
}

// Done is closed when the content has ended, well or badly.
func (a *Download) Done() <-chan struct{} { return a.done }

// Wait returns nil once the whole blob has arrived and is what its descriptor says.
func (a *Download) Wait() error {
	if <-a.done; a.ended != io.EOF { //nolint:errorlint // a wrapped EOF is a broken stream
		return a.ended
	}
	return nil
}

// Reader returns the content from its start. The last byte is held back until the blob is
// verified, so nobody can be sent all of a wrong one.
func (a *Download) Reader() io.Reader { return &follower{Download: a} }

type follower struct {
	*Download
	offset int64
}

func (f *follower) Read(p []byte) (int, error) {
	available, err := f.await()
	if err != nil {
		return 0, err
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), available)], f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *follower) await() (int64, error) {
	f.progress.L.Lock()
	defer f.progress.L.Unlock()
	for f.ended == nil {
		if available := min(f.written, f.blob.Size-1) - f.offset; available > 0 {
			return available, nil
		}
		f.progress.Wait()
	}
	if f.ended == io.EOF && f.offset < f.written { //nolint:errorlint // as in Wait
		return f.written - f.offset, nil
	}
	return 0, f.ended
}

// Keep waits for the blob and puts it in the folder. Readers may carry on.
func (a *Download) Keep() error {
	if err := a.Wait(); err != nil || a.path == "" {
		return err
	}
	if err := a.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(a.file.Name(), a.path); err != nil {
		return err
	}
	folder := filepath.Dir(a.path)
	a.path = ""
	return atomicfile.SyncFolder(folder)
}

// Close waits for the content to end, and drops it unless it was kept.
func (a *Download) Close() error {
	<-a.done
	err := a.file.Close()
	if a.path != "" {
		err = errors.Join(err, os.Remove(a.file.Name()))
	}
	return err
}
