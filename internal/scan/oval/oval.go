// Package oval converts Oracle Linux's OVAL definitions to OSV records.
//
// It reads one definition at a time, and goes by the comments of its criteria. The tests that those
// refer to come after all definitions, so following them would mean keeping the whole feed in memory.
package oval

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"time"
)

// maxElementBytes bounds the memory for one definition.
const maxElementBytes = 64 << 20

var errTooLarge = errors.New("a definition is larger than the limit of 64 MiB")

// Reader yields the definitions of one OVAL document as OSV records.
type Reader struct {
	input   *io.LimitedReader
	decoder *xml.Decoder
	// Generated is when the document was made, or zero if it doesn't say. It is set by the first Next.
	Generated time.Time
	started   bool
}

// NewReader returns a Reader of uncompressed XML.
func NewReader(document io.Reader) *Reader {
	input := &io.LimitedReader{R: document}
	return &Reader{input: input, decoder: xml.NewDecoder(bufio.NewReaderSize(input, 64<<10))}
}

// Next returns the next record as JSON. After the last it returns io.EOF, and leaves the rest of
// the document unread. A document that ends before its definitions do is an error.
func (r *Reader) Next() ([]byte, error) {
	d, err := r.nextDefinition()
	switch {
	case err != nil && r.input.N == 0:
		return nil, errTooLarge
	case err != nil:
		return nil, err
	}
	record, err := d.record()
	if err != nil {
		return nil, fmt.Errorf("the definition %s: %w", d.ID, err)
	}
	return record, nil
}

func (r *Reader) nextDefinition() (*definition, error) {
	for {
		r.input.N = maxElementBytes
		token, err := r.decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("it holds no OVAL definitions")
		}
		if err != nil {
			return nil, err
		}
		if end, isEnd := token.(xml.EndElement); isEnd && end.Name.Local == "definitions" {
			return nil, io.EOF
		}
		start, isStart := token.(xml.StartElement)
		if !isStart {
			continue
		}
		if r.started && start.Name.Local == "definition" {
			d := &definition{}
			return d, r.decoder.DecodeElement(d, &start)
		}
		if err := r.enter(start); err != nil {
			return nil, err
		}
	}
}

// enter takes note of an element that is outside the definitions.
func (r *Reader) enter(start xml.StartElement) error {
	if !r.started && start.Name.Local != "oval_definitions" {
		return fmt.Errorf("it starts with <%s>, not <oval_definitions>", start.Name.Local)
	}
	r.started = true
	if start.Name.Local != "timestamp" {
		return nil
	}
	var text string
	if err := r.decoder.DecodeElement(&text, &start); err != nil {
		return err
	}
	r.Generated = parseTime(text)
	return nil
}
