// Package blob keeps content by digest in a folder, laid out as in an OCI layout.
// Nothing goes in or comes out without being verified.
package blob

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/atomicfile"
)

// abandonedAfter is how long a half-written file may lie untouched.
const abandonedAfter = time.Hour

// Folder holds blobs/<algorithm>/<hex>. It is made when first written to.
type Folder string

func (f Folder) path(id digest.Digest) (string, error) {
	if err := id.Validate(); err != nil {
		return "", fmt.Errorf("%q: %w", id, err)
	}
	return filepath.Join(string(f), v1.ImageBlobsDir, id.Algorithm().String(), id.Encoded()), nil
}

// Size returns a blob's size, and whether it is there.
func (f Folder) Size(id digest.Digest) (int64, bool) {
	path, err := f.path(id)
	if err != nil {
		return 0, false
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	return info.Size(), true
}

// Has reports whether the blob is there with the described size.
func (f Folder) Has(blob v1.Descriptor) bool {
	size, present := f.Size(blob.Digest)
	return present && size == blob.Size
}

// Open returns a blob's content. If that proves damaged, the last Read fails and the
// blob is dropped, so that the next run fetches it again.
func (f Folder) Open(id digest.Digest) (io.ReadCloser, error) {
	file, err := f.OpenUnverified(id)
	if err != nil {
		return nil, err
	}
	return &stored{file, Verify(file, id, UnknownSize)}, nil
}

// OpenUnverified returns a blob's file, for handing parts of it to someone who verifies the whole.
func (f Folder) OpenUnverified(id digest.Digest) (*os.File, error) {
	path, err := f.path(id)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

type stored struct {
	file     *os.File
	verified io.Reader
}

func (s *stored) Close() error { return s.file.Close() }

func (s *stored) Read(p []byte) (int, error) {
	n, err := s.verified.Read(p)
	if errors.Is(err, ErrMismatch) {
		_ = os.Remove(s.file.Name()) // it fails again next time if this does
		err = fmt.Errorf("the stored copy was damaged and has been dropped; run the command again: %w", err)
	}
	return n, err
}

// Use hands a blob's content to use, and verifies all of it even if use stops early.
// Damage is reported in preference to whatever it made use fail with.
func (f Folder) Use(id digest.Digest, use func(io.Reader) error) error {
	content, err := f.Open(id)
	if err != nil {
		return err
	}
	defer content.Close()
	useErr := use(content)
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	return useErr
}

// Read returns all of a blob of at most limit bytes.
func (f Folder) Read(id digest.Digest, limit int64) ([]byte, error) {
	content, err := f.Open(id)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return ReadAll(content, id, limit)
}

// Check reads a blob through, and so drops it if it is damaged.
func (f Folder) Check(id digest.Digest) error { return f.Use(id, func(io.Reader) error { return nil }) }

// Put stores content if it matches the descriptor.
func (f Folder) Put(blob v1.Descriptor, content io.Reader) error {
	path, err := f.path(blob.Digest)
	if err != nil {
		return err
	}
	temp, err := f.prepare(path)
	if err != nil {
		return err
	}
	return atomicfile.Commit(temp, path, func() error {
		_, err := io.Copy(temp, Verify(content, blob.Digest, blob.Size))
		return err
	})
}

// Adopt gives the folder a blob of another without copying it, where the disk allows.
func (f Folder) Adopt(from Folder, id digest.Digest) error {
	path, err := f.path(id)
	if err != nil || f.Check(id) == nil { // which drops a damaged one
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	original, _ := from.path(id) // id is valid
	if os.Link(original, path) == nil {
		return atomicfile.SyncFolder(filepath.Dir(path))
	}
	size, _ := from.Size(id) // opening it reports its absence
	return from.Use(id, func(content io.Reader) error { return f.Put(v1.Descriptor{Digest: id, Size: size}, content) })
}

// Create stores what fill writes, and describes it.
func (f Folder) Create(mediaType string, fill func(io.Writer) error) (v1.Descriptor, error) {
	temp, err := f.createTemp()
	if err != nil {
		return v1.Descriptor{}, err
	}
	digester := digest.Canonical.Digester()
	blob := v1.Descriptor{MediaType: mediaType}
	buffered := bufio.NewWriterSize(io.MultiWriter(temp, digester.Hash()), copyBuffer)
	err = cmp.Or(fill(buffered), buffered.Flush())
	if err == nil {
		blob.Digest = digester.Digest()
		blob.Size, err = temp.Seek(0, io.SeekCurrent)
	}
	if err != nil || f.Has(blob) {
		return blob, errors.Join(err, temp.Close(), os.Remove(temp.Name()))
	}
	path, _ := f.path(blob.Digest) // which is valid
	return blob, atomicfile.Commit(temp, path, func() error { return os.MkdirAll(filepath.Dir(path), 0o750) })
}

// Scratch returns a file with no name, on the same disk, that goes when it is closed.
func (f Folder) Scratch() (*os.File, error) {
	temp, err := f.createTemp()
	if err != nil {
		return nil, err
	}
	if err := os.Remove(temp.Name()); err != nil {
		return nil, errors.Join(err, temp.Close())
	}
	return temp, nil
}

func (f Folder) prepare(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	return f.createTemp()
}

// Temp is the folder of the blobs that are being written.
func (f Folder) Temp() string { return filepath.Join(string(f), "tmp") }

func (f Folder) createTemp() (*os.File, error) {
	if err := os.MkdirAll(f.Temp(), 0o750); err != nil {
		return nil, err
	}
	return os.CreateTemp(f.Temp(), atomicfile.TempPrefix)
}

// Sweep removes what killed runs left half-written.
func (f Folder) Sweep() error {
	return removeWhere(f.Temp(), func(_ string, info fs.FileInfo) bool {
		return time.Since(info.ModTime()) > abandonedAfter
	})
}

// Retain removes every blob that isn't in keep, and returns how many bytes that was.
func (f Folder) Retain(keep map[digest.Digest]bool) (freed int64, err error) {
	err = removeWhere(filepath.Join(string(f), v1.ImageBlobsDir), func(path string, info fs.FileInfo) bool {
		if keep[digest.Digest(filepath.Base(filepath.Dir(path))+":"+info.Name())] {
			return false
		}
		freed += info.Size()
		return true
	})
	return freed, err
}

func removeWhere(folder string, unwanted func(string, fs.FileInfo) bool) error {
	return filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && unwanted(path, info) {
			err = os.Remove(path) //nolint:gosec // only Outfit writes in this folder
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
