package yamldoc

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Set returns a file with a text at a path of keys, in place of whatever was there. Like Append, it makes the
// keys that are missing, and leaves all else as it is.
func Set(file string, data []byte, path []string, value string) ([]byte, error) {
	propose := func(e *editor) []string {
		var edits []string
		for _, written := range e.spellings(value) {
			e.value = written
			edits = append(edits, e.setAt(e.root, path)...)
		}
		return edits
	}
	edited, err := edit(file, data, propose, func(before, after *Node) bool { return onlySets(before, after, path, value) })
	if err == nil && edited == nil {
		err = fmt.Errorf("%s is written so that setting %s would change something else, or would pass its limit of 8 MiB", file, strings.Join(path, "."))
	}
	return edited, err
}

// onlySets reports whether after is before with the value set. Extension keys may differ, as a map can be an alias of one.
func onlySets(before, after *Node, path []string, value string) bool {
	if after == nil {
		return false
	}
	if len(path) == 0 {
		return after.Kind == Text && after.Text == value
	}
	others := func(key string) bool { return key != path[0] && !IsExtension(key) }
	return before.Only(others).Flow() == after.Only(others).Flow() && onlySets(before.Get(path[0]), after.Get(path[0]), path[1:], value)
}

// spellings returns the ways to write a value, the plainest first.
func (e *editor) spellings(value string) []string {
	if e.isJSON || !plainReference.MatchString(value) || keyword.MatchString(value) {
		return []string{quoted(value)}
	}
	return []string{value, quoted(value)}
}

// setAt proposes edits that put the editor's value at a path under a map.
func (e *editor) setAt(mapping *yaml.Node, path []string) []string {
	var edits []string
	parent, at := findKey(mapping, path[0])
	if parent != nil {
		edits = e.setUnder(parent, at, path[1:])
	}
	switch {
	case parent == mapping:
		return edits
	case mapping.Style&yaml.FlowStyle != 0: // a key of its own wins over one that is merged in
		return append(edits, e.extendFlow(mapping, path, nil)...)
	default:
		return append(edits, e.extendBlock(mapping, path, nil)...)
	}
}

// setUnder is setAt for the value of a map's key.
func (e *editor) setUnder(parent *yaml.Node, keyAt int, path []string) []string {
	key := parent.Content[keyAt]
	value := parent.Content[keyAt+1]
	target := dereference(value)
	switch {
	case len(path) == 0:
		return []string{e.overwrite(key, value)}
	case target.Kind == yaml.MappingNode && len(target.Content) > 0:
		return e.setAt(target, path)
	default:
		return e.replaceEmpty(parent, key, value, path, nil)
	}
}

// overwrite puts the editor's value in the place of a key's.
func (e *editor) overwrite(key, value *yaml.Node) string {
	start := e.offset(value)
	if value.Anchor != "" { // which stays
		start += len("&" + value.Anchor)
		start += len(e.text[start:]) - len(strings.TrimLeft(e.text[start:], " \t"))
	}
	length := len(value.Value)
	switch {
	case value.Kind == yaml.AliasNode:
		length++
	case value.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		length = len(quotedAtStart.FindString(e.text[start:]))
	case value.Style&yaml.FlowStyle != 0:
		_, closing := e.flowEnd(start + 1)
		length = closing + 1 - start
	case value.Kind != yaml.ScalarNode, value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return e.overwriteBlock(key, value)
	case length == 0:
		return e.text[:start] + " " + e.value + e.text[start:]
	}
	return e.text[:start] + e.value + e.text[min(start+length, len(e.text)):]
}

// overwriteBlock drops a value's lines, and keeps a comment on its key's line.
func (e *editor) overwriteBlock(key, value *yaml.Node) string {
	keyEnd := e.offset(key) + len(key.Value)
	afterColon := keyEnd + strings.IndexByte(e.text[keyEnd:], ':') + 1
	rest := e.text[afterColon:max(afterColon, e.lineStart(key.Line+1))]
	if value.Kind == yaml.ScalarNode {
		rest = e.newline
	}
	afterEntries, _ := e.blockEnd(value, strings.Repeat(" ", key.Column-1))
	return e.text[:afterColon] + " " + e.value + rest + e.text[e.lineStart(afterEntries):]
}
