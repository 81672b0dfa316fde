package rpmdb

import (
	"encoding/binary"
	"io"
	"strings"
)

const (
	sqliteMagic       = "SQLite format 3\x00"
	sqliteHeaderBytes = 100
	tableInterior     = 5
	tableLeaf         = 13
	maxTreeDepth      = 20
	maxColumns        = 16
)

// sqlite walks the B-trees of tables. It runs no SQL, so nothing that a database
// defines, such as a view, is ever evaluated.
type sqlite struct {
	pages
	// usable is a page without the bytes reserved at its end.
	usable            int
	payload, overflow []byte
}

func readSQLite(database *io.SectionReader, start []byte, each func([]byte) error) error {
	size := int(binary.BigEndian.Uint16(start[16:]))
	if size == 1 {
		size = 65536
	}
	p, err := newPages(database, size)
	if err != nil {
		return err
	}
	s := &sqlite{pages: p, usable: size - int(start[20]), overflow: make([]byte, size)}
	root, err := s.packagesTable()
	if err != nil {
		return err
	}
	return s.walk(root, 0, func(columns [][]byte) error {
		if len(columns) != 2 {
			return damaged("a package's row has %d columns", len(columns))
		}
		return each(columns[1])
	})
}

// packagesTable finds its root in the schema, whose columns are type, name, table, root page and SQL.
func (s *sqlite) packagesTable() (root uint32, err error) {
	err = s.walk(1, 0, func(columns [][]byte) error {
		if len(columns) == 5 && string(columns[0]) == "table" && strings.EqualFold(string(columns[1]), "Packages") {
			for _, digit := range columns[3] {
				root = root<<8 | uint32(digit)
			}
		}
		return nil
	})
	if err == nil && root == 0 {
		err = damaged("it has no table of packages")
	}
	return root, err
}

func (s *sqlite) walk(number uint32, depth int, row func([][]byte) error) error {
	page := make([]byte, s.size)
	if err := s.take(number-1, page); err != nil {
		return err
	}
	header := page
	if number == 1 {
		header = page[sqliteHeaderBytes:]
	}
	interior, pointers := header[0] == tableInterior, header[8:]
	if interior {
		pointers = header[12:]
	}
	cells := int(binary.BigEndian.Uint16(header[3:]))
	if !interior && header[0] != tableLeaf || 2*cells > len(pointers) || depth > maxTreeDepth {
		return damaged("page %d is not part of a table", number)
	}
	for i := range cells {
		var err error
		switch offset := int(binary.BigEndian.Uint16(pointers[2*i:])); {
		case offset+4 > len(page):
			err = damaged("a row lies outside page %d", number)
		case interior:
			err = s.walk(binary.BigEndian.Uint32(page[offset:]), depth+1, row)
		default:
			err = s.readRow(page[offset:], row)
		}
		if err != nil {
			return err
		}
	}
	if interior {
		return s.walk(binary.BigEndian.Uint32(header[8:]), depth+1, row)
	}
	return nil
}

func (s *sqlite) readRow(cell []byte, row func([][]byte) error) error {
	size, cell := varint(cell)
	_, cell = varint(cell) // the row's id
	if size < 0 || size > maxHeaderBytes {
		return damaged("a row claims %d bytes", size)
	}
	local := s.localBytes(size)
	if local > len(cell) || local < size && local+4 > len(cell) {
		return damaged("a row runs past its page")
	}
	s.payload = append(s.payload[:0], cell[:local]...)
	for link := cell[local:]; len(s.payload) < size; link = s.overflow {
		if err := s.take(binary.BigEndian.Uint32(link)-1, s.overflow); err != nil {
			return err
		}
		s.payload = append(s.payload, s.overflow[4:min(s.usable, 4+size-len(s.payload))]...)
	}
	columns, err := columnsOf(s.payload)
	if err != nil {
		return err
	}
	return row(columns)
}

// localBytes is how much of a row SQLite keeps in the leaf itself.
func (s *sqlite) localBytes(size int) int {
	most, least := s.usable-35, (s.usable-12)*32/255-23
	if size <= most {
		return size
	}
	if fitted := least + (size-least)%(s.usable-4); fitted <= most {
		return fitted
	}
	return least
}

func columnsOf(record []byte) ([][]byte, error) {
	end, rest := varint(record)
	start := len(record) - len(rest)
	if end < start || end > len(record) {
		return nil, damaged("a row has no header")
	}
	var columns [][]byte
	for types, body := record[start:end], record[end:]; len(types) > 0; {
		var serial int
		serial, types = varint(types)
		width := (serial - 12) / 2
		if serial >= 0 && serial < 12 {
			width = [12]int{0, 1, 2, 3, 4, 6, 8, 8}[serial]
		}
		if serial < 0 || width > len(body) || len(columns) == maxColumns {
			return nil, damaged("a column runs past its row")
		}
		columns = append(columns, body[:width])
		body = body[width:]
	}
	return columns, nil
}

// varint reads one of SQLite's numbers, or gives -1. Those of nine bytes have no use here.
func varint(data []byte) (value int, rest []byte) {
	for i, b := range data[:min(len(data), 8)] {
		value = value<<7 | int(b&0x7f)
		if b < 0x80 {
			return value, data[i+1:]
		}
	}
	return -1, nil
}
