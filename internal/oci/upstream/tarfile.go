package upstream

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/outfit/outfit/internal/oci/layer"
)

const maxLinkHops = 8

// tarFile reads the members of an uncompressed archive in place.
type tarFile struct {
	file    *os.File
	members map[string]member
}

type member struct {
	offset, size int64
	// link is the member that this one stands for. Docker links layers that repeat.
	link string
}

func (p *Pool) openTar(name string) (*tarFile, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	p.closeLater(file)
	start := make([]byte, 4)
	if _, err := file.ReadAt(start, 0); err != nil {
		return nil, fmt.Errorf("not a tar archive: %w", err)
	}
	if layer.Sniff(start) != layer.Plain {
		file, err = p.unpack(file)
		if err != nil {
			return nil, err
		}
	}
	t := &tarFile{file, map[string]member{}}
	return t, t.list()
}

func (p *Pool) unpack(packed io.Reader) (*os.File, error) {
	unpacked, err := layer.Decompress(packed)
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	scratch, err := p.options.Scratch()
	if err != nil {
		return nil, err
	}
	p.closeLater(scratch)
	if _, err := io.Copy(scratch, unpacked); err != nil {
		return nil, err
	}
	_, err = scratch.Seek(0, io.SeekStart)
	return scratch, err
}

func (t *tarFile) list() error {
	for archive := tar.NewReader(t.file); len(t.members) < layer.MaxEntries; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("not a whole tar archive: %w", err)
		}
		offset, err := t.file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		switch name := path.Clean("/" + header.Name); header.Typeflag {
		case tar.TypeReg:
			t.members[name] = member{offset: offset, size: header.Size}
		case tar.TypeSymlink:
			t.members[name] = member{link: path.Join(path.Dir(name), header.Linkname)} //nolint:gosec // a key of members, never a path on disk
		case tar.TypeLink:
			t.members[name] = member{link: path.Clean("/" + header.Linkname)}
		}
	}
	return errors.New("the archive has more than the limit of 5,000,000 entries")
}

func (t *tarFile) section(name string) (*io.SectionReader, error) {
	current := path.Clean("/" + name)
	for range maxLinkHops {
		found, present := t.members[current]
		if !present {
			break
		}
		if found.link == "" {
			return io.NewSectionReader(t.file, found.offset, found.size), nil
		}
		current = found.link
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func (t *tarFile) open(name string) (io.ReadCloser, error) {
	section, err := t.section(name)
	return io.NopCloser(section), err
}
