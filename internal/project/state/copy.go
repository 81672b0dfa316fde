package state

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/project/spec"
)

// CopyFor returns the part of the state that a node keeps. It holds nothing of other nodes.
func (s State) CopyFor(name spec.Name) State {
	part := State{Authority: s.Authority}.Clone()
	node := s.Nodes[name]
	part.Nodes[name] = node
	for key := range node.Copies {
		copyKey(part.Shared, s.Shared, key)
	}
	had := map[spec.Name]bool{}
	for _, entry := range node.History {
		if release, kept := s.Releases[entry.Release]; kept {
			release.Nodes = nil
			part.Releases[entry.Release] = release
		}
		copyKey(part.Setups, s.Setups, entry.Setup)
		for module := range s.Setups[entry.Setup].Instances {
			had[module] = true
		}
		for _, module := range s.Setups[entry.Setup].Modules {
			copyKey(part.Modules, s.Modules, module)
		}
	}
	for key, shared := range s.Shared { // a rollback would need the secrets of a module that has been removed
		if module, _, ofModule := strings.Cut(key, "/"); ofModule && had[spec.Name(module)] && shared.Escrow.Sealed != "" {
			part.Shared[key] = shared
		}
	}
	for key, shared := range part.Shared {
		shared.Replaced = nil
		part.Shared[key] = shared
	}
	return part
}

func copyKey[V Shared | RenderInputs | Module](to, from map[string]V, key string) {
	if value, found := from[key]; found {
		to[key] = value
	}
}

// Fingerprint changes whenever the state does.
func (s State) Fingerprint() digest.Digest {
	// These two are keyed by the hash of their content, so the keys are enough.
	named := slices.Collect(maps.Keys(s.Setups))
	named = slices.AppendSeq(named, maps.Keys(s.Modules))
	slices.Sort(named)
	s.Setups = nil
	s.Modules = nil
	data, _ := json.Marshal(struct { // Encode reports a failure
		State
		Named []string
	}{s, named})
	return digest.FromBytes(data)
}

// Recovered returns the state with each node's file restored from that node's copy, unless the node is in
// known. Where copies differ on what nodes share, the one with the latest release wins. A copy only fills
// gaps if the state has its release, or if it is behind a known node, since the state may be ahead of it.
// Whatever the releases say, each secret gets the newest value that the state or any copy has.
func (s State) Recovered(copies map[spec.Name]State, known map[spec.Name]bool) State {
	next := s.Clone()
	byLatestRelease := func(a, b spec.Name) int {
		latestOfA, latestOfB := copies[a].Nodes[a].Latest(), copies[b].Nodes[b].Latest()
		return cmp.Or(
			cmp.Compare(copies[a].clocks()[latestOfA.Release], copies[b].clocks()[latestOfB.Release]),
			cmp.Compare(latestOfA.Number, latestOfB.Number),
		)
	}
	oldestFirst := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(copies))), byLatestRelease)
	var latestKnown spec.Name
	for _, name := range oldestFirst {
		if known[name] {
			latestKnown = name
		}
	}
	sources := []State{s}
	for _, name := range oldestFirst {
		part := copies[name].CopyFor(name)
		sources = append(sources, part)
		if !known[name] {
			own := part.Nodes[name]
			if key := s.Nodes[name].AttestationKey; key != nil { // a node mustn't choose the key that it is held to
				own.AttestationKey = key
			}
			next.Nodes[name] = own
		}
		_, heardOf := s.Releases[part.Nodes[name].Latest().Release]
		newer := !known[name] && !heardOf && (latestKnown == "" || byLatestRelease(name, latestKnown) >= 0)
		if part.Authority.Certificate != "" && (next.Authority.Certificate == "" || newer) {
			next.Authority = part.Authority
		}
		for key, shared := range part.Shared {
			_, had := s.Shared[key]
			fillsGap := next.Shared[key].ID == "" && next.Nodes[name].Copies[key].Of == shared.ID
			if newer || !had && (!known[name] || fillsGap) {
				next.Shared[key] = shared
			}
		}
		next.adoptReleases(name, part, s)
	}
	next = next.withNewestSecrets(sources)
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
		if slices.ContainsFunc(part.Nodes[name].History, func(entry NodeRelease) bool { return entry.Release == id && !entry.Silent }) {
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
