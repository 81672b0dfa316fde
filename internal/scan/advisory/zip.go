package advisory

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
)

// archive/zip holds a zip's whole directory in memory, which for a large feed is more
// than all the rest of the indexing takes. This reads it as a stream.

var errNotZip = errors.New("it is not a whole zip")

// field reads a little-endian number of up to 8 bytes. One too large comes out negative.
func field(data []byte, offset, size int) int64 {
	var wide [8]byte
	copy(wide[:], data[offset:offset+size])
	return int64(binary.LittleEndian.Uint64(wide[:])) //nolint:gosec // callers refuse negative numbers
}

// member is one file in a zip.
type member struct {
	name                      string
	method, crc               int64
	size, packed, localHeader int64
}

func eachMember(zip io.ReaderAt, size int64, visit func(member) error) error {
	start, length, count, err := findDirectory(zip, size)
	if err != nil {
		return err
	}
	directory := bufio.NewReaderSize(io.NewSectionReader(zip, start, length), 1<<16)
	for ; length > 0; count-- {
		m, read, err := readMember(directory)
		if err == nil {
			err = visit(m)
		}
		if err != nil {
			return err
		}
		length -= read
	}
	if count%(1<<16) != 0 { // some writers let the count wrap
		return errNotZip
	}
	return nil
}

func findDirectory(zip io.ReaderAt, size int64) (start, length, count int64, err error) {
	const endSize, locatorSize, end64Size, maxComment = 22, 20, 56, 1<<16 - 1
	tail := make([]byte, min(size, locatorSize+endSize+maxComment))
	if _, err := zip.ReadAt(tail, size-int64(len(tail))); err != nil {
		return 0, 0, 0, cut(err)
	}
	i := bytes.LastIndex(tail, []byte("PK\x05\x06"))
	if i < 0 || len(tail)-i < endSize || field(tail, i+20, 2) != int64(len(tail)-i-endSize) {
		return 0, 0, 0, errNotZip
	}
	end := size - int64(len(tail)-i)
	count = field(tail, i+10, 2)
	length = field(tail, i+12, 4)
	start = field(tail, i+16, 4)
	if i >= locatorSize && bytes.HasPrefix(tail[i-locatorSize:], []byte("PK\x06\x07")) {
		end = field(tail, i-locatorSize+8, 8)
		end64 := make([]byte, end64Size)
		if end != size-int64(len(tail)-i)-locatorSize-end64Size {
			return 0, 0, 0, errNotZip
		}
		if _, err := zip.ReadAt(end64, end); err != nil {
			return 0, 0, 0, cut(err)
		}
		count = field(end64, 32, 8)
		length = field(end64, 40, 8)
		start = field(end64, 48, 8)
	}
	// With anything in between, as when two zips were joined, some members would go unread.
	if start < 0 || length < 0 || start+length != end {
		return 0, 0, 0, errNotZip
	}
	return start, length, count, nil
}

func readMember(directory io.Reader) (m member, read int64, err error) {
	head := make([]byte, 46)
	if _, err := io.ReadFull(directory, head); err != nil {
		return m, 0, cut(err)
	}
	if !bytes.HasPrefix(head, []byte("PK\x01\x02")) {
		return m, 0, errNotZip
	}
	name := field(head, 28, 2)
	extra := field(head, 30, 2)
	rest := make([]byte, name+extra+field(head, 32, 2))
	if _, err := io.ReadFull(directory, rest); err != nil {
		return m, 0, cut(err)
	}
	m = member{string(rest[:name]), field(head, 10, 2), field(head, 16, 4), field(head, 24, 4), field(head, 20, 4), field(head, 42, 4)}
	m.widen(rest[name : name+extra])
	if min(m.size, m.packed, m.localHeader) < 0 {
		return m, 0, errNotZip
	}
	return m, int64(len(head) + len(rest)), nil
}

// widen takes the numbers that didn't fit in 32 bits from the zip64 field.
func (m *member) widen(extra []byte) {
	for len(extra) >= 4 {
		end := min(4+int(field(extra, 2, 2)), len(extra))
		if data := extra[4:end]; field(extra, 0, 2) == 1 {
			for _, number := range []*int64{&m.size, &m.packed, &m.localHeader} {
				if *number == 1<<32-1 && len(data) >= 8 {
					*number = field(data, 0, 8)
					data = data[8:]
				}
			}
		}
		extra = extra[end:]
	}
}

func cut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errNotZip
	}
	return err
}

// unpacker reads one file after another with the same buffers. What it returns holds
// until its next use.
type unpacker struct {
	packed   *bufio.Reader
	inflater io.ReadCloser
	content  []byte
}

func newUnpacker() *unpacker {
	return &unpacker{packed: bufio.NewReader(nil), inflater: flate.NewReader(bytes.NewReader(nil))}
}

func (u *unpacker) member(zip io.ReaderAt, m member) ([]byte, error) {
	const stored, deflated = 0, 8
	u.packed.Reset(io.NewSectionReader(zip, m.localHeader, 1<<62))
	head, err := u.packed.Peek(30)
	if err != nil {
		return nil, cut(err)
	}
	if _, err := u.packed.Discard(30 + int(field(head, 26, 2)+field(head, 28, 2))); err != nil {
		return nil, cut(err)
	}
	content := io.Reader(u.packed)
	if m.method == deflated {
		content = u.inflater
		err = u.inflater.(flate.Resetter).Reset(u.packed, nil)
	} else if m.method != stored {
		err = fmt.Errorf("it is packed by method %d, not by deflate", m.method)
	}
	if err != nil {
		return nil, err
	}
	data, err := u.read(content, m.size)
	if err == nil && int64(crc32.ChecksumIEEE(data)) != m.crc {
		err = errors.New("it doesn't match its checksum")
	}
	return data, err
}

func (u *unpacker) read(content io.Reader, size int64) ([]byte, error) {
	if size > maxRecordBytes {
		return nil, errRecordTooLarge
	}
	u.content = slices.Grow(u.content[:0], int(size))[:size]
	_, err := io.ReadFull(content, u.content)
	return u.content, err
}
