package layers

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/ulikunitz/xz"

	"github.com/outfit/outfit/internal/oci/layer"
)

var errNoArchive = errors.New("it is no zip or tar; to copy the download as it is, leave src out")

// AsLayer writes a zip, or a tar that is plain, gzip, zstd, xz or bzip2, as a plain layer. So an archive is read
// like a donor, and within the same limits.
func AsLayer(w io.Writer, archive *io.SectionReader) error {
	layer := &layerWriter{tar.NewWriter(w), map[string]bool{}}
	buffered := bufio.NewReaderSize(io.NewSectionReader(archive, 0, archive.Size()), 256<<10)
	start, _ := buffered.Peek(len(xzMagic)) // reading on repeats an error
	var err error
	if bytes.HasPrefix(start, []byte("PK\x03\x04")) || bytes.HasPrefix(start, []byte("PK\x05\x06")) {
		err = copyZip(layer, archive)
	} else {
		err = copyTar(layer, buffered, start)
	}
	if err != nil {
		return err
	}
	return layer.Close()
}

// layerWriter is a layer that an archive's entries go into, and the links among them so far.
type layerWriter struct {
	*tar.Writer
	links map[string]bool
}

// leadsOutside reports whether a link climbs out of the archive, or an entry would be written through a link.
func (u *layerWriter) leadsOutside(found *tar.Header) bool {
	name := path.Clean(found.Name)
	for parent := path.Dir(name); parent != "." && parent != "/"; parent = path.Dir(parent) {
		if u.links[parent] {
			return true
		}
	}
	u.links[name] = found.Typeflag == tar.TypeSymlink
	return u.links[name] && !path.IsAbs(found.Linkname) && escapes(path.Join(path.Dir(name), found.Linkname)) //nolint:gosec // this is the check
}

const xzMagic = "\xfd7zXZ\x00"

func copyTar(out *layerWriter, packed io.Reader, start []byte) (err error) {
	switch {
	case bytes.HasPrefix(start, []byte(xzMagic)):
		packed, err = xz.NewReader(packed)
	case bytes.HasPrefix(start, []byte("BZh")):
		packed = bzip2.NewReader(packed)
	}
	if err != nil {
		return err
	}
	plain, err := layer.Decompress(packed)
	if err != nil {
		return err
	}
	defer plain.Close()
	for archive, first := tar.NewReader(plain), true; ; first = false {
		header, err := archive.Next()
		switch {
		case err != nil && first:
			return errNoArchive
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case header.Typeflag == tar.TypeGNUSparse:
			header.Typeflag = tar.TypeReg
		}
		if err := copyEntry(out, header, archive); err != nil {
			return err
		}
	}
}

func copyZip(layer *layerWriter, content *io.SectionReader) error {
	archive, err := zip.NewReader(content, content.Size())
	if err != nil {
		return err
	}
	for _, file := range archive.File {
		if err := copyZipped(layer, file); err != nil {
			return err
		}
	}
	return nil
}

func copyZipped(layer *layerWriter, file *zip.File) error {
	const unix, macOS, longestTarget = 3, 19, 4096
	content, err := file.Open()
	if err != nil {
		return fmt.Errorf("the entry %q: %w", file.Name, err)
	}
	defer content.Close()
	mode := file.Mode()
	if creator := file.CreatorVersion >> 8; creator != unix && creator != macOS || mode.Perm() == 0 { // it has no modes
		mode = mode.Type() | 0o644
		if mode.IsDir() {
			mode |= 0o111
		}
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: file.Name, Mode: int64(mode.Perm())}
	switch mode.Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(content, longestTarget+1))
		if err != nil {
			return fmt.Errorf("the entry %q: %w", file.Name, err)
		}
		header.Typeflag = tar.TypeSymlink
		header.Linkname = string(target)
	case 0:
		header.Size = file.FileInfo().Size()
	default:
		header.Typeflag = tar.TypeFifo
	}
	return copyEntry(layer, header, content)
}

func copyEntry(out *layerWriter, found *tar.Header, content io.Reader) error {
	switch {
	case escapes(found.Name), found.Typeflag == tar.TypeLink && escapes(found.Linkname), out.leadsOutside(found):
		return fmt.Errorf("the entry %q reaches outside the archive", found.Name)
	case strings.Contains("/"+found.Name, "/.wh."), found.Typeflag == tar.TypeSymlink && found.Linkname == "":
		return fmt.Errorf("the entry %q can't be in an image", found.Name)
	}
	header := &tar.Header{Typeflag: found.Typeflag, Name: found.Name, Linkname: found.Linkname, Mode: found.Mode & 0o7777, Uid: found.Uid, Gid: found.Gid}
	if capabilities := found.PAXRecords[layer.CapabilitiesRecord]; capabilities != "" {
		header.PAXRecords = map[string]string{layer.CapabilitiesRecord: capabilities}
	}
	if found.Typeflag == tar.TypeReg {
		header.Size = found.Size
	}
	err := out.WriteHeader(header)
	if err == nil && found.Typeflag == tar.TypeReg {
		_, err = io.Copy(out, content)
	}
	if err != nil {
		return fmt.Errorf("the entry %q: %w", found.Name, err)
	}
	return nil
}

func escapes(name string) bool {
	return path.IsAbs(name) || slices.Contains(strings.Split(path.Clean(strings.ReplaceAll(name, `\`, "/")), "/"), "..")
}
