package yamldoc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Record is a map of single values, in the order in which to write them.
type Record []RecordField

// RecordField is one entry of a Record.
type RecordField struct{ Key, Value string }

// Append returns a file with records added to the list at a path of keys, which it makes if need be.
// Comments, layout, line ends and encoding stay as they are.
func Append(file string, data []byte, path []string, records []Record) ([]byte, error) {
	propose := func(e *editor) []string { return e.appendAt(e.root, path, records) }
	edited, err := edit(file, data, propose, func(before, after *Node) bool { return onlyAdds(before, after, path, records) })
	if err == nil && edited == nil {
		err = fmt.Errorf("%s is written so that adding to %s would change something else, or would pass its limit of 8 MiB", file, strings.Join(path, "."))
	}
	return edited, err
}

// edit changes a file's text, since no YAML library writes a file back as it was. So it parses each proposed
// edit, and returns the first that is right, or nil.
func edit(file string, data []byte, propose func(*editor) []string, isRight func(before, after *Node) bool) ([]byte, error) {
	var faults Faults
	before := Parse(file, data, &faults)
	if err := faults.Err(); err != nil {
		return nil, err
	}
	codec := encodingOf(data)
	decoded, err := codec.NewDecoder().String(string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	text := strings.TrimLeft(decoded, "\uFEFF")
	byteOrderMark := strings.TrimSuffix(decoded, text)

	e, err := newEditor(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for _, edited := range propose(e) {
		encoded, err := codec.NewEncoder().Bytes([]byte(byteOrderMark + edited))
		var faults Faults
		after := Parse(file, encoded, &faults)
		if err == nil && len(faults) == 0 && isRight(before, after) {
			return encoded, nil
		}
	}
	return nil, nil
}

// encodingOf returns one that treats a byte-order mark as any other character.
func encodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	default:
		return encoding.Nop
	}
}

// onlyAdds reports whether after is before with the records added. Extension keys may differ, as the list
// can be an alias of one.
func onlyAdds(before, after *Node, path []string, records []Record) bool {
	if after == nil {
		return false
	}
	if len(path) > 0 {
		others := func(key string) bool { return key != path[0] && !IsExtension(key) }
		return before.Only(others).Flow() == after.Only(others).Flow() &&
			onlyAdds(before.Get(path[0]), after.Get(path[0]), path[1:], records)
	}
	var want, got []string
	if before != nil {
		for _, item := range before.Items {
			want = append(want, item.Flat())
		}
	}
	for _, record := range records {
		want = append(want, record.node().Flat())
	}
	for _, item := range after.Items {
		got = append(got, item.Flat())
	}
	slices.Sort(want)
	slices.Sort(got)
	return slices.Equal(want, got)
}

func (r Record) node() *Node {
	n := &Node{Kind: Map}
	for _, field := range r {
		n.Pairs = append(n.Pairs, Pair{Key: field.Key, Value: &Node{Kind: Text, Text: field.Value}})
	}
	return n
}
