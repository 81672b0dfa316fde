// Package pack packs a module's folder reproducibly, unpacks one safely, and gives its
// content a digest that is the same however it was packed or sent.
package pack

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/ignore"
)

// Manifest is the file that every module has.
const Manifest = "module.yaml"

// The limits of a module, unpacked.
const (
	MaxBytes = 256 << 20
	MaxFiles = 50_000
)

var (
	errTooLarge = fault.Invalid.Errorf("it is larger than the limit of 256 MiB for a module")
	errTooMany  = fault.Invalid.Errorf("it has more than the limit of 50,000 files for a module")
)

// entry is a file or a link. As in git, folders are only implied, and all that is kept
// of a mode is whether the file is executable.
type entry struct {
	name       string
	size       int64
	executable bool
	target     string
}

// isLeftOut reports whether a name in any folder is no part of a module.
func isLeftOut(base string) bool { return base == ".git" || base == ".outfit" || base == ".DS_Store" }

// list returns a module's entries, sorted by name, once it has checked them all.
func list(root *os.Root, omitted ignore.Omitted) ([]entry, error) {
	var entries []entry
	var total int64
	err := fs.WalkDir(root.FS(), ".", func(name string, found fs.DirEntry, err error) error {
		leftOut := isLeftOut(path.Base(name)) || omitted.Has(name)
		switch {
		case err != nil:
			return err
		case found.IsDir() && leftOut:
			return fs.SkipDir
		case found.IsDir() || leftOut:
			return nil
		}
		e, err := describe(root, name)
		entries = append(entries, e)
		total = total + e.size
		switch {
		case len(entries) > MaxFiles:
			return errTooMany
		case total > MaxBytes:
			return errTooLarge
		default:
			return err
		}
	})
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	if err == nil && !slices.ContainsFunc(entries, func(e entry) bool { return e.name == Manifest }) {
		err = fault.Invalid.Errorf("it has no %s", Manifest)
	}
	return entries, err
}

func describe(root *os.Root, name string) (entry, error) {
	info, err := root.Lstat(name)
	switch {
	case err != nil:
		return entry{}, err
	case info.Mode().IsRegular():
		return entry{name: name, size: info.Size(), executable: info.Mode()&0o100 != 0}, nil
	case info.Mode()&fs.ModeSymlink == 0:
		return entry{}, fault.Invalid.Errorf("%q is neither a file, a folder nor a link", name)
	}
	target, err := root.Readlink(name)
	if err != nil {
		return entry{}, err
	}
	// The root follows each step, and so catches a chain of links that only together get out.
	if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) || path.IsAbs(target) ||
		!filepath.IsLocal(path.Join(path.Dir(name), target)) {
		return entry{}, fault.Invalid.Errorf("the link %q reaches outside its module, or leads back to itself", name)
	}
	return entry{name: name, target: target}, nil
}

// Digest returns the digest of a module's content: the SHA-256 of "KIND HASH NAME\0" for
// each entry, in the order of their names. KIND is file, executable or link, and HASH is
// the hexadecimal SHA-256 of the file or of the link's target.
func Digest(folder string) (digest.Digest, error) {
	return DigestWithout(folder, nil)
}

// DigestWithout returns the digest that a module has once some of its files are left out.
func DigestWithout(folder string, omitted ignore.Omitted) (digest.Digest, error) {
	return visit(folder, omitted, func(entry) (io.Writer, error) { return io.Discard, nil })
}

// visit copies each entry's content to where begin says, and returns the digest of it all.
func visit(folder string, omitted ignore.Omitted, begin func(entry) (io.Writer, error)) (digest.Digest, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer root.Close()
	entries, err := list(root, omitted)
	if err != nil {
		return "", err
	}
	whole := digest.SHA256.Digester()
	for _, e := range entries {
		to, err := begin(e)
		if err != nil {
			return "", err
		}
		kind, hash, err := e.copy(root, to)
		if err != nil {
			return "", err
		}
		addEntry(whole, kind, hash, e.name)
	}
	return whole.Digest(), nil
}

func addEntry(whole digest.Digester, kind string, hash digest.Digest, name string) {
	_, _ = fmt.Fprintf(whole.Hash(), "%s %s %s\x00", kind, hash.Encoded(), name) // a hash takes anything
}

func fileKind(executable bool) string {
	if executable {
		return "executable"
	}
	return "file"
}

func (e entry) copy(root *os.Root, to io.Writer) (kind string, hash digest.Digest, err error) {
	if e.target != "" {
		return "link", digest.SHA256.FromString(e.target), nil
	}
	file, err := root.Open(e.name)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	hash, err = digest.SHA256.FromReader(io.TeeReader(file, to))
	return fileKind(e.executable), hash, err
}
