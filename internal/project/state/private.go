package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/project/spec"
)

// Opened has the private parts of modules that nodes have opened, by their sealed texts.
type Opened map[string]Module

// PrivatePart returns all that a module's sealed texts hold. It reports false if one of them hasn't been opened.
func (o Opened) PrivatePart(m Module) (private Module, whole bool) {
	for _, sealed := range m.Sealed {
		part, isOpen := o[sealed]
		if !isOpen {
			return Module{}, false
		}
		private = part.With(private)
	}
	return private, true
}

// With returns the module with a private part put back in, and nothing sealed.
func (m Module) With(private Module) Module {
	whole := Module{Manifest: cmp.Or(private.Manifest, m.Manifest), Files: map[string]Content{}, Blobs: map[string]digest.Digest{}}
	for _, part := range []Module{m, private} {
		maps.Copy(whole.Files, part.Files)
		maps.Copy(whole.Blobs, part.Blobs)
	}
	return whole
}

// Split takes the named files out of a module. If the manifest that may be shown is another, it takes the real one out too.
func (m Module) Split(names []string, shownManifest string) (public, private Module) {
	public = m.With(Module{Manifest: shownManifest})
	public.Sealed = slices.Clip(m.Sealed)
	private = Module{}.With(Module{})
	if public.Manifest != m.Manifest {
		private.Manifest = m.Manifest
	}
	for _, name := range names {
		if content, has := m.Files[name]; has {
			private.Files[name] = content
			delete(public.Files, name)
		}
		if blob, has := m.Blobs[name]; has {
			private.Blobs[name] = blob
			delete(public.Blobs, name)
		}
	}
	return public, private
}

// IsEmpty reports whether a private part has nothing in it.
func (m Module) IsEmpty() bool { return m.Manifest == "" && len(m.Files)+len(m.Blobs) == 0 }

// Has reports whether the module has a file, or that file's digest.
func (m Module) Has(name string) bool {
	_, has := m.Files[name]
	return has || m.Blobs[name] != ""
}

// SealedModules returns the modules with private files in some of a node's entries, each once, the latest first.
func (s State) SealedModules(entries ...NodeRelease) (modules []Module) {
	seen := map[string]bool{}
	for _, entry := range slices.Backward(entries) {
		for _, hash := range slices.Sorted(maps.Values(s.Setups[entry.Setup].Modules)) {
			if len(s.Modules[hash].Sealed) > 0 && !seen[hash] {
				seen[hash] = true
				modules = append(modules, s.Modules[hash])
			}
		}
	}
	return modules
}

// ReplaceModules gives each of a node's releases the modules that replace returns, in a state that Clone returned.
// It reports whether any was another. It passes over a setup that was tampered with, since it would vouch for that.
func (s State) ReplaceModules(node spec.Name, replace func(name spec.Name, hash string) string) (replaced bool) {
	history := s.Nodes[node].History
	for i, entry := range history {
		setup := s.Setups[entry.Setup]
		setup.Modules = maps.Clone(setup.Modules)
		for name, hash := range setup.Modules {
			setup.Modules[name] = replace(name, hash)
		}
		if !maps.Equal(setup.Modules, s.Setups[entry.Setup].Modules) && s.CheckSetup(entry.Setup) == nil {
			history[i].Setup = Hash(setup)
			s.Setups[history[i].Setup] = setup
			replaced = true
		}
	}
	return replaced
}
