// Package layer reads image layers as streams, and merges them into the file system
// that a container would see.
package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// Limits on an unpacked layer.
const (
	MaxBytes   = 64 << 30
	MaxEntries = 5_000_000

	maxPathBytes  = 4096
	maxNameBytes  = 1 << 30
	maxZstdWindow = 512 << 20
)

// limits is what is left of the bytes, the entries, and the bytes in all names and targets.
type limits struct {
	bytes, entries, names int64
}

func (l *limits) spend(header *tar.Header) error {
	if header.Size > l.bytes {
		return errTooLarge
	}
	l.bytes -= header.Size
	l.entries--
	if l.entries < 0 {
		return errTooMany
	}
	l.names -= int64(len(header.Name) + len(header.Linkname))
	if l.names < 0 {
		return errTooLong
	}
	return nil
}

var (
	errTooLarge = errors.New("it unpacks to more than the limit of 64 GiB")
	errTooMany  = errors.New("it has more than the limit of 5,000,000 entries")
	errTooLong  = errors.New("its paths add up to more than the limit of 1 GiB")
)

// Kind is the type of an entry.
type Kind uint8

// The kinds. Special is a device, socket or pipe.
const (
	Special Kind = iota
	File
	Folder
	Symlink
	Hardlink
)

// Entry is one member of a layer.
type Entry struct {
	// Path is absolute and clean.
	Path   string
	Kind   Kind
	Mode   fs.FileMode
	Target string
	Size   int64
	// Attributes is nil for the many entries that have none.
	Attributes *Attributes
}

// Attributes are what only composing needs of an entry.
type Attributes struct {
	UID, GID int
	// SpecialBits are set-user-ID, set-group-ID and sticky, as in a tar header's mode.
	SpecialBits int64
	// Capabilities is the value of CapabilitiesRecord.
	Capabilities string
}

// CapabilitiesRecord is the PAX record that holds a file's capabilities.
const CapabilitiesRecord = "SCHILY.xattr.security.capability"

func attributesOf(header *tar.Header) *Attributes {
	const longestCapabilities = 64 // they take 24 bytes
	capabilities := header.PAXRecords[CapabilitiesRecord]
	found := Attributes{
		UID:          header.Uid,
		GID:          header.Gid,
		SpecialBits:  header.Mode & 0o7000,
		Capabilities: strings.Clone(capabilities[:min(len(capabilities), longestCapabilities)]),
	}
	if found == (Attributes{}) {
		return nil
	}
	return new(found)
}

// Visit receives a layer's entries in order, with a file's size and content.
type Visit func(index int, entry Entry, size int64, content io.Reader) error

// ReadLayer streams a layer and returns its entries. visit may be nil. r is read on
// another goroutine, but never after ReadLayer has returned.
func ReadLayer(r io.Reader, visit Visit) ([]Entry, error) {
	return readLayer(r, limits{MaxBytes, MaxEntries, maxNameBytes}, visit)
}

func readLayer(r io.Reader, left limits, visit Visit) ([]Entry, error) {
	unpacked, err := decompress(r, left.bytes)
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	ahead := readAhead(unpacked)
	defer ahead.stop()
	var entries []Entry
	for archive := tar.NewReader(ahead); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		if err := left.spend(header); err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		entry, err := entryOf(header)
		if err == nil && visit != nil {
			err = visit(len(entries), entry, header.Size, archive)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
}

func entryOf(header *tar.Header) (Entry, error) {
	if len(header.Name) > maxPathBytes || len(header.Linkname) > maxPathBytes {
		return Entry{}, fmt.Errorf("the entry %.64q… has a path longer than %d bytes", header.Name, maxPathBytes)
	}
	if name := path.Clean(header.Name); name == ".." || strings.HasPrefix(name, "../") {
		return Entry{}, fmt.Errorf("the entry %q reaches outside the image", header.Name)
	}
	entry := Entry{Path: path.Clean("/" + header.Name), Mode: header.FileInfo().Mode().Perm(), Size: header.Size, Attributes: attributesOf(header)}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		entry.Kind = File
	case tar.TypeDir:
		entry.Kind = Folder
	case tar.TypeSymlink:
		entry.Kind = Symlink
		entry.Target = strings.Clone(header.Linkname) // or it would keep its whole extended header in memory
	case tar.TypeLink:
		entry.Kind = Hardlink
		entry.Target = path.Clean("/" + header.Linkname)
	}
	return entry, nil
}
