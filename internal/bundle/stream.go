package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/oci/blob"
)

// A bundle is a tar in zstd: the manifest, its digest, and then its contents in the order of their digests.
const (
	manifestEntry = "bundle.json"
	digestEntry   = "bundle.digest"

	maxManifestBytes = 256 << 20
	maxWindow        = 64 << 20
)

func blobEntry(id digest.Digest) string {
	return path.Join(v1.ImageBlobsDir, id.Algorithm().String(), id.Encoded())
}

// opener returns a blob that is to be written.
type opener func() (io.ReadCloser, error)

func (m *manifest) announce(verb string, reporter progress.Reporter) progress.Transfer {
	var total int64
	for _, size := range m.Contents {
		total += size
	}
	return reporter.Transfer(verb+" the bundle", total)
}

// write sets the manifest's digest.
func (m *manifest) write(ctx context.Context, to io.Writer, openers map[digest.Digest]opener, counter io.Writer) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	m.digest = digest.FromBytes(data)
	// Most of it is layers, which are compressed already.
	packed, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	entries := tar.NewWriter(packed)
	add := func(name string, size int64, content io.Reader) error {
		if err := entries.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}); err != nil {
			return err
		}
		_, err := io.Copy(entries, interrupt.Reader(ctx, content))
		return err
	}
	addBlob := func(id digest.Digest, size int64) error {
		content, err := openers[id]()
		if err != nil {
			return err
		}
		defer content.Close()
		return add(blobEntry(id), size, io.TeeReader(blob.Verify(content, id, size), counter))
	}
	err = cmp.Or(
		add(manifestEntry, int64(len(data)), bytes.NewReader(data)),
		add(digestEntry, int64(len(m.digest)), strings.NewReader(m.digest.String())),
	)
	for _, id := range slices.Sorted(maps.Keys(m.Contents)) {
		if err == nil {
			err = addBlob(id, m.Contents[id])
		}
	}
	return cmp.Or(err, entries.Close(), packed.Close())
}

// reader is a bundle whose manifest has been read.
type reader struct {
	*manifest
	path     string
	file     *os.File
	unpacked *zstd.Decoder
	entries  *tar.Reader
}

func open(ctx context.Context, name string) (_ *reader, err error) {
	r := &reader{path: name}
	r.file, err = os.Open(name)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	r.unpacked, _ = zstd.NewReader(interrupt.Reader(ctx, r.file), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1)) // the options are valid
	r.entries = tar.NewReader(r.unpacked)
	data, err := r.small(manifestEntry)
	var stated []byte
	if err == nil {
		stated, err = r.small(digestEntry)
	}
	if err == nil && string(stated) != digest.FromBytes(data).String() {
		err = errors.New("its manifest doesn't match its digest")
	}
	if err != nil {
		return nil, errors.Join(r.damaged(err), r.Close())
	}
	r.manifest, err = parseManifest(data)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), r.Close())
	}
	return r, nil
}

func (r *reader) Close() error {
	r.unpacked.Close()
	return r.file.Close()
}

func (r *reader) damaged(err error) error {
	if disk, is := errors.AsType[*fs.PathError](err); is && disk.Path != r.path {
		return err
	}
	return fault.WithHint(fault.Invalid.Errorf("%s is damaged, or is not a bundle: %w", r.path, err), "copy it again, or export another")
}

func (r *reader) next(name string) error {
	header, err := r.entries.Next()
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("it ends before %s", name)
	case err == nil && header.Name != name:
		return fmt.Errorf("it has %q in place of %s", header.Name, name)
	default:
		return err
	}
}

func (r *reader) small(name string) ([]byte, error) {
	if err := r.next(name); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r.entries, maxManifestBytes)) // one that is cut short won't match its digest
}

// unpack verifies the contents into a folder, and reads on to the end of the file.
func (r *reader) unpack(into blob.Folder, counter io.Writer) error {
	for _, id := range slices.Sorted(maps.Keys(r.Contents)) {
		err := r.next(blobEntry(id))
		if err == nil {
			err = into.Put(v1.Descriptor{Digest: id, Size: r.Contents[id]}, io.TeeReader(r.entries, counter))
		}
		if err != nil {
			return r.damaged(err)
		}
	}
	_, err := r.entries.Next()
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, r.unpacked)
	} else if err == nil {
		err = errors.New("it holds more than its manifest lists")
	}
	if err != nil {
		return r.damaged(err)
	}
	return nil
}
