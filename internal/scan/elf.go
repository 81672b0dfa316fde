package scan

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

const (
	maxSectionNameBytes = 8 << 20
	maxSegments         = 32
)

var errBadELF = errors.New("its ELF headers are damaged")

// elfFile reads only the tables that say where things are. Unlike debug/elf it can work
// from a file's start alone, and unpacks nothing.
type elfFile struct {
	r                  io.ReaderAt
	order              binary.ByteOrder
	wide               bool
	segments, sections elfTable
	namesSection       int
}

type elfTable struct {
	offset      int64
	size, count int
}

type segment struct {
	span
	flags elf.ProgFlag
}

type section struct {
	span
	// address is where it is loaded.
	address int64
}

func openELF(r io.ReaderAt) (*elfFile, error) {
	header := make([]byte, 64)
	if _, err := r.ReadAt(header, 0); err != nil {
		return nil, errBadELF
	}
	f := &elfFile{r: r, order: binary.LittleEndian, wide: elf.Class(header[elf.EI_CLASS]) == elf.ELFCLASS64}
	if elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB {
		f.order = binary.BigEndian
	}
	counts := header[f.pick(42, 54):]
	short := func(i int) int { return int(f.order.Uint16(counts[2*i:])) }
	f.segments = elfTable{f.word(header, 28, 32), short(0), short(1)}
	f.sections = elfTable{f.word(header, 32, 40), short(2), short(3)}
	f.namesSection = short(4)
	return f, nil
}

// pick chooses between the value for 32 bits and that for 64.
func (f *elfFile) pick(narrow, wide int) int {
	if f.wide {
		return wide
	}
	return narrow
}

// word reads an offset or a size, capped so that the sum of two can't overflow.
func (f *elfFile) word(entry []byte, narrow, wide int) int64 {
	if f.wide {
		return int64(min(f.order.Uint64(entry[wide:]), math.MaxInt64/2)) //nolint:gosec // it is capped
	}
	return int64(f.order.Uint32(entry[narrow:]))
}

func (f *elfFile) read(table elfTable, entryBytes int) ([]byte, error) {
	if table.size != entryBytes || table.count == 0 {
		return nil, errBadELF
	}
	entries := make([]byte, table.size*table.count)
	_, err := f.r.ReadAt(entries, table.offset)
	return entries, err
}

// loaded returns the parts of the file that are mapped into memory.
func (f *elfFile) loaded() ([]segment, error) {
	entries, err := f.read(f.segments, f.pick(32, 56))
	if err != nil {
		return nil, err
	}
	var segments []segment
	for ; len(entries) > 0; entries = entries[f.segments.size:] {
		if start := f.word(entries, 4, 8); elf.ProgType(f.order.Uint32(entries)) == elf.PT_LOAD {
			segments = append(segments, segment{span{start, start + f.word(entries, 16, 32)}, elf.ProgFlag(f.order.Uint32(entries[f.pick(24, 4):]))})
		}
	}
	if len(segments) > maxSegments { // one that spans the file costs less, and rules nothing out
		return []segment{{span{0, math.MaxInt64}, elf.PF_W}}, nil
	}
	return segments, nil
}

// find returns those of the named sections that the file has content for.
func (f *elfFile) find(wanted ...string) (map[string]section, error) {
	entries, err := f.read(f.sections, f.pick(40, 64))
	if err != nil || f.namesSection >= f.sections.count {
		return nil, errBadELF
	}
	spanOf := func(entry []byte) span {
		start := f.word(entry, 16, 24)
		return span{start, start + f.word(entry, 20, 32)}
	}
	table := entries[f.namesSection*f.sections.size:]
	where := spanOf(table)
	if where.end-where.start > maxSectionNameBytes || f.word(table, 8, 8)&int64(elf.SHF_COMPRESSED) != 0 {
		return nil, errBadELF
	}
	names := make([]byte, where.end-where.start)
	if _, err := f.r.ReadAt(names, where.start); err != nil {
		return nil, err
	}
	found := map[string]section{}
	for ; len(entries) > 0; entries = entries[f.sections.size:] {
		name := names[min(int64(f.order.Uint32(entries)), int64(len(names))):]
		for _, want := range wanted {
			if bytes.HasPrefix(name, []byte(want+"\x00")) && elf.SectionType(f.order.Uint32(entries[4:])) != elf.SHT_NOBITS {
				found[want] = section{spanOf(entries), f.word(entries, 12, 16)}
			}
		}
	}
	return found, nil
}

// skippableSpans returns the code and constants of a large executable, which are most of it.
// Go keeps its build information with the variables, and cargo-auditable outside all segments.
func skippableSpans(head []byte) []span {
	f, err := openELF(bytes.NewReader(head))
	if err != nil || f.sections.count == 0 {
		return nil
	}
	segments, _ := f.loaded() // without them, everything is kept
	// Before 1.18 Go's information points to constants, which only its own linker is sure to
	// keep apart from the code. That linker puts the section table first.
	linkedByGo := f.sections.offset < int64(len(head))
	if !linkedByGo && bytes.Contains(head[:min(len(head), 64<<10)], []byte(goNoteName)) {
		return nil
	}
	var spans []span
	for _, s := range segments {
		if !linkedByGo && s.end > f.sections.offset { // as in debug files, whose segments are another file's
			return nil
		}
		if s.flags&elf.PF_W == 0 && (!linkedByGo || s.flags&elf.PF_X != 0) {
			spans = append(spans, s.span)
		}
	}
	return spans
}
