package yamldoc

import (
	"strconv"
	"strings"
)

// Flow returns the tree as YAML on one line, from which Parse gives an equal tree. n may be nil.
func (n *Node) Flow() string {
	var out strings.Builder
	n.writeFlow(&out)
	return out.String()
}

func (n *Node) writeFlow(out *strings.Builder) {
	switch {
	case n == nil || n.Kind == Null || n.Kind == Unknown:
		out.WriteString("null")
	case n.Kind == Text && n.Bare && isPlainWord(n.Text):
		out.WriteString(n.Text)
	case n.Kind == Text:
		out.WriteString(strconv.Quote(n.Text)) // YAML has all of Go's escapes
	case n.Kind == List:
		out.WriteString("[")
		for i, item := range n.Items {
			out.WriteString(comma(i))
			item.writeFlow(out)
		}
		out.WriteString("]")
	default:
		out.WriteString("{")
		for i, pair := range n.Pairs {
			out.WriteString(comma(i) + flowKey(pair.Key) + ": ")
			pair.Value.writeFlow(out)
		}
		out.WriteString("}")
	}
}

func isPlainWord(text string) bool {
	return text != "" && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789+-._") == ""
}

func comma(place int) string {
	if place == 0 {
		return ""
	}
	return ", "
}

func flowKey(key string) string {
	const longestImplicit = 1000
	quoted := strconv.Quote(key)
	if len(quoted) > longestImplicit {
		return "? " + quoted
	}
	return quoted
}

// Only returns a map with just the keys that keep accepts, or nil if none is left. n may be nil.
func (n *Node) Only(keep func(key string) bool) *Node {
	kept := &Node{Kind: Map}
	for _, pair := range n.Entries() {
		if keep(pair.Key) {
			kept.Pairs = append(kept.Pairs, pair)
		}
	}
	if len(kept.Pairs) == 0 {
		return nil
	}
	return kept
}
