// Package rpmdb lists the packages in RPM's three kinds of database. It needs only random
// access, holds one package at a time, and reports damage instead of passing over it.
package rpmdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxHeaderBytes is far above the largest real header, which lists some 100,000 files.
const maxHeaderBytes = 32 << 20

var errDamaged = errors.New("it is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errDamaged, fmt.Sprintf(format, args...))
}

// Read calls visit for each package, which is only valid during that call.
func Read(database *io.SectionReader, visit func(Package) error) error {
	start := make([]byte, 128)
	if err := readAt(database, start, 0); err != nil {
		return err
	}
	each := func(header []byte) error {
		pkg, err := parseHeader(header)
		if err != nil {
			return err
		}
		return visit(pkg)
	}
	switch {
	case bytes.HasPrefix(start, []byte(sqliteMagic)):
		return readSQLite(database, start, each)
	case bytes.HasPrefix(start, []byte(ndbMagic)):
		return readNDB(database, start, each)
	default:
		return readBerkeley(database, start, each)
	}
}

func readAt(database io.ReaderAt, p []byte, offset int64) error {
	n, err := database.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return damaged("it ends too soon")
	default:
		return err
	}
}

// pages hands out each page at most once, so that no chain of them can go on for ever.
type pages struct {
	database *io.SectionReader
	size     int
	used     map[uint32]bool
}

func newPages(database *io.SectionReader, size int) (pages, error) {
	if size < 512 || size > 65536 || size&(size-1) != 0 {
		return pages{}, damaged("%d is no page size", size)
	}
	return pages{database, size, map[uint32]bool{}}, nil
}

// take reads the page at an index from 0.
func (p pages) take(index uint32, page []byte) error {
	if p.used[index] {
		return damaged("page %d is used twice", index)
	}
	p.used[index] = true
	return readAt(p.database, page, int64(index)*int64(p.size))
}
