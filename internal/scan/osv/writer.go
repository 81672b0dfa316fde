package osv

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
)

// maxPostings bounds the writer's memory, at 8 bytes each.
const maxPostings = 1 << 26

// Writer streams records into an index. Only their postings stay in memory.
type Writer struct {
	out    *bufio.Writer
	offset int64
	err    error
	// postings are parted by their top bits, so that growing and sorting copy little.
	postings   [128][]posting
	posted     int
	ecosystems map[string]bool
	payload    encoder
	frame      []byte
}

// NewWriter starts an index.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 1<<18), offset: int64(len(magic)), ecosystems: map[string]bool{}}
	_, w.err = w.out.WriteString(magic)
	w.write(word(indexVersion))
	return w
}

// Add writes a record. Withdrawn ones are kept, as they replace older copies.
func (w *Writer) Add(r *Record) error {
	at := w.write(w.payload[:0].identity(&r.identity).count(len(r.entries)))
	for _, name := range distinct(r.names) {
		w.post(nameHash(name), at)
	}
	for _, e := range r.entries {
		w.ecosystems[e.ecosystem] = true
		offset := w.write(w.payload[:0].number(at).entry(e))
		for _, key := range e.keys() {
			w.post(packageHash(key), offset)
		}
	}
	return w.err
}

// Finish ends the index, with a label that is the caller's to define.
func (w *Writer) Finish(label []byte) error {
	footer := encoder(nil).text(string(label)).number(w.offset)
	var blocks encoder
	count := 0
	for _, part := range w.postings {
		slices.Sort(part)
		for postings := range slices.Chunk(part, blockPostings) {
			payload := w.payload[:0].count(len(postings))
			previous := posting(0)
			for _, p := range postings {
				payload = payload.number(int64(p - previous))
				previous = p
			}
			blocks = blocks.number(w.write(payload)).number(int64(postings[0]))
			count = count + 1
		}
	}
	footer = append(footer.count(count), blocks...).count(len(w.ecosystems))
	for _, ecosystem := range slices.Sorted(maps.Keys(w.ecosystems)) {
		footer = footer.text(ecosystem).text(probe(ecosystem))
	}
	w.write(word(w.write(footer)))
	if w.err != nil {
		return w.err
	}
	return w.out.Flush()
}

func (w *Writer) post(hash posting, offset int64) {
	part := &w.postings[hash>>56]
	*part = append(*part, hash|posting(offset))
	w.posted++
}

// write returns the offset of the new frame.
func (w *Writer) write(payload encoder) int64 {
	at := w.offset
	if w.err == nil && (len(payload) > maxFrame || at >= 1<<offsetBits || w.posted > maxPostings) {
		w.err = errors.New("the records are too many or too large for one index")
	}
	if w.err != nil {
		return 0
	}
	w.frame = binary.BigEndian.AppendUint64(w.frame[:0], uint64(len(payload)))
	w.frame = append(w.frame, payload...)
	binary.BigEndian.PutUint32(w.frame, checksum(at, w.frame[4:]))
	_, w.err = w.out.Write(w.frame)
	w.offset = at + int64(len(w.frame))
	w.payload = payload
	return at
}
