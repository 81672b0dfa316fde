package project

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/seal"
)

// PrivacyIn returns the WhyPrivate of the module in a folder. A module that is built in or was fetched has none: git
// ignores all of the cache, and the modes there aren't its author's.
func (p *Project) PrivacyIn(folder string) func(name string) string {
	if _, err := os.Stat(folder); err != nil || strings.HasPrefix(folder, p.Cache+string(filepath.Separator)) {
		return nil
	}
	git := ignore.NewGit(folder, p.Folder)
	var mu sync.Mutex
	answers := map[string]string{}
	return func(name string) string {
		mu.Lock()
		defer mu.Unlock()
		if _, known := answers[name]; !known {
			answers[name] = whyPrivate(git, folder, name)
		}
		return answers[name]
	}
}

func whyPrivate(git *ignore.Git, folder, name string) string {
	paths := []string{filepath.Join(folder, name)}
	realFolder, _ := filepath.EvalSymlinks(folder) // a failure leaves no link to follow
	if target, err := filepath.EvalSymlinks(paths[0]); err == nil {
		paths = append(paths, folder+strings.TrimPrefix(target, realFolder))
	}
	for _, path := range paths {
		if ignored, err := git.Ignores(path, false); err != nil {
			return fmt.Sprintf("git may ignore %s (%v)", name, err)
		} else if ignored {
			return "git ignores " + name
		}
	}
	// The manifest's own mode says nothing of any one file that it describes.
	if info, err := os.Stat(paths[0]); err == nil && info.Mode()&0o004 == 0 && name != render.ManifestName {
		return fmt.Sprintf("%s has the mode %04o here", name, info.Mode().Perm())
	}
	return ""
}

// SealModule returns a module with a private part added, sealed to a node.
func SealModule(public, private state.Module, node state.Node) (state.Module, error) {
	document, err := json.Marshal(private)
	if err != nil {
		return public, err
	}
	sealed, err := seal.Files(document, node.Keys.Age)
	public.Sealed = append(slices.Clip(public.Sealed), sealed)
	return public, err
}

// sweeper takes private files out of the releases that keep them in the clear: those that 0.1.0 made, and those
// from before a file became private. It remembers its answers, since sealing twice gives two texts.
type sweeper struct {
	kept     map[string]keptModule
	replaced map[nodeModule]state.Module
	// exposed are the files that it has taken out, and that the user hasn't been told of.
	exposed []string
}

type keptModule struct {
	render.Kept
	origins []render.Origin
}

type nodeModule struct{ key, hash string }

// Sealed returns a state in which each private file is sealed to its node.
func (p *Project) Sealed(s state.State) state.State {
	if p.sweeper == nil {
		p.sweeper = &sweeper{kept: map[string]keptModule{}, replaced: map[nodeModule]state.Module{}}
	}
	next := s.Clone()
	changed := false
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		if next.ReplaceModules(node, func(name spec.Name, hash string) string { return p.sealKept(next, node, name, hash) }) {
			changed = true
			// Its hash may cover the files that are now sealed. The node counts as behind until it is applied.
			next.Edit(node, func(file *state.Node) { file.Applied = "" })
		}
	}
	if !changed {
		return s
	}
	next.Sweep()
	return next
}

// sealKept adds a kept module to a state as a node is to have it, and returns its hash.
func (p *Project) sealKept(into state.State, node, name spec.Name, hash string) string {
	id := nodeModule{into.Nodes[node].Keys.Age, hash}
	sealed, done := p.sweeper.replaced[id]
	if !done {
		sealed = p.withoutPrivateFiles(into, node, name, hash)
		p.sweeper.replaced[id] = sealed
	}
	if len(sealed.Sealed) == 0 {
		return hash
	}
	hash = state.Hash(sealed)
	into.Modules[hash] = sealed
	return hash
}

// withoutPrivateFiles returns the zero module if the kept one has nothing more to seal.
func (p *Project) withoutPrivateFiles(s state.State, node, name spec.Name, hash string) state.Module {
	kept, parsed := p.sweeper.kept[hash]
	if !parsed {
		today, loaded := p.Modules[name]
		if !loaded {
			today.WhyPrivate = p.PrivacyIn(filepath.Join(p.Folder, ModulesFolder, string(name)))
		}
		kept.Kept = render.ParseKept(s.Modules[hash])
		kept.origins = kept.PrivateOrigins(today)
		p.sweeper.kept[hash] = kept
	}
	// Today's render also knows the modes and sources that settings give. Its entries may be others than the release's.
	origins := slices.DeleteFunc(slices.Clone(p.Uses[node].Private[name]), func(o render.Origin) bool { return o.Source == "" })
	origins = append(origins, kept.origins...)
	if len(origins) == 0 {
		return state.Module{}
	}
	public, private := kept.Split(origins)
	if private.IsEmpty() {
		return state.Module{}
	}
	sealed, err := SealModule(public, private, s.Nodes[node])
	if err != nil {
		return state.Module{} // the node has no key, and so no release to return to
	}
	for _, file := range kept.Exposed(origins) {
		p.sweeper.exposed = append(p.sweeper.exposed, fmt.Sprintf("%s: %s", name, file))
	}
	return sealed
}

// SealState makes State as Sealed returns it, for a command that goes on to write it.
func (p *Project) SealState() {
	if p.stored == nil {
		p.stored = new(p.State)
	}
	p.State = p.Sealed(p.State)
}

// warnOfExposed comes once the files have left the state, so that it is said once.
func (p *Project) warnOfExposed() {
	files := slices.Compact(slices.Sorted(slices.Values(p.sweeper.exposed)))
	if len(files) == 0 || p.Warn == nil {
		return
	}
	p.sweeper.exposed = nil
	p.Warn(fmt.Sprintf("%s held these private files in the clear. They are sealed now, but git's history keeps what was committed, "+
		"so replace each key or password in them:\n  %s", state.Folder, strings.Join(files, "\n  ")))
}
