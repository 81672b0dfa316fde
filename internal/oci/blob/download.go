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
	d := &Download{blob: blob, done: make(chan struct{}), progress: sync.NewCond(new(sync.Mutex))}
	var err error
	d.path, err = f.path(blob.Digest)
	if err == nil {
		d.file, err = f.prepare(d.path)
	}
	if err != nil {
		return nil, errors.Join(err, content.Close())
	}
	go func() {
		defer close(d.done)
		defer content.Close()
		verified := Verify(interrupt.Reader(ctx, content), blob.Digest, blob.Size)
		_, err := io.CopyBuffer(io.MultiWriter(d.file, counter, announcer{d}), verified, make([]byte, copyBuffer))
		d.announce(0, cmp.Or(err, io.EOF))
	}()
	return d, nil
}

func (d *Download) announce(more int, ended error) {
	d.progress.L.Lock()
	defer d.progress.L.Unlock()
	d.written += int64(more)
	d.ended = ended
	d.progress.Broadcast()
}

type announcer struct{ *Download }

func (d announcer) Write(p []byte) (int, error) {
	d.announce(len(p), nil)
	return len(p), nil
}

// Done is closed when the content has ended, well or badly.
func (d *Download) Done() <-chan struct{} { return d.done }

// Wait returns nil once the whole blob has arrived and is what its descriptor says.
func (d *Download) Wait() error {
	<-d.done
	if d.ended != io.EOF { //nolint:errorlint // a wrapped EOF is a broken stream
		return d.ended
	}
	return nil
}

// Reader returns the content from its start. The last byte is held back until the blob is
// verified, so nobody can be sent all of a wrong one.
func (d *Download) Reader() io.Reader { return &follower{Download: d} }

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
func (d *Download) Keep() error {
	if err := d.Wait(); err != nil || d.path == "" {
		return err
	}
	if err := d.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(d.file.Name(), d.path); err != nil {
		return err
	}
	folder := filepath.Dir(d.path)
	d.path = ""
	return atomicfile.SyncFolder(folder)
}

// Close waits for the content to end, and drops it unless it was kept.
func (d *Download) Close() error {
	<-d.done
	err := d.file.Close()
	if d.path != "" {
		err = errors.Join(err, os.Remove(d.file.Name()))
	}
	return err
}
