package osv

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"hash/fnv"
)

// An index is written once and never changed. After its magic it is a row of frames,
// each a checksum, a length and a payload:
//
//	version   the same in every version of the format
//	records   each an identity and its number of entries; then a frame for each entry,
//	          which starts with the identity's offset
//	blocks    sorted postings
//	footer    the label, where the records end, each block's offset and first posting, and probes
//	trailer   the footer's offset
//
// A look-up reads one block, or a few, and the frames that it points to. Format 2 added a flag and a
// rating to an identity, and details to the end of an entry, so format 1 is read by the same code.
const (
	magic        = "outfit advisories\n"
	indexVersion = 2

	frameHeader   = 8
	wordFrame     = frameHeader + 8
	recordsStart  = int64(len(magic) + wordFrame)
	blockPostings = 256
	offsetBits    = 36
	maxFrame      = 1 << 28
)

var (
	// ErrDamaged means that an index isn't as it was written.
	ErrDamaged = errors.New("it is damaged")
	// ErrNewer means that an index has a later format than this program knows.
	ErrNewer = errors.New("a newer version of Outfit wrote it")
)

// posting is the hash of a package or an id, above the offset of a frame that may be about it.
type posting int64

func (p posting) offset() int64 { return int64(p) & (1<<offsetBits - 1) }
func (p posting) hash() posting { return p - posting(p.offset()) }

// The two kinds of hash differ in their lowest bit, so they never lead to each other's frames.
func packageHash(key Key) posting  { return hashOf(key.Ecosystem+"\x00"+key.Name, 0) }
func nameHash(name string) posting { return hashOf(name, 1) }

func hashOf(text string, kind posting) posting {
	h := fnv.New32a()
	h.Write([]byte(text))
	return (posting(h.Sum32()>>6)<<1 | kind) << offsetBits
}

// checksum takes in the offset, so that neither zeros nor a frame from elsewhere pass.
func checksum(offset int64, lengthAndPayload []byte) uint32 {
	seed := crc32.ChecksumIEEE(encoder(nil).number(offset))
	return crc32.Update(seed, crc32.IEEETable, lengthAndPayload)
}

func word(n int64) encoder { return binary.BigEndian.AppendUint64(nil, uint64(n)) } //nolint:gosec // the bits are kept

// probe shows how KeyOf treats an ecosystem, so that a change to it is noticed and
// doesn't leave records under keys that nothing asks for.
func probe(ecosystem string) string {
	key := KeyOf(ecosystem, "A_b.C--d")
	return key.Ecosystem + "\x00" + key.Name
}
