// Package buildcontext hashes the files that a Dockerfile is built from, and keeps a copy of them for the builder.
// The builder reads only that copy, so it gets what was hashed and nothing that was left out.
package buildcontext

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/base/parallel"
)

const (
	// groupWrite is left out of the hash, because it differs between two checkouts by their users' umask.
	groupWrite fs.FileMode = 0o020
	// ownerAll is given to each folder, so that its copy can be changed.
	ownerAll fs.FileMode = 0o700
)

// entry is a file, a folder or a link.
type entry struct {
	name string
	mode fs.FileMode
	// content is a file's digest, or a link's target.
	content string
}

// Listing is what a folder held when it was read. A folder comes before what is in it.
type Listing struct {
	folder  string
	entries []entry
	sums    *sums
}

// Read lists a folder, but for sockets, pipes and devices. It follows no link. It remembers the files'
// digests in sumsFile, if the folder of that exists, and reads only the files that have changed since.
func Read(ctx context.Context, folder string, omitted ignore.Omitted, sumsFile string) (Listing, error) {
	listing, err := list(ctx, folder, omitted, readSums(sumsFile))
	if err == nil {
		listing.sums.save()
	}
	return listing, err
}

func list(ctx context.Context, folder string, omitted ignore.Omitted, known *sums) (Listing, error) {
	listing := Listing{folder: folder, sums: known}
	// An fs.FS would refuse a folder whose name isn't UTF-8.
	err := filepath.WalkDir(folder, func(file string, found fs.DirEntry, err error) error {
		name, _ := filepath.Rel(folder, file) // it is in there
		switch isOmitted := omitted.Has(name); {
		case isOmitted && found.IsDir():
			return fs.SkipDir
		case err != nil || name == "." || isOmitted:
			return err
		case found.IsDir() || found.Type().IsRegular() || found.Type() == fs.ModeSymlink:
			listing.entries = append(listing.entries, entry{name: name})
		}
		return ctx.Err()
	})
	if err != nil {
		return Listing{}, err
	}
	described, errs := parallel.Try(listing.entries, runtime.GOMAXPROCS(0), func(e entry) (entry, error) {
		if err := ctx.Err(); err != nil {
			return e, err
		}
		return describe(folder, e.name, known)
	})
	if err := cmp.Or(errs...); err != nil {
		return Listing{}, err
	}
	listing.entries = described
	return listing, nil
}

func describe(folder, name string, known *sums) (entry, error) {
	file := filepath.Join(folder, name)
	info, err := os.Lstat(file)
	if err != nil {
		return entry{}, err
	}
	e := entry{name: name, mode: info.Mode()}
	switch {
	case info.IsDir():
		e.mode = e.mode&^fs.ModeSetgid | ownerAll // a shared checkout's folders inherit that bit
	case info.Mode().IsRegular():
		e.content, err = known.of(file)
	default:
		e.mode = fs.ModeSymlink
		e.content, err = os.Readlink(file)
	}
	return e, err
}

// Digest covers the names, modes and content of all that is at or under a path, which is "." for everything.
func (l Listing) Digest(under string) digest.Digest {
	under = strings.TrimPrefix(path.Clean("/"+under), "/")
	hash := digest.Canonical.Digester()
	for _, e := range l.entries {
		if under == "" || e.name == under || strings.HasPrefix(e.name, under+"/") {
			_, _ = fmt.Fprintf(hash.Hash(), "%q %o %q\n", e.name, uint32(e.mode&^groupWrite), e.content) // a hash never fails
		}
	}
	return hash.Digest()
}

// MountDigest is Digest for the source of a bind mount. It covers everything unless the path
// plainly names a file or a folder, and not a link or a variable.
func (l Listing) MountDigest(source string) digest.Digest {
	name := strings.TrimPrefix(path.Clean("/"+source), "/")
	for _, e := range l.entries {
		if e.name == name && e.mode != fs.ModeSymlink {
			return l.Digest(name)
		}
	}
	return l.Digest(".")
}
