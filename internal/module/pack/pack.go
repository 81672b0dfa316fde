package pack

import (
	"archive/tar"
	_ "crypto/sha256" // go-digest only knows the hashes that are linked in
	"errors"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/ignore"
)

// Pack writes a module's folder as a gzipped tar, and returns the digest of its content.
// The same content gives the same bytes, on any machine at any time.
func Pack(to io.Writer, folder string, omitted ignore.Omitted) (digest.Digest, error) {
	packed := gzip.NewWriter(to)
	files := tar.NewWriter(packed)
	id, err := visit(folder, omitted, func(e entry) (io.Writer, error) {
		header := &tar.Header{
			Name:    e.name,
			Size:    e.size,
			Mode:    int64(modeOf(e.executable)),
			ModTime: time.Unix(0, 0),
			Format:  tar.FormatPAX,
		}
		if e.target != "" {
			header.Typeflag = tar.TypeSymlink
			header.Linkname = e.target
			header.Mode = 0o777
		}
		return files, files.WriteHeader(header)
	})
	if err != nil {
		return "", err
	}
	return id, errors.Join(files.Close(), packed.Close())
}
