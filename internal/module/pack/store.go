package pack

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
)

// Store is a folder of unpacked modules, each under its digest. Nothing is synced, because
// a module is verified whenever it is opened. It is made when first added to.
type Store string

// Add unpacks an archive, and returns the digest of its content.
func (s Store) Add(archive io.Reader) (digest.Digest, error) {
	if err := os.MkdirAll(string(s), 0o750); err != nil {
		return "", err
	}
	return Extract(archive, string(s), func(unpacked string, id digest.Digest) error {
		if _, err := s.Open(id); err == nil {
			return nil
		}
		if err := os.Rename(unpacked, s.Path(id)); !errors.Is(err, fs.ErrExist) { // another run may be first
			return err
		}
		return nil
	})
}

// Extract unpacks and checks an archive in a temporary folder under parent, for keep to
// move away. What keep leaves is removed.
func Extract(archive io.Reader, parent string, keep func(unpacked string, id digest.Digest) error) (id digest.Digest, err error) {
	temp, err := os.MkdirTemp(parent, atomicfile.TempPrefix)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(temp)) }()
	folder := filepath.Join(temp, "module")
	if err := os.Mkdir(folder, 0o755); err != nil { //nolint:gosec // an ordinary source folder
		return "", err
	}
	folder, err = unpack(archive, folder)
	if err != nil {
		return "", err
	}
	id, err = Digest(folder)
	if err != nil {
		return "", err
	}
	return id, keep(folder, id)
}

// Path returns where a module is, if it is there. id must be valid.
func (s Store) Path(id digest.Digest) string { return filepath.Join(string(s), id.Encoded()) }

// Open returns the folder of a module whose content it has just verified. One that was
// changed is dropped, and is fs.ErrNotExist like one that is missing.
func (s Store) Open(id digest.Digest) (string, error) {
	folder := s.Path(id)
	if _, err := os.Lstat(folder); err != nil {
		return "", err
	}
	if found, err := Digest(folder); err == nil && found == id {
		return folder, nil
	}
	if err := os.RemoveAll(folder); err != nil {
		return "", err
	}
	return "", &fs.PathError{Op: "verify", Path: folder, Err: fs.ErrNotExist}
}

// Retain removes every other module, and what killed runs left. It returns how many bytes that was.
func (s Store) Retain(keep []digest.Digest) (freed int64, err error) {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, entry := range entries {
		folder := filepath.Join(string(s), entry.Name())
		if slices.Contains(keep, digest.NewDigestFromEncoded(digest.SHA256, entry.Name())) {
			continue
		}
		_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error { // this only counts
			if info, _ := os.Lstat(path); info != nil && info.Mode().IsRegular() {
				freed += info.Size()
			}
			return nil
		})
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return freed, err
}
