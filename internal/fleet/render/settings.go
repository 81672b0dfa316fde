package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// errReported marks a failure whose fault is recorded elsewhere.
var errReported = errors.New("already reported")

// settings are one module's settings on one node.
type settings struct {
	module spec.Name
	values *yamldoc.Node
	// added are the nested keys that the module has no default for.
	added []addedKey
	read  []string
}

type addedKey struct {
	path     string
	at       yamldoc.Position
	siblings []string
}

// newSettings lays each layer over the defaults: maps merge, and all else replaces.
func newSettings(module spec.Name, defaults *yamldoc.Node, faults *yamldoc.Faults, layers ...*yamldoc.Node) settings {
	if defaults == nil {
		defaults = &yamldoc.Node{Kind: yamldoc.Map}
	}
	s := settings{module: module, values: defaults}
	for _, layer := range layers {
		if layer == nil || layer.Kind == yamldoc.Null {
			continue
		}
		if layer.Kind != yamldoc.Map {
			faults.Addf(layer.At, "expected a map of settings, found %s", layer.Kind)
			continue
		}
		s.values = s.merge(s.values, s.declaredOnly(layer, defaults, faults), "")
	}
	return s
}

func (s *settings) declaredOnly(layer, defaults *yamldoc.Node, faults *yamldoc.Faults) *yamldoc.Node {
	declared := &yamldoc.Node{Kind: yamldoc.Map, At: layer.At}
	known := slices.Sorted(slices.Values(defaults.Keys()))
	for _, pair := range layer.Pairs {
		if _, isKnown := slices.BinarySearch(known, pair.Key); isKnown {
			declared.Pairs = append(declared.Pairs, pair)
		} else if !yamldoc.IsExtension(pair.Key) {
			faults.Addf(pair.At, "the module %s has no setting %q%s", s.module, pair.Key, text.Suggest(pair.Key, known))
		}
	}
	return declared
}

func (s *settings) merge(below, above *yamldoc.Node, prefix string) *yamldoc.Node {
	if below.Kind != yamldoc.Map || above.Kind != yamldoc.Map {
		return above
	}
	merged := &yamldoc.Node{Kind: yamldoc.Map, At: above.At, Pairs: slices.Clone(below.Pairs)}
	places := make(map[string]int, len(below.Pairs))
	siblings := below.Keys()
	for i, key := range siblings {
		places[key] = i
	}
	for _, pair := range above.Pairs {
		if i, present := places[pair.Key]; present {
			merged.Pairs[i].Value = s.merge(below.Pairs[i].Value, pair.Value, prefix+pair.Key+".")
			continue
		}
		merged.Pairs = append(merged.Pairs, pair)
		s.added = append(s.added, addedKey{prefix + pair.Key, pair.At, siblings})
	}
	return merged
}

// requireAll reports each setting that is still null.
func (s *settings) requireAll(at yamldoc.Position, node spec.Name, faults *yamldoc.Faults) {
	var visit func(n *yamldoc.Node, prefix string)
	visit = func(n *yamldoc.Node, prefix string) {
		for _, pair := range n.Pairs {
			if pair.Value.Kind == yamldoc.Null {
				faults.Addf(at, "node %s: the module %s needs a value for its setting %q (%s); give one under settings",
					node, s.module, prefix+pair.Key, pair.Value.At)
			}
			visit(pair.Value, prefix+pair.Key+".")
		}
	}
	visit(s.values, "")
}

// get returns the setting at a dotted path. A key may itself hold dots.
func (s *settings) get(path string) (*yamldoc.Node, error) {
	s.read = append(s.read, path)
	within, rest := s.values, path
	for within.Get(rest) == nil {
		key, tail, _ := strings.Cut(rest, ".")
		if within.Kind == yamldoc.Null {
			return nil, errReported
		}
		if within.Get(key) == nil {
			return nil, fmt.Errorf("the module %s has no setting %q%s", s.module, path, text.Suggest(key, within.Keys()))
		}
		within = within.Get(key)
		rest = tail
	}
	if !within.Has(rest) {
		return nil, errReported
	}
	return within.Get(rest), nil
}

// refuseUnread catches a mistyped nested key, which would otherwise do nothing.
func (s *settings) refuseUnread(faults *yamldoc.Faults) {
	for _, key := range s.added {
		name := key.path[strings.LastIndexByte(key.path, '.')+1:]
		overlaps := func(read string) bool {
			return strings.HasPrefix(key.path+".", read+".") || strings.HasPrefix(read, key.path+".")
		}
		if !slices.ContainsFunc(s.read, overlaps) && !yamldoc.IsExtension(name) {
			faults.Addf(key.at, "the module %s has no setting %q%s", s.module, key.path, text.Suggest(name, key.siblings))
		}
	}
}
