// Package yamldoc reads the YAML and JSON that users write, keeping each value's
// typed text and position, and decodes it strictly into structs.
package yamldoc

import (
	"fmt"
	"strings"
)

// Position is a place in a file. Line and Column start at 1.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// Start returns the first position in a file.
func Start(file string) Position { return Position{file, 1, 1} }

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Kind is the shape of a Node.
type Kind int

// The shapes. Numbers and booleans are text until a field asks for one.
const (
	Null Kind = iota
	Text
	List
	Map
	// Unknown stands for a value that could not be worked out. Decoding passes over
	// it, so that one fault doesn't cause more.
	Unknown
)

func (k Kind) String() string {
	return [...]string{Null: "nothing", Text: "a single value", List: "a list", Map: "a map", Unknown: "an unknown value"}[k]
}

// Node is a value with aliases and merge keys resolved. Nodes are shared, so
// they are never modified.
type Node struct {
	Kind Kind
	At   Position
	Text string
	// Bare means that Text was written as a number or a boolean, without quotes.
	Bare  bool
	Items []*Node
	Pairs []Pair
}

// Pair is one entry of a map.
type Pair struct {
	Key   string
	At    Position
	Value *Node
}

// Flat returns the value on one line, the same however it was laid out.
func (n *Node) Flat() string {
	var parts []string
	for _, item := range n.Items {
		parts = append(parts, item.Flat())
	}
	for _, pair := range n.Pairs {
		parts = append(parts, fmt.Sprintf("%q: %s", pair.Key, pair.Value.Flat()))
	}
	return fmt.Sprintf("%q[%s]", n.Text, strings.Join(parts, ", "))
}

// Entries returns a map's pairs in the order written. n may be nil.
func (n *Node) Entries() []Pair {
	if n == nil {
		return nil
	}
	return n.Pairs
}

// Keys returns a map's keys in the order written. n may be nil.
func (n *Node) Keys() []string {
	var keys []string
	for _, pair := range n.Entries() {
		keys = append(keys, pair.Key)
	}
	return keys
}

// Get returns the value of a key, or nil. n may be nil.
func (n *Node) Get(key string) *Node {
	for _, pair := range n.Entries() {
		if pair.Key == key {
			return pair.Value
		}
	}
	return nil
}

// Has reports whether key is present with a value other than null.
func (n *Node) Has(key string) bool {
	value := n.Get(key)
	return value != nil && value.Kind != Null
}

// Where returns the position of a key's value, or of n if it lacks that key.
func (n *Node) Where(key string) Position {
	if value := n.Get(key); value != nil {
		return value.At
	}
	return n.At
}

// WithValues returns a copy of a map or list in which change has replaced each value.
// A list's values have the key "".
func (n *Node) WithValues(change func(key string, value *Node) *Node) *Node {
	changed := &Node{Kind: n.Kind, At: n.At, Text: n.Text}
	for _, item := range n.Items {
		changed.Items = append(changed.Items, change("", item))
	}
	for _, pair := range n.Pairs {
		changed.Pairs = append(changed.Pairs, Pair{pair.Key, pair.At, change(pair.Key, pair.Value)})
	}
	return changed
}

// Rewrite returns a copy of the tree in which change has replaced each single value,
// map keys included.
func (n *Node) Rewrite(faults *Faults, change func(text *Node) *Node) *Node {
	if n.Kind == Text {
		return change(n)
	}
	rewritten := n.WithValues(func(_ string, value *Node) *Node { return value.Rewrite(faults, change) })
	seen := make(map[string]bool, len(n.Pairs))
	for i, pair := range rewritten.Pairs {
		switch key := change(&Node{Kind: Text, At: pair.At, Text: pair.Key}); {
		case key.Kind == Unknown:
		case key.Kind != Text:
			faults.Addf(pair.At, "a key must be a single value, not %s", key.Kind)
		case seen[key.Text]:
			faults.Addf(pair.At, "the key %q is repeated once placeholders are filled", key.Text)
		default:
			seen[key.Text] = true
			rewritten.Pairs[i].Key = key.Text
		}
	}
	return rewritten
}

// Filled returns text in n's place, or records err and returns an Unknown.
func (n *Node) Filled(faults *Faults, text string, err error) *Node {
	if err != nil {
		faults.Addf(n.At, "%v", err)
		return &Node{Kind: Unknown, At: n.At}
	}
	return &Node{Kind: Text, At: n.At, Text: text}
}
