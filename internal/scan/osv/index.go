package osv

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"
)

// Index reads what a Writer wrote, a few frames at a time. It is safe for concurrent use.
type Index struct {
	// Label is what was given to Finish.
	Label []byte
	// Rekeyed means that KeyOf has changed since, so that look-ups would miss records.
	Rekeyed bool
	// Outdated means that it has an earlier format, which kept less of each record.
	Outdated bool

	from       io.ReaderAt
	size       int64
	failed     func(error) error
	recordsEnd int64
	blocks     []block
}

type block struct {
	offset int64
	first  posting
}

// OpenIndex reads an index's footer. Every failure to read it, now or later, passes
// through failed, which knows where it is kept.
func OpenIndex(from io.ReaderAt, size int64, failed func(error) error) (*Index, error) {
	x := &Index{from: from, size: size, failed: failed}
	start := make([]byte, len(magic))
	if _, err := from.ReadAt(start, 0); string(start) != magic {
		return nil, x.fail(cmp.Or(err, ErrDamaged))
	}
	version, err := x.word(int64(len(magic)))
	switch {
	case err != nil:
		return nil, err
	case version > indexVersion:
		return nil, failed(ErrNewer)
	case version < 1:
		return nil, failed(ErrDamaged)
	}
	x.Outdated = version < indexVersion
	footer, err := x.word(size - wordFrame)
	if err != nil {
		return nil, err
	}
	_, err = x.read(footer, func(d *decoder) {
		x.Label = []byte(d.text())
		x.recordsEnd = d.number()
		x.blocks = listOf(d, func() block { return block{d.number(), posting(d.number())} })
		x.Rekeyed = slices.Contains(listOf(d, func() bool { return probe(d.text()) != d.text() }), true)
	})
	if err != nil {
		return nil, err
	}
	return x, nil
}

// Verify checks every frame.
func (x *Index) Verify() (err error) {
	for offset := recordsStart; offset < x.size && err == nil; {
		offset, err = x.read(offset, func(d *decoder) { d.rest = "" })
	}
	return err
}

func (x *Index) about(key Key) ([]mention, error) {
	var mentions []mention
	err := x.each(packageHash(key), func(d *decoder) {
		at := d.number()
		e := d.entry()
		if slices.Contains(e.keys(), key) {
			mentions = append(mentions, mention{e, func() (r *identity, err error) {
				_, err = x.read(at, func(d *decoder) { r, _ = d.identity(), d.number() })
				return r, err
			}})
		}
	})
	return mentions, err
}

func (x *Index) named(name string) ([]*identity, error) {
	var records []*identity
	err := x.each(nameHash(name), func(d *decoder) {
		if r, _ := d.identity(), d.number(); slices.Contains(r.names, name) {
			records = append(records, r)
		}
	})
	return records, err
}

// each decodes the frames that are posted under a hash.
func (x *Index) each(hash posting, decode func(*decoder)) error {
	after, _ := slices.BinarySearchFunc(x.blocks, hash, func(b block, hash posting) int { return cmp.Compare(b.first, hash) })
	var offsets []int64
	for i := max(after-1, 0); i < len(x.blocks) && x.blocks[i].first.hash() <= hash; i++ {
		_, err := x.read(x.blocks[i].offset, func(d *decoder) {
			p := posting(0)
			for range d.count() {
				p += posting(d.number())
				if p.hash() == hash {
					offsets = append(offsets, p.offset())
				}
			}
		})
		if err != nil {
			return err
		}
	}
	// A record is posted twice if two of its names share a hash.
	for _, offset := range slices.Compact(offsets) {
		if _, err := x.read(offset, decode); err != nil {
			return err
		}
	}
	return nil
}

func (x *Index) word(offset int64) (n int64, err error) {
	_, err = x.read(offset, func(d *decoder) {
		d.broken = len(d.rest) != 8
		if !d.broken {
			n = int64(binary.BigEndian.Uint64([]byte(d.rest))) //nolint:gosec // the bits are kept
			d.rest = ""
		}
	})
	return n, err
}

// read checks the frame at offset, has decode take in all of it, and returns where the
// next one starts.
func (x *Index) read(offset int64, decode func(*decoder)) (int64, error) {
	frame, err := x.frame(offset)
	if err != nil {
		return 0, x.fail(err)
	}
	d := &decoder{rest: string(frame[frameHeader:])}
	decode(d)
	if d.broken || d.rest != "" {
		return 0, x.failed(ErrDamaged)
	}
	return offset + int64(len(frame)), nil
}

func (x *Index) fail(err error) error {
	if errors.Is(err, io.EOF) {
		err = ErrDamaged
	}
	return x.failed(err)
}

func (x *Index) frame(offset int64) ([]byte, error) {
	const mostFrames = 192 // fit in this many bytes, and so take one read
	if offset < 0 || offset > x.size-frameHeader {
		return nil, ErrDamaged
	}
	frame := make([]byte, min(mostFrames, x.size-offset))
	if n, err := x.from.ReadAt(frame, offset); n < len(frame) {
		return nil, err
	}
	length := frameHeader + int64(binary.BigEndian.Uint32(frame[4:]))
	if length > min(x.size-offset, frameHeader+maxFrame) {
		return nil, ErrDamaged
	}
	if length > int64(len(frame)) {
		frame = make([]byte, length)
		if n, err := x.from.ReadAt(frame, offset); n < len(frame) {
			return nil, err
		}
	}
	frame = frame[:length]
	if binary.BigEndian.Uint32(frame) != checksum(offset, frame[4:]) {
		return nil, ErrDamaged
	}
	return frame, nil
}

// Holds reports whether the index has the record with this id, as modified at that time or later.
func (x *Index) Holds(id string, modified time.Time) (bool, error) {
	records, err := x.named(id)
	return slices.ContainsFunc(records, func(r *identity) bool { return r.ID == id && !r.Modified.Before(modified) }), err
}
