package repository

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
)

// Folder is a local repository: <name>/module.yaml, or <name>/<version>/module.yaml.
type Folder string

// Copy is one module's folder.
type Copy struct {
	// Version is the folder's name, and zero if that is the module's name.
	Version version.Version
	// Path starts from the repository.
	Path string
}

// Copies returns a module's folders. If it has none, the repository doesn't have the module.
func (f Folder) Copies(name spec.Name) ([]Copy, error) {
	if found, err := f.holdsModule(string(name)); err != nil || found {
		return []Copy{{Path: string(name)}}, err
	}
	entries, err := os.ReadDir(filepath.Join(string(f), string(name)))
	if isAbsent(err) {
		return nil, nil
	}
	var copies []Copy
	for _, entry := range entries { // sorted, so 1.0.0 comes before v1.0.0
		v, notVersion := version.Parse(entry.Name())
		if notVersion != nil || slices.ContainsFunc(copies, func(c Copy) bool { return c.Version == v }) {
			continue
		}
		path := filepath.Join(string(name), entry.Name())
		if found, err := f.holdsModule(path); err != nil {
			return nil, err
		} else if found {
			copies = append(copies, Copy{v, path})
		}
	}
	return copies, err
}

func (f Folder) holdsModule(path string) (bool, error) {
	_, err := os.Lstat(filepath.Join(string(f), path, pack.Manifest))
	if isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Names returns the folders that hold a module, whether or not their names are valid.
func (f Folder) Names() ([]spec.Name, error) {
	entries, err := os.ReadDir(string(f))
	if isAbsent(err) {
		return nil, nil
	}
	var names []spec.Name
	for _, entry := range entries {
		if copies, err := f.Copies(spec.Name(entry.Name())); err != nil {
			return nil, err
		} else if len(copies) > 0 {
			names = append(names, spec.Name(entry.Name()))
		}
	}
	return names, err
}

// Publish writes <name>/<version>/, whole or not at all.
func (f Folder) Publish(_ context.Context, p Package) (existing digest.Digest, err error) {
	copies, err := f.Copies(p.Summary.Name)
	if err != nil {
		return "", err
	}
	for _, c := range copies {
		if c.Version.IsZero() {
			return "", fault.Invalid.Errorf("%s holds one copy of the module, which would hide any version beside it; move that into a folder named for its version",
				filepath.Join(string(f), c.Path))
		} else if c.Version == p.Summary.Version {
			return pack.Digest(filepath.Join(string(f), c.Path))
		}
	}
	parent := filepath.Join(string(f), string(p.Summary.Name))
	if err := os.MkdirAll(parent, 0o755); err != nil { //nolint:gosec // an ordinary source folder
		return "", err
	}
	target := filepath.Join(parent, p.Summary.Version.String())
	_, err = pack.Extract(bytes.NewReader(p.Archive), parent, func(unpacked string, _ digest.Digest) error {
		return atomicfile.RenameFolder(unpacked, target)
	})
	if errors.Is(err, fs.ErrExist) { // another publisher was first
		return pack.Digest(target)
	}
	return "", err
}
