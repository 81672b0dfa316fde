package state

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/project/spec"
)

// CopyFor returns the part of the state that a node keeps. It holds nothing of other nodes.
func (s State) CopyFor(name spec.Name) State {
	part, node := State{Authority: s.Authority}.Clone(), s.Nodes[name]
	part.Nodes[name] = node
	for key := range node.Copies {
		carry(part.Shared, s.Shared, key)
	}
	had := map[spec.Name]bool{}
	for _, turn := range node.History {
		if release, kept := s.Releases[turn.Release]; kept {
			release.Nodes = nil
			part.Releases[turn.Release] = release
		}
		carry(part.Setups, s.Setups, turn.Setup)
		for module := range s.Setups[turn.Setup].Instances {
			had[module] = true
		}
		for _, module := range s.Setups[turn.Setup].Modules {
			carry(part.Modules, s.Modules, module)
		}
	}
	for key, shared := range s.Shared { // a rollback would want those of a module that has gone
		if module, _, ofModule := strings.Cut(key, "/"); ofModule && had[spec.Name(module)] && shared.Escrow.Sealed != "" {
			part.Shared[key] = shared
		}
	}
	return part
}

func carry[V Shared | RenderInputs | Module](to, from map[string]V, key string) {
	if value, found := from[key]; found {
		to[key] = value
	}
}

// Fingerprint changes whenever the state does.
func (s State) Fingerprint() digest.Digest {
	// These two are named for their content.
	named := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(s.Setups)), maps.Keys(s.Modules))))
	s.Setups, s.Modules = nil, nil
	data, _ := json.Marshal(struct { // Encode reports a failure
		State
		Named []string
	}{s, named})
	return digest.FromBytes(data)
}

// Recovered returns the state with each of some nodes as its own copy has it. Where copies differ on what
// nodes share, the one with the latest release counts. One whose release the state has, or that is behind
// a node in known, only fills gaps, since the state may be ahead of it.
func (s State) Recovered(copies map[spec.Name]State, known map[spec.Name]bool) State {
	next := s.Clone()
	number := func(name spec.Name) int { return copies[name].Nodes[name].Latest().Number }
	latestKnown := 0
	for name := range copies {
		if known[name] {
			latestKnown = max(latestKnown, number(name))
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(copies), func(a, b spec.Name) int { return cmp.Or(cmp.Compare(number(a), number(b)), cmp.Compare(a, b)) }) {
		part := copies[name].CopyFor(name)
		if !known[name] {
			own := part.Nodes[name]
			if key := s.Nodes[name].AttestationKey; key != nil { // a node mustn't choose the key that it is held to
				own.AttestationKey = key
			}
			next.Nodes[name] = own
		}
		_, heardOf := s.Releases[part.Nodes[name].Latest().Release]
		newer := !known[name] && !heardOf && number(name) >= latestKnown
		if part.Authority.Certificate != "" && (next.Authority.Certificate == "" || newer && !reflect.DeepEqual(next.Authority, part.Authority)) {
			next.Authority = part.Authority
		}
		for key, shared := range part.Shared {
			if _, had := s.Shared[key]; newer || !had && (!known[name] || next.Shared[key].ID == "" && next.Nodes[name].Copies[key].Of == shared.ID) {
				next.Shared[key] = shared
			}
		}
		next.adoptReleases(name, part, s)
	}
	next.Conclude()
	return next
}

func (s State) adoptReleases(name spec.Name, part, before State) {
	for id, release := range part.Releases {
		if _, had := before.Releases[id]; had {
			continue
		}
		if other := s.Releases[id]; release.Outcome == Unfinished && other.Outcome != "" {
			release.Outcome = other.Outcome
		}
		release.Nodes = s.Releases[id].Nodes
		if slices.ContainsFunc(part.Nodes[name].History, func(turn NodeRelease) bool { return turn.Release == id && !turn.Silent }) {
			release.Nodes = slices.Sorted(slices.Values(append(release.Nodes, name)))
		}
		s.Releases[id] = release
	}
	for hash, setup := range part.Setups {
		if Hash(setup) == hash {
			s.Setups[hash] = setup
		}
	}
	for hash, module := range part.Modules {
		if Hash(module) == hash {
			s.Modules[hash] = module
		}
	}
}
