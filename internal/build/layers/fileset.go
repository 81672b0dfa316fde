package layers

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
)

// Content is a file's.
type Content struct {
	// ID is the same only for the same bytes.
	ID   string
	Open func() (io.ReadCloser, error)
}

// FileSet is what a copy entry reads: a file, or a folder and then all that is in it, parents first.
type FileSet struct {
	// name is what a file is called if it goes into a folder.
	name  string
	items []item
}

type item struct {
	// path is empty for the first, and for the rest starts with a slash.
	path   string
	header tar.Header
	Content
	// origin is set for a donor's file. Hard links share it.
	origin *layer.Origin
}

// FromFile returns a set of a single file.
func FromFile(name string, size int64, content Content) FileSet {
	return FileSet{name, []item{{header: tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: size}, Content: content}}}
}

// FromTree returns what an image or archive has at src. It follows the links on the way there, and none below.
func FromTree(tree *layer.Tree, src string, content func(layer.Origin) Content) (FileSet, error) {
	root, err := tree.Resolve(src)
	switch {
	case errors.Is(err, fs.ErrNotExist) && tree.Lookup(src) != nil:
		return FileSet{}, fmt.Errorf("%s is a link to %s, which it doesn't have", src, tree.Lookup(src).Target)
	case errors.Is(err, fs.ErrNotExist):
		return FileSet{}, fmt.Errorf("it has no %s", src)
	case err != nil:
		return FileSet{}, fmt.Errorf("%s: %w", src, err)
	}
	set := FileSet{name: path.Base(src)}
	root.Walk("/", func(name string, node *layer.Node) {
		found := item{path: strings.TrimSuffix(name, "/"), header: headerOf(node)}
		if node.Kind == layer.File {
			found.Content = content(node.Origin)
			found.origin = &node.Origin
		} else if node.Kind == layer.Special && err == nil {
			err = fmt.Errorf("%s is not a file, folder or link", path.Join(src, name))
		}
		set.items = append(set.items, found)
	})
	return set, err
}

func headerOf(node *layer.Node) tar.Header {
	attributes := node.Attributes()
	header := tar.Header{Typeflag: tar.TypeReg, Mode: int64(node.Mode) | attributes.SpecialBits, Size: node.Size(), Uid: attributes.UID, Gid: attributes.GID}
	switch {
	case node.Kind == layer.Folder:
		header.Typeflag = tar.TypeDir
	case node.Kind == layer.Symlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname = node.Target
		header.Mode = 0o777
	case attributes.Capabilities != "":
		header.PAXRecords = map[string]string{layer.CapabilitiesRecord: attributes.Capabilities}
	}
	return header
}

// FromDisk reads a local file or folder through, to know its content. omits is asked about each path in the folder.
func FromDisk(files fs.FS, root string, omits func(name string) bool) (FileSet, error) {
	set := FileSet{name: path.Base(root)}
	err := fs.WalkDir(files, root, func(name string, found fs.DirEntry, err error) error {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && name == root {
			return pathErr.Err
		} else if err != nil {
			return err
		}
		at := strings.TrimPrefix(name, root)
		if root == "." && name != root {
			at = "/" + name
		}
		switch omitted := at != "" && omits(at[1:]); {
		case omitted && found.IsDir():
			return fs.SkipDir
		case omitted:
			return nil
		case path.Base(name) == spec.CacheFolder:
			return fmt.Errorf("it holds the store, %s, which would make a new image each time; name a folder within it, or list the store in its .dockerignore", name)
		}
		local, err := describe(files, name, found)
		local.path = at
		set.items = append(set.items, local)
		return err
	})
	return set, err
}

// describe keeps only the executable bit of a mode. That is all that git keeps, and
// the rest depends on the umask of whoever checked the file out.
func describe(files fs.FS, name string, found fs.DirEntry) (item, error) {
	info, err := found.Info()
	if err != nil {
		return item{}, err
	}
	switch {
	case info.IsDir():
		return item{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := fs.ReadLink(files, name)
		return item{header: tar.Header{Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777}}, err
	case info.Mode().IsRegular():
		local := item{header: tar.Header{Typeflag: tar.TypeReg, Size: info.Size(), Mode: 0o644}}
		if info.Mode()&0o100 != 0 {
			local.header.Mode = 0o755
		}
		local.Content, err = hashed(files, name)
		return local, err
	default:
		return item{}, fmt.Errorf("%s is not a file, folder or link", name)
	}
}

func hashed(files fs.FS, name string) (Content, error) {
	file, err := files.Open(name)
	if err != nil {
		return Content{}, err
	}
	defer file.Close()
	id, err := digest.FromReader(file)
	return Content{id.String(), func() (io.ReadCloser, error) {
		file, err := files.Open(name)
		return &unchanged{file, name, id.Verifier()}, err
	}}, err
}

// unchanged fails at its end unless the file is still the one that was hashed.
type unchanged struct {
	io.ReadCloser
	name     string
	verifier digest.Verifier
}

func (u *unchanged) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	_, _ = u.verifier.Write(p[:n]) // writing to a hash can't fail
	if errors.Is(err, io.EOF) && !u.verifier.Verified() {
		err = fmt.Errorf("%s changed while it was being read", u.name)
	}
	return n, err
}

// Digest returns a local file's own digest, or for a folder that of its listing.
func (p FileSet) Digest() digest.Digest {
	if p.items[0].header.Typeflag == tar.TypeReg {
		return digest.Digest(p.items[0].ID)
	}
	var listing strings.Builder
	for _, local := range p.items {
		fmt.Fprintf(&listing, "%q %c %o %q %s\n", local.path, local.header.Typeflag, local.header.Mode, local.header.Linkname, local.ID)
	}
	return digest.FromString(listing.String())
}
