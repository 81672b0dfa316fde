package pack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
)

// Loaded is a module in memory.
type Loaded struct {
	Files  map[string][]byte
	Digest digest.Digest
}

// Load reads an archive that Pack wrote, and that has no links. It sets no limits, so it is only for Outfit's own.
func Load(archive io.Reader) (Loaded, error) {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return Loaded{}, err
	}
	entries := tar.NewReader(unzipped)
	files := map[string][]byte{}
	whole := digest.SHA256.Digester()
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return Loaded{files, whole.Digest()}, nil
		} else if err != nil {
			return Loaded{}, err
		}
		if header.Typeflag != tar.TypeReg {
			return Loaded{}, fmt.Errorf("%q is not a regular file", header.Name)
		}
		content, err := io.ReadAll(entries)
		if err != nil {
			return Loaded{}, err
		}
		files[header.Name] = content
		addEntry(whole, fileKind(header.Mode&0o100 != 0), digest.SHA256.FromBytes(content), header.Name)
	}
}
