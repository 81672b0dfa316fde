package layer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// MaxLinkHops is how many links one path may lead through, as on Linux.
	MaxLinkHops = 40
	// maxImplied bounds the folders that no entry makes, of which one short path can imply thousands.
	maxImplied = 200_000
)

var (
	// ErrLinkLoop means that a path leads through links without end.
	ErrLinkLoop       = errors.New("too many levels of links")
	errTooManyImplied = errors.New("the image's paths imply more than the limit of 200,000 folders")
)

// Origin is the layer and entry that hold a file's content.
type Origin struct {
	Layer, Index int
}

// Compare orders origins as the layers have them.
func (o Origin) Compare(other Origin) int {
	return cmp.Or(cmp.Compare(o.Layer, other.Layer), cmp.Compare(o.Index, other.Index))
}

// Node is a file, folder or symbolic link in the merged file system. A hard link is
// a file with another's origin.
type Node struct {
	Kind     Kind
	Mode     fs.FileMode
	Target   string
	Origin   Origin
	children map[string]*Node
	// entry is nil for a folder that is only implied.
	entry *Entry
}

// Attributes returns those of the entry that made the node.
func (n *Node) Attributes() Attributes {
	if n.entry == nil || n.entry.Attributes == nil {
		return Attributes{}
	}
	return *n.entry.Attributes
}

// Size returns a file's.
func (n *Node) Size() int64 {
	if n.Kind != File {
		return 0
	}
	return n.entry.Size
}

// Child returns what a folder has under a name, or nil. n may be nil.
func (n *Node) Child(name string) *Node {
	if n == nil {
		return nil
	}
	return n.children[name]
}

// Tree is the file system that layers add up to.
type Tree struct {
	root    *Node
	implied int
}

// Merge stacks layers, lowest first.
func Merge(layers [][]Entry) (*Tree, error) {
	t := &Tree{root: newFolder()}
	for layer, entries := range layers {
		// Whiteouts hide lower layers only, wherever they stand in their own.
		for _, entry := range entries {
			t.whiteout(entry.Path)
		}
		for index, entry := range entries {
			if err := t.add(&entries[index], Origin{layer, index}); err != nil {
				return nil, fmt.Errorf("layer %d: %.200s: %w", layer+1, entry.Path, err)
			}
		}
	}
	return t, nil
}

func newFolder() *Node { return &Node{Kind: Folder, Mode: 0o755, children: map[string]*Node{}} }

func (t *Tree) whiteout(p string) {
	folder, name := path.Split(p)
	hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix)
	if !isWhiteout {
		return
	}
	parent := t.root
	for part := range strings.FieldsFuncSeq(folder, func(r rune) bool { return r == '/' }) {
		parent = parent.children[part]
		if parent == nil {
			return
		}
	}
	if name == opaqueMarker {
		clear(parent.children)
	}
	delete(parent.children, hidden)
}

func (t *Tree) add(entry *Entry, origin Origin) error {
	folder, name := path.Split(entry.Path)
	if name == "" {
		return nil
	}
	parent, err := t.walk(folder, origin.Layer)
	if err != nil || strings.HasPrefix(name, whiteoutPrefix) {
		return err
	}
	node := &Node{Kind: entry.Kind, Mode: entry.Mode, Target: entry.Target, Origin: origin, entry: entry}
	switch entry.Kind {
	case Folder:
		node.children = map[string]*Node{}
		if existing := parent.children[name]; existing != nil && existing.Kind == Folder {
			node.children = existing.children
		}
	case Hardlink:
		holder, err := t.Resolve(path.Dir(entry.Target))
		if err == nil {
			node = holder.children[path.Base(entry.Target)]
		}
		if err != nil || node == nil || node.Kind == Folder {
			return fmt.Errorf("it is a hard link to %s, which is not a file", entry.Target)
		}
	case File, Symlink, Special:
	}
	parent.children[name] = node
	return nil
}

// Resolve returns what is at p, following links within the image. The error is
// fs.ErrNotExist if nothing is.
func (t *Tree) Resolve(p string) (*Node, error) { return t.walk(p, readOnly) }

// RealPath returns where Resolve ends, as a path with no link on the way.
func (t *Tree) RealPath(p string) (string, error) {
	if _, err := t.Resolve(p); err != nil {
		return "", err
	}
	return Follow(p, func(step, _ string) (string, bool, error) {
		if node := t.Lookup(step); node != nil && node.Kind == Symlink {
			return node.Target, true, nil
		}
		return "", false, nil
	})
}

// Lookup is Resolve, but doesn't follow a link at the end of p. It returns nil if nothing is there.
func (t *Tree) Lookup(p string) *Node {
	p = path.Clean(p)
	if p == "/" {
		return t.root
	}
	parent, _ := t.Resolve(path.Dir(p)) // a nil parent has no child
	return parent.Child(path.Base(p))
}

const readOnly = -1

// walk follows p. On behalf of a layer it makes the missing folders, and as in an
// overlay they cover whatever else lower layers have there, links included.
func (t *Tree) walk(p string, layer int) (*Node, error) {
	const usualDepth = 16
	trail := append(make([]*Node, 0, usualDepth), t.root)
	for hops, rest := 0, p; rest != ""; {
		here := trail[len(trail)-1]
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := here.children[name]
		switch {
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(len(trail)-1, 1)]
		case next != nil && next.Kind == Symlink && (layer == readOnly || next.Origin.Layer == layer):
			hops++
			if hops > MaxLinkHops {
				return nil, ErrLinkLoop
			}
			if path.IsAbs(next.Target) {
				trail = trail[:1]
			}
			rest = next.Target + "/" + rest
		case layer != readOnly && (next == nil || next.Kind != Folder):
			t.implied++
			if t.implied > maxImplied {
				return nil, errTooManyImplied
			}
			here.children[name] = newFolder()
			here.children[name].Origin.Layer = layer
			trail = append(trail, here.children[name])
		case next == nil:
			return nil, fs.ErrNotExist
		default:
			trail = append(trail, next)
		}
	}
	return trail[len(trail)-1], nil
}

// Walk visits every path in the image in sorted order.
func (t *Tree) Walk(visit func(path string, node *Node)) { t.root.Walk("/", visit) }

// Walk visits n under the name p and then all that is in it, in sorted order. It
// follows no links.
func (n *Node) Walk(p string, visit func(path string, node *Node)) {
	visit(p, n)
	if len(n.children) == 0 {
		return
	}
	names := slices.AppendSeq(make([]string, 0, len(n.children)), maps.Keys(n.children))
	slices.Sort(names)
	folder := strings.TrimSuffix(path.Clean(p), "/")
	for _, name := range names {
		n.children[name].Walk(folder+"/"+name, visit)
	}
}
