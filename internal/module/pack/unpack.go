package pack

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/outfit/outfit/internal/base/fault"
)

const (
	// maxStream leaves room for the headers of the most files, with long names.
	maxStream = MaxBytes + MaxFiles*(4<<10)
	maxLevels = 100
)

var gzipMagic = []byte{0x1f, 0x8b}

// unpacker extracts one archive into an empty folder.
type unpacker struct {
	root  *os.Root
	bytes int64
	// isFolder has every name so far.
	isFolder       map[string]bool
	files, folders int
}

// unpack writes a tar, gzipped or not, into an empty folder, and returns the folder that holds the module.
// It reads the stream to its very end, so that any checksum of the stream is verified.
func unpack(from io.Reader, folder string) (string, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer root.Close()
	source := &errorTracker{Reader: from}
	if err := (&unpacker{root: root, isFolder: map[string]bool{}}).all(source); err != nil {
		_, _ = io.CopyN(io.Discard, source, MaxBytes) // only its end shows whether the transfer is to blame
		return "", cmp.Or(source.err, err)
	}
	// `tar czf postgres.tgz postgres` puts everything in one folder.
	if top, err := os.ReadDir(folder); err == nil && len(top) == 1 && top[0].IsDir() {
		return filepath.Join(folder, top[0].Name()), nil
	}
	return folder, nil
}

// errorTracker remembers a read's error, to tell a failed transfer from a bad archive.
type errorTracker struct {
	io.Reader
	err error
}

func (n *errorTracker) Read(p []byte) (int, error) {
	count, err := n.Reader.Read(p)
	if err != nil && err != io.EOF { // a wrapped EOF is a broken stream
		n.err = err
	}
	return count, err
}

func (u *unpacker) all(from io.Reader) (err error) {
	buffered := bufio.NewReader(from)
	stream := &io.LimitedReader{R: buffered, N: maxStream}
	if start, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(start, gzipMagic) { // the next read repeats an error
		stream.R, err = gzip.NewReader(buffered)
		if err != nil {
			return damaged(err)
		}
	}
	files := tar.NewReader(stream)
	for err == nil {
		var header *tar.Header
		header, err = files.Next()
		if err == nil {
			err = u.add(header, files)
		}
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken stream
		_, err = io.Copy(io.Discard, stream)
	}
	if stream.N <= 0 {
		return errTooLarge
	}
	return damaged(err)
}

// damaged reports any error but the disk's as a bad archive.
func damaged(err error) error {
	if _, disk := errors.AsType[*fs.PathError](err); err == nil || disk || fault.KindOf(err) == fault.Invalid {
		return err
	}
	return fault.Invalid.Errorf("it is not a whole tar archive, plain or gzipped: %w", err)
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	steps := strings.Split(name, "/")
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case !filepath.IsLocal(name) || slices.Contains(strings.Split(header.Name, "/"), ".."):
		return fault.Invalid.Errorf("%q reaches outside its module", header.Name)
	case header.Typeflag == tar.TypeDir || slices.ContainsFunc(steps, isLeftOut):
		return nil
	case name == "." || len(steps) > maxLevels || !fs.ValidPath(name):
		return fault.Invalid.Errorf("%q can't be the name of a file", header.Name)
	}
	if err := u.claim(name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.write(name, header.Mode&0o100 != 0, header.Size, content)
	case tar.TypeSymlink:
		return u.root.Symlink(header.Linkname, name) // list checks where it leads
	case tar.TypeLink:
		return u.repeat(name, path.Clean(header.Linkname))
	default:
		return fault.Invalid.Errorf("%q is neither a file, a folder nor a link", name)
	}
}

// claim makes a new name's folders. Nothing is ever written through a link.
func (u *unpacker) claim(name string) error {
	if _, taken := u.isFolder[name]; taken {
		return fault.Invalid.Errorf("it holds %q twice", name)
	}
	u.isFolder[name] = false
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if isFolder, known := u.isFolder[parent]; isFolder {
			break
		} else if known {
			return fault.Invalid.Errorf("%q lies under %q, which is a link or a file", name, parent)
		}
		u.isFolder[parent] = true
		u.folders++
	}
	u.files++
	if max(u.files, u.folders) > MaxFiles {
		return errTooMany
	}
	return u.root.MkdirAll(path.Dir(name), 0o755)
}

// repeat makes a copy for a hard link.
func (u *unpacker) repeat(name, original string) error {
	isFolder, known := u.isFolder[original]
	info, err := u.root.Lstat(original)
	if !known || isFolder || err != nil || !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("the hard link %q reaches outside its module's files", name)
	}
	file, err := u.root.Open(original)
	if err != nil {
		return err
	}
	defer file.Close()
	return u.write(name, info.Mode()&0o100 != 0, info.Size(), file)
}

func (u *unpacker) write(name string, executable bool, size int64, content io.Reader) error {
	if size > MaxBytes-u.bytes {
		return errTooLarge
	}
	u.bytes += size
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, modeOf(executable))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func modeOf(executable bool) fs.FileMode {
	if executable {
		return 0o755
	}
	return 0o644
}
