package blob

import (
	_ "crypto/sha256" // go-digest only knows the hashes that are linked in
	_ "crypto/sha512"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
)

// UnknownSize leaves a blob's size unchecked.
const UnknownSize = -1

// ErrMismatch means that content is not what its descriptor says.
var ErrMismatch = errors.New("the content doesn't match")

// Verify returns a reader that ends in ErrMismatch rather than io.EOF unless r has the
// given digest and size. id must be valid.
func Verify(r io.Reader, id digest.Digest, size int64) io.Reader {
	return &sticky{from: &verifier{from: r, want: id, size: size, digester: id.Algorithm().Digester()}}
}

// ReadAll returns r's content if that has the given digest and at most limit bytes.
func ReadAll(r io.Reader, id digest.Digest, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(Verify(r, id, UnknownSize), limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", id, limit>>20)
	}
	return data, err
}

type verifier struct {
	from       io.Reader
	want       digest.Digest
	size, read int64
	digester   digest.Digester
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	v.digester.Hash().Write(p[:n])
	v.read += int64(n)
	ended := err == io.EOF // a wrapped EOF is a broken stream, not its end
	switch {
	case v.size != UnknownSize && v.read > v.size:
		return 0, fmt.Errorf("%w: %s is longer than its stated %d bytes", ErrMismatch, v.want, v.size)
	case ended && v.size != UnknownSize && v.read < v.size:
		return n, fmt.Errorf("%w: %s has %d bytes, not its stated %d", ErrMismatch, v.want, v.read, v.size)
	case ended && v.digester.Digest() != v.want:
		return n, fmt.Errorf("%w: expected %s, got %s", ErrMismatch, v.want, v.digester.Digest())
	default:
		return n, err
	}
}

// sticky repeats its first error, so that a reader in between can't swallow it.
type sticky struct {
	from io.Reader
	err  error
}

func (s *sticky) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.from.Read(p)
	}
	return n, s.err
}
