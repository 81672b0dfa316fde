package yamldoc

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Number returns a whole number as if it had been written at a position.
func Number(n int, at Position) *Node {
	return &Node{Kind: Text, At: at, Text: strconv.Itoa(n), Bare: true}
}

// Value returns the tree as JSON and templates take it. What was written without quotes is
// a number or a boolean only if that keeps its text, so 1.10, 010 and no stay text.
func (n *Node) Value() any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Value()
		}
		return items
	case Map:
		return n.Values()
	case Text:
		return n.scalar()
	default:
		return nil
	}
}

// Values is Value for a map. n may be nil.
func (n *Node) Values() map[string]any {
	values := make(map[string]any, len(n.Entries()))
	for _, pair := range n.Entries() {
		values[pair.Key] = pair.Value.Value()
	}
	return values
}

func (n *Node) scalar() any {
	if !n.Bare {
		return n.Text
	}
	if strings.EqualFold(n.Text, "true") || strings.EqualFold(n.Text, "false") {
		return strings.EqualFold(n.Text, "true")
	}
	if whole, err := strconv.ParseInt(n.Text, 10, 64); err == nil && strconv.FormatInt(whole, 10) == n.Text {
		return whole
	}
	isDecimal := strings.Trim(n.Text, "-.0123456789") == "" && n.Text != "-0"
	if fraction, err := strconv.ParseFloat(n.Text, 64); err == nil && isDecimal && fmt.Sprint(fraction) == n.Text {
		return fraction
	}
	return n.Text
}

// JSON returns a map on one line, or nil if it is empty. n may be nil.
func (n *Node) JSON() json.RawMessage {
	if len(n.Entries()) == 0 {
		return nil
	}
	data, _ := json.Marshal(n.Value()) // it is text, numbers, lists and maps
	return data
}

// FromJSON reads what JSON wrote, and returns nil for anything else.
func FromJSON(data json.RawMessage) *Node { return Parse("", data, new(Faults)) }
