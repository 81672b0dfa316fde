package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Compression is how a stream is packed.
type Compression int

// The compressions.
const (
	Plain Compression = iota
	Gzip
	Zstd
)

// Sniff tells the compression from a stream's first four bytes. Engines do the same,
// whatever the media type claims.
func Sniff(start []byte) Compression {
	switch {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b, 0x08}):
		return Gzip
	case bytes.HasPrefix(start, []byte{0x28, 0xb5, 0x2f, 0xfd}),
		len(start) >= 4 && start[0]&0xf0 == 0x50 && bytes.Equal(start[1:4], []byte{0x2a, 0x4d, 0x18}):
		return Zstd
	default:
		return Plain
	}
}

// BlockBytes is how much of a stream MayUnpack needs.
const BlockBytes = 512

// MayUnpack reports whether some engine might take a stream that starts so for a layer.
func MayUnpack(start []byte) bool {
	const bzip2, xz = "BZh", "\xfd7zXZ\x00"
	_, err := tar.NewReader(bytes.NewReader(start)).Next()
	isTar := len(start) >= BlockBytes && !errors.Is(err, tar.ErrHeader)
	return isTar || Sniff(start) != Plain || bytes.HasPrefix(start, []byte(bzip2)) || bytes.HasPrefix(start, []byte(xz))
}

// Decompress unpacks a gzip, zstd or plain stream, up to MaxBytes.
func Decompress(r io.Reader) (io.ReadCloser, error) { return decompress(r, MaxBytes) }

func decompress(r io.Reader, limit int64) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	start, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	unpacked := io.NopCloser(buffered)
	switch Sniff(start) {
	case Gzip:
		unpacked, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
	case Zstd:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		unpacked = decoder.IOReadCloser()
	case Plain:
	}
	return &bounded{unpacked, limit}, nil
}

type bounded struct {
	io.ReadCloser
	left int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		return n, errTooLarge
	}
	return n, err
}
