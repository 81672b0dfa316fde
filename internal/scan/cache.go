package scan

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/durable"
)

// Cache is a folder of indexes, by indexer version and layer digest. They are gobs,
// because JSON would alter paths that aren't UTF-8.
type Cache string

func (c Cache) path(layer digest.Digest) string {
	return filepath.Join(string(c), fmt.Sprintf("v%d", IndexerVersion), layer.Algorithm().String()+"-"+layer.Encoded())
}

// Get returns a layer's index, or nil if that is missing or damaged.
func (c Cache) Get(layer digest.Digest) *Index {
	file, err := os.Open(c.path(layer))
	if err != nil {
		return nil
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	var index Index
	if err != nil || gob.NewDecoder(unpacked).Decode(&index) != nil {
		return nil
	}
	if _, err := io.Copy(io.Discard, unpacked); err != nil { // the checksum comes last
		return nil
	}
	return &index
}

// Put keeps the index of a layer whose digest has been verified.
func (c Cache) Put(layer digest.Digest, index *Index) error {
	path := c.path(layer)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return durable.Write(path, 0o644, func(w io.Writer) error {
		packed := gzip.NewWriter(w)
		return errors.Join(gob.NewEncoder(packed).Encode(index), packed.Close())
	})
}
