package yamldoc

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

var (
	// lineBreak has all that the parser counts lines by.
	lineBreak     = regexp.MustCompile("\r\n|[\n\r\u0085\u2028\u2029]")
	newline       = regexp.MustCompile("\r\n|[\n\r]")
	surrogate     = regexp.MustCompile(`\\u[dD][89a-fA-F][[:xdigit:]]{2}`)
	indentedLine  = regexp.MustCompile(`(?m)^([ \t]+)[^#\s]`)
	emptyValue    = regexp.MustCompile(`^(\[ *\]|\{ *\}|~|null|Null|NULL)`)
	quotedAtStart = regexp.MustCompile(`^(?s:"(\\.|[^"\\])*"|'(''|[^'])*')`)
)

// editor proposes edits of a document's text. Each method returns whole texts, the tidiest first,
// and edit checks them.
type editor struct {
	text string
	root *yaml.Node
	// lineStarts has each line's offset, and last the text's length.
	lineStarts []int
	// newline, step and scalar are how the file ends lines, indents and quotes.
	newline, step string
	scalar        func(string) string
	isJSON        bool
	// value, if set, is written at the end of a path in place of records.
	value string
}

func newEditor(text string) (*editor, error) {
	e := &editor{text: text, lineStarts: []int{0}, newline: cmp.Or(newline.FindString(text), "\n"), step: "  ", scalar: plainOrQuoted}
	for _, lineEnd := range lineBreak.FindAllStringIndex(text, -1) {
		e.lineStarts = append(e.lineStarts, lineEnd[1])
	}
	e.lineStarts = append(e.lineStarts, len(text))
	if indented := indentedLine.FindStringSubmatch(text); indented != nil {
		e.step = indented[1]
	}
	if json.Valid([]byte(text)) {
		e.scalar = quoted
		e.isJSON = true
		// The parser refuses these escapes, and Parse's way around that would move what follows them.
		text = surrogate.ReplaceAllLiteralString(text, `\u0020`)
	}
	documents, err := load(adaptForParser([]byte(text)))
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 || documents[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not a map")
	}
	e.root = documents[0]
	return e, nil
}

// appendAt adds records to a list, or to the list at a path under a map.
func (e *editor) appendAt(collection *yaml.Node, path []string, records []Record) []string {
	if len(path) > 0 {
		if parent, at := findKey(collection, path[0]); parent != nil {
			return e.appendUnder(parent, at, path[1:], records)
		}
	}
	if collection.Style&yaml.FlowStyle != 0 {
		return e.extendFlow(collection, path, records)
	}
	return e.extendBlock(collection, path, records)
}

// appendUnder is appendAt for the value of a map's key.
func (e *editor) appendUnder(parent *yaml.Node, keyAt int, path []string, records []Record) []string {
	key := parent.Content[keyAt]
	value := parent.Content[keyAt+1]
	edits := e.replaceEmpty(parent, key, value, path, records)
	target := dereference(value)
	if target.Kind != yaml.ScalarNode {
		edits = append(edits, e.appendAt(target, path, records)...)
	}
	// If other keys share what an alias names, a copy takes the alias's place.
	if value.Kind == yaml.AliasNode {
		edits = append(edits, e.replaceValue(parent, key, value, "*"+value.Value, path, slices.Concat(recordsIn(target), records)))
	}
	return edits
}

// replaceEmpty proposes nothing unless a key's value is a scalar, or has no entries.
func (e *editor) replaceEmpty(parent, key, value *yaml.Node, path []string, records []Record) []string {
	if value.Kind == yaml.AliasNode || value.Anchor != "" || len(value.Content) > 0 {
		return nil
	}
	old := emptyValue.FindString(e.text[e.offset(value):])
	if value.Kind == yaml.ScalarNode {
		old = value.Value
	}
	return []string{e.replaceValue(parent, key, value, old, path, records)}
}

// findKey returns the map that has a key, which may be one that is merged in, and the key's index there.
func findKey(mapping *yaml.Node, key string) (*yaml.Node, int) {
	var merged []*yaml.Node
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		value := dereference(mapping.Content[i+1])
		switch {
		case mapping.Content[i].Value == key:
			return mapping, i
		case mapping.Content[i].ShortTag() != mergeTag:
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		if parent, at := findKey(dereference(source), key); parent != nil {
			return parent, at
		}
	}
	return nil, 0
}

