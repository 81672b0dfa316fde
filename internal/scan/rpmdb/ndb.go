package rpmdb

import (
	"bufio"
	"encoding/binary"
	"hash/adler32"
	"io"
	"slices"
)

const (
	ndbMagic       = "RpmP"
	ndbHeaderBytes = 32
	ndbPageBytes   = 4096
	// A slot, a block and a blob's head are all this long.
	ndbUnit      = 16
	ndbTailBytes = 12
)

// readNDB reads RPM's own format: a table of slots, each of which points to a blob.
func readNDB(database *io.SectionReader, start []byte, each func([]byte) error) error {
	order := binary.LittleEndian
	tableEnd := int64(order.Uint32(start[12:])) * ndbPageBytes
	if order.Uint32(start[4:]) != 0 || tableEnd == 0 || tableEnd > database.Size() {
		return damaged("its header is not one of ndb version 0")
	}
	slots := bufio.NewReader(io.NewSectionReader(database, ndbHeaderBytes, tableEnd))
	slot := make([]byte, ndbUnit)
	blob := []byte(nil)
	unread := database.Size()
	for range (tableEnd - ndbHeaderBytes) / ndbUnit {
		if _, err := io.ReadFull(slots, slot); err != nil {
			return err
		}
		number := order.Uint32(slot[4:])
		offset := int64(order.Uint32(slot[8:])) * ndbUnit
		size := int64(order.Uint32(slot[12:])) * ndbUnit
		if string(slot[:4]) != "Slot" {
			return damaged("a slot lacks its mark")
		}
		if offset == 0 {
			continue
		}
		unread -= size
		if size < 2*ndbUnit || size > maxHeaderBytes || unread < 0 {
			return damaged("package %d claims %d bytes", number, size)
		}
		blob = slices.Grow(blob[:0], int(size))[:size]
		if err := readAt(database, blob, offset); err != nil {
			return err
		}
		body := blob[:size-ndbTailBytes]
		tail := blob[size-ndbTailBytes:]
		length := int(order.Uint32(blob[12:]))
		if order.Uint32(blob[4:]) != number || ndbUnit+length > len(body) || adler32.Checksum(body) != order.Uint32(tail) {
			return damaged("package %d doesn't match its checksum", number)
		}
		if err := each(body[ndbUnit : ndbUnit+length]); err != nil {
			return err
		}
	}
	return nil
}
