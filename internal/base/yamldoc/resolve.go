package yamldoc

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

var (
	bareTags  = []string{"!!int", "!!float", "!!bool"}
	plainTags = append([]string{"!!str", "!!timestamp", "!!seq", "!!map", nullTag}, bareTags...)
)

// resolver turns the parser's graph into Nodes. An anchored value is converted
// once and then only counted, so a file of nested aliases costs nothing to refuse.
type resolver struct {
	file     string
	faults   *Faults
	anchored map[*yaml.Node]*resolved
	count    int
	stopped  bool
}

type resolved struct {
	node          *Node
	count, height int
}

func newResolver(file string, faults *Faults) *resolver {
	return &resolver{file: file, faults: faults, anchored: map[*yaml.Node]*resolved{}}
}

func (r *resolver) tree(root *yaml.Node) *Node {
	node, _ := r.value(root, 0)
	if r.stopped {
		return nil
	}
	return node
}

func (r *resolver) at(y *yaml.Node) Position { return Position{r.file, y.Line, y.Column} }

func (r *resolver) stop(y *yaml.Node, why string) {
	if !r.stopped {
		r.faults.Addf(r.at(y), "%s", why)
	}
	r.stopped = true
}

func (r *resolver) spend(y *yaml.Node, count, depth int) {
	r.count += count
	if r.count > MaxNodes {
		r.stop(y, errTooMany.Error())
	}
	if depth > MaxDepth {
		r.stop(y, errTooDeep.Error())
	}
}

// value returns y's Node and the number of levels in it.
func (r *resolver) value(y *yaml.Node, depth int) (*Node, int) {
	if r.stopped {
		return &Node{}, 0
	}
	if y.Kind == yaml.AliasNode {
		target := r.anchored[y.Alias]
		if target == nil {
			r.stop(y, "the alias *"+y.Value+" is inside the value that it names")
			return &Node{}, 0
		}
		r.spend(y, target.count, depth+target.height)
		return target.node, target.height
	}
	before := r.count
	node, height := r.literal(y, depth)
	if y.Anchor != "" {
		r.anchored[y] = &resolved{node, r.count - before, height}
	}
	return node, height
}

func (r *resolver) literal(y *yaml.Node, depth int) (*Node, int) {
	node := &Node{At: r.at(y)}
	// YAML drops a lone "!", which would silently invert the command `! grep x`.
	if y.Tag == "!" || y.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, y.ShortTag()) {
		// The tag isn't shown, as it may be the start of a password.
		r.faults.Addf(node.At, "a YAML tag is not supported; quote a value that starts with \"!\"")
	}
	if y.Kind == yaml.ScalarNode {
		r.spend(y, 1, depth)
		node.Text = y.Value
		node.Bare = slices.Contains(bareTags, y.ShortTag())
		if y.ShortTag() != nullTag {
			node.Kind = Text
		}
		return node, 0
	}
	r.spend(y, 1, depth+1)
	if y.Kind == yaml.MappingNode {
		return node, 1 + r.fillMap(node, y, depth+1)
	}
	node.Kind = List
	height := 0
	for _, child := range y.Content {
		item, itemHeight := r.value(child, depth+1)
		if r.stopped {
			break
		}
		node.Items = append(node.Items, item)
		height = max(height, itemHeight)
	}
	return node, 1 + height
}

func (r *resolver) fillMap(node *Node, y *yaml.Node, depth int) (height int) {
	node.Kind = Map
	seen := make(map[string]Position, len(y.Content)/2)
	var merged *Node
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, _ := r.value(y.Content[i], depth)
		value, valueHeight := r.value(y.Content[i+1], depth)
		if r.stopped {
			return 0
		}
		height = max(height, valueHeight)
		at := r.at(y.Content[i])
		if first, repeated := seen[key.Text]; repeated {
			r.faults.Addf(at, "the key %q is repeated; it first appears on line %d", key.Text, first.Line)
			continue
		}
		switch {
		case key.Kind == List || key.Kind == Map:
			r.faults.Addf(at, "a key must be a single value, not %s", key.Kind)
			continue
		case y.Content[i].ShortTag() == mergeTag:
			merged = value
		default:
			node.Pairs = append(node.Pairs, Pair{key.Text, at, value})
		}
		seen[key.Text] = at
	}
	if merged != nil {
		r.merge(node, merged, seen)
	}
	return height
}

// merge adds the keys that node lacks. Of several sources the first wins.
func (r *resolver) merge(node, merged *Node, seen map[string]Position) {
	sources := []*Node{merged}
	if merged.Kind == List {
		sources = merged.Items
	}
	for _, source := range sources {
		if source.Kind != Map {
			r.faults.Addf(seen["<<"], "<< merges a map or a list of maps, not %s", source.Kind)
		}
		for _, pair := range source.Pairs {
			if _, present := seen[pair.Key]; !present {
				seen[pair.Key] = pair.At
				node.Pairs = append(node.Pairs, pair)
			}
		}
	}
}