func dereference(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func recordsIn(list *yaml.Node) []Record {
	resolved := newResolver("", new(Faults)).tree(list)
	if resolved == nil {
		return nil
	}
	var records []Record
	for _, item := range resolved.Items {
		var record Record
		for _, pair := range item.Pairs {
			record = append(record, RecordField{pair.Key, pair.Value.Text})
		}
		records = append(records, record)
	}
	return records
}

// replaceValue puts records in the place of a key's value, whose text is old.
func (e *editor) replaceValue(parent, key, value *yaml.Node, old string, path []string, records []Record) string {
	start := e.offset(value)
	end := min(start+len(old), len(e.text))
	if parent.Style&yaml.FlowStyle != 0 {
		return strings.TrimRight(e.text[:start], " ") + " " + e.flowValue(e.indentOf(key.Line), path, records) + e.text[end:]
	}
	lines := e.blockLines(strings.Repeat(" ", key.Column-1)+e.step, path, records)
	if old == "" {
		return e.insertLines(key.Line+1, lines)
	}
	return strings.TrimRight(e.text[:start], " ") + e.insertLines(value.Line+1, lines)[end:]
}

// extendBlock adds to a block map or list: straight after its last entry, after the comments that follow,
// or else before its first entry.
func (e *editor) extendBlock(collection *yaml.Node, path []string, records []Record) []string {
	first := collection.Content[0].Line
	indent := strings.Repeat(" ", collection.Content[0].Column-1)
	if collection.Kind == yaml.SequenceNode {
		for first > 1 && !strings.HasPrefix(strings.TrimSpace(e.line(first)), "-") {
			first--
		}
		indent = e.indentOf(first)
	}
	afterEntries, afterComments := e.blockEnd(collection, indent)
	places := []int{afterEntries, afterComments, first}
	// Comments at the end of a file are often an example for its last key.
	if collection == e.root {
		places = []int{afterComments, afterEntries, first}
	}
	var edits []string
	for _, line := range places {
		edits = append(edits, e.insertLines(line, e.blockLines(indent, path, records)))
	}
	return edits
}

// blockEnd returns the line after a block collection, and the line after the comments and blank lines that follow it.
func (e *editor) blockEnd(collection *yaml.Node, indent string) (afterEntries, afterComments int) {
	last := collection
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	afterEntries = last.Line + 1
	for afterComments = afterEntries; afterComments < len(e.lineStarts); afterComments++ {
		content := strings.TrimSpace(e.line(afterComments))
		switch {
		case content == "":
		case len(e.indentOf(afterComments)) > len(indent), content[0] == ']', content[0] == '}':
			afterEntries = afterComments + 1
		case content[0] != '#':
			return afterEntries, afterComments
		}
	}
	return afterEntries, afterComments
}

// extendFlow adds to a map or list in brackets: after its last entry, or else before its first.
func (e *editor) extendFlow(collection *yaml.Node, path []string, records []Record) []string {
	start := e.offset(collection)
	inside := start + strings.IndexAny(e.text[start:], "[{") + 1
	indent := e.indentOf(collection.Line) + e.step
	if len(collection.Content) > 0 && collection.Content[0].Line > collection.Line {
		indent = e.indentOf(collection.Content[0].Line)
	}
	entries := e.newline + indent + e.flowEntries(indent, path, records)
	first := e.text[:inside] + entries + "," + e.text[inside:]

	end, closing := e.flowEnd(inside)
	comma := ","
	if end == inside || e.text[end-1] == ',' {
		comma = ""
	}
	// A comment on the last entry's line stays with that entry.
	at := end
	if lineEnd := newline.FindStringIndex(e.text[end:closing]); lineEnd != nil {
		at += lineEnd[0]
	}
	return []string{e.text[:end] + comma + e.text[end:at] + entries + e.text[at:], first}
}

// flowEnd returns the offsets of the end of a flow collection's content, and of its closing bracket.
func (e *editor) flowEnd(inside int) (end, closing int) {
	depth := 0
	end = inside
	for at := inside; at < len(e.text); {
		c := e.text[at]
		length := 1
		switch {
		case strings.IndexByte(" \t\r\n", c) >= 0:
			at++
			continue
		case c == '#' && at > end:
			at += max(strings.IndexAny(e.text[at:], "\r\n"), 1)
			continue
		case (c == '"' || c == '\'') && strings.IndexByte("[{,:", e.text[end-1]) >= 0:
			length = max(len(quotedAtStart.FindString(e.text[at:])), 1)
		case c == '[' || c == '{':
			depth++
		case (c == ']' || c == '}') && depth == 0:
			return end, at
		case c == ']' || c == '}':
			depth--
		}
		at += length
		end = at
	}
	return end, len(e.text)
}

// insertLines puts whole lines before a line, or at the end of the text.
func (e *editor) insertLines(before int, lines string) string {
	at := e.lineStart(before)
	if at > 0 && at == len(e.text) && !strings.HasSuffix(e.text, "\n") && !strings.HasSuffix(e.text, "\r") {
		lines = e.newline + lines
	}
	return e.text[:at] + lines + e.text[at:]
}

// lineStart counts lines from 1, as the parser does.
func (e *editor) lineStart(line int) int { return e.lineStarts[min(line, len(e.lineStarts))-1] }

func (e *editor) line(line int) string { return e.text[e.lineStart(line):e.lineStart(line+1)] }

func (e *editor) indentOf(line int) string {
	text := e.line(line)
	return strings.TrimSuffix(text, strings.TrimLeft(text, " \t"))
}

// offset turns a node's column, which counts characters, into bytes.
func (e *editor) offset(n *yaml.Node) int {
	at := e.lineStart(n.Line)
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(e.text[at:])
		at += size
	}
	return at
}
