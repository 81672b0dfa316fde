package scan

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
)

// Cache is a folder of layers' indexes and images' inventories, by indexer version. They are
// gobs, because JSON would alter paths that aren't UTF-8. Each ends in a checksum, so one
// that a crash left incomplete counts as missing, and none needs to be synced.
type Cache string

var versionFolder = regexp.MustCompile(`^v\d+$`)

func (c Cache) folder() string { return filepath.Join(string(c), fmt.Sprintf("v%d", IndexerVersion)) }

func (c Cache) path(kind string, layers ...digest.Digest) string {
	return filepath.Join(c.folder(), fmt.Sprintf("%s-%x", kind, sha256.Sum256(fmt.Appendf(nil, "%q", layers))))
}

func (c Cache) indexPath(layer digest.Digest) string { return c.path("layer", layer) }

func (c Cache) inventoryPath(layers []digest.Digest) string { return c.path("image", layers...) }

// Has reports whether a layer's index was kept. It reads nothing, so Get may still find it damaged.
func (c Cache) Has(layer digest.Digest) bool {
	info, err := os.Stat(c.indexPath(layer))
	return err == nil && info.Size() > crc32.Size
}

// Get returns a layer's index, or nil if that is missing or damaged.
func (c Cache) Get(layer digest.Digest) *Index {
	if index, found := load[Index](c.indexPath(layer)); found {
		return &index
	}
	return nil
}

// Put keeps the index of a layer whose digest has been verified.
func (c Cache) Put(layer digest.Digest, index *Index) error { return save(c.indexPath(layer), index) }

// Inventory returns the inventory of these layers, lowest first, unless it is missing or damaged.
func (c Cache) Inventory(layers []digest.Digest) (Inventory, bool) {
	return load[Inventory](c.inventoryPath(layers))
}

// PutInventory keeps the inventory of these layers, lowest first.
func (c Cache) PutInventory(layers []digest.Digest, inv Inventory) error {
	return save(c.inventoryPath(layers), &inv)
}

// Retain removes all but the inventories of these chains of layers and the indexes of the
// layers in them. That includes files being written, so nothing else may use the cache meanwhile.
func (c Cache) Retain(chains [][]digest.Digest) error {
	wanted := map[string]bool{}
	for _, layers := range chains {
		wanted[c.inventoryPath(layers)] = true
		for _, layer := range layers {
			wanted[c.indexPath(layer)] = true
		}
	}
	isOtherVersion := func(path string) bool { return versionFolder.MatchString(filepath.Base(path)) && path != c.folder() }
	return errors.Join(removeFrom(string(c), isOtherVersion), removeFrom(c.folder(), func(path string) bool { return !wanted[path] }))
}

func removeFrom(folder string, unwanted func(path string) bool) error {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); unwanted(path) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// checksum covers the file's name too, so that one file can't pass for another.
func checksum(path string, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(filepath.Base(path))), crc32.IEEETable, data)
}

func load[T Index | Inventory](path string) (T, bool) {
	var value, nothing T
	data, err := os.ReadFile(path)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || checksum(path, data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nothing, false
	}
	if gob.NewDecoder(bytes.NewReader(data[:end])).Decode(&value) != nil {
		return nothing, false
	}
	return value, true
}

func save[T Index | Inventory](path string, value *T) error {
	var encoded bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&encoded).Encode(value), os.MkdirAll(filepath.Dir(path), 0o750)); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), atomicfile.TempPrefix)
	if err != nil {
		return err
	}
	data := encoded.Bytes()
	_, err = temp.Write(binary.BigEndian.AppendUint32(data, checksum(path, data)))
	if err = errors.Join(err, temp.Chmod(0o644), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
