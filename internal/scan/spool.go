package scan

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
)

const (
	largestInMemory = 4 << 20
	nestedInMemory  = 1 << 20
	spoolWriteBytes = 256 << 10
)

var errSkipped = errors.New("what describes its packages lies among its code")

// span is a range of a file's bytes.
type span struct {
	start, end int64
}

// spool gives random access to one file of a stream at a time. The file's start is in memory,
// and the rest in a temporary file that is used over and over.
type spool struct {
	scratch  func() (*os.File, error)
	inMemory int64
	head     []byte
	chunk    []byte
	file     *os.File
	skipped  []span
	// failure is the temporary file's first error.
	failure error
}

// fill replaces the content. skippable, if not nil, tells from the start of a large file which
// spans not to keep. Reading those is an error, so a mistake there can't hide anything.
func (s *spool) fill(r io.Reader, size int64, skippable func(head []byte) []span) (*io.SectionReader, error) {
	kept := int(min(size, s.inMemory))
	if cap(s.head) < kept {
		s.head = make([]byte, min(8*int64(kept), s.inMemory))
	}
	s.head = s.head[:kept]
	s.skipped = nil
	if _, err := io.ReadFull(r, s.head); err != nil {
		return nil, err
	}
	if size <= s.inMemory {
		return io.NewSectionReader(bytes.NewReader(s.head), 0, size), nil
	}
	if skippable != nil {
		s.skipped = skippable(s.head)
	}
	return io.NewSectionReader(s, 0, size), s.keepRest(r, size)
}

func (s *spool) keepRest(r io.Reader, size int64) error {
	if s.file == nil {
		s.file, s.failure = s.scratch()
		if s.failure != nil {
			return s.failure
		}
		s.chunk = make([]byte, spoolWriteBytes)
	}
	for offset := s.inMemory; offset < size; offset += spoolWriteBytes {
		chunk := s.chunk[:min(size-offset, spoolWriteBytes)]
		if _, err := io.ReadFull(r, chunk); err != nil {
			return err
		}
		if slices.ContainsFunc(s.skipped, func(gap span) bool { return gap.start <= offset && offset+int64(len(chunk)) <= gap.end }) {
			continue
		}
		_, s.failure = s.file.WriteAt(chunk, offset-s.inMemory)
		if s.failure != nil {
			return s.failure
		}
	}
	return nil
}

func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	n := copy(p, s.head[min(offset, s.inMemory):])
	if n == len(p) {
		return n, nil
	}
	start := offset + int64(n)
	end := offset + int64(len(p))
	if slices.ContainsFunc(s.skipped, func(gap span) bool { return start < gap.end && gap.start < end }) {
		return n, errSkipped
	}
	more, err := s.file.ReadAt(p[n:], start-s.inMemory)
	s.failure = cmp.Or(s.failure, err)
	return n + more, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed again
	}
}
