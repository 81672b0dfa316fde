package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Past is what a node was once rendered from, in place of the project's own.
type Past struct {
	Modules  map[spec.Name]Module
	Settings map[spec.Name]*yamldoc.Node
	Digests  map[string]digest.Digest
	// Ports are those that its modules keep, if they can.
	Ports   state.Ports
	Backups *spec.Backups
}

func (in Inputs) of(node spec.Name) Past {
	if in.Past != nil {
		return in.Past[node]
	}
	return Past{in.Modules, in.Project.Settings, in.Digests, in.State.Nodes[node].Ports, in.Project.Backups}
}

// source is a module's file that a declaration was made from.
type source struct {
	module  spec.Name
	name    string
	content []byte
	// blob is set if the node gets the file unchanged, as a blob.
	blob digest.Digest
}

// Sealer returns a module with its private part sealed.
type Sealer func(public, private state.Module) state.Module

// Keep stores a node's render inputs in a state that Clone returned, and returns their hash.
func (f *Fleet) Keep(name spec.Name, rendered Rendered, into state.State, seal Sealer) string {
	setup := state.RenderInputs{Modules: map[spec.Name]string{}, Instances: map[spec.Name]state.Use{}}
	var records []spec.Name
	for _, i := range f.machines[name].instances {
		setup.Instances[i.Module] = state.Use{
			Version:      i.module.Version.String(),
			Images:       rendered.imagesOf(i.Module),
			Irreversible: !i.module.Revert,
			OnceJobs:     rendered.onceJobsOf(i.Module),
		}
		for _, b := range i.Bindings {
			setup.Bindings = append(setup.Bindings, state.Binding{
				Module:    i.Module,
				Provision: b.Provision,
				Provider:  b.Provider,
				Implied:   b.Implied,
				Login:     i.unwrittenLogin(),
			})
			if b.Provider.IsRecord() {
				records = append(records, b.Provider.Module)
			}
		}
		kept := keptModule(i, rendered.sources)
		module, private := kept.Split(append(kept.PrivateOrigins(i.module), rendered.Private[i.Use.Module]...))
		if !private.IsEmpty() {
			inlineSmallBlobs(private, rendered.Blobs)
			module = seal(module, private)
		}
		hash := state.Hash(module)
		setup.Modules[i.Use.Module] = hash
		into.Modules[hash] = module
	}
	slices.SortFunc(setup.Bindings, func(a, b state.Binding) int {
		return cmp.Or(cmp.Compare(a.Module, b.Module), cmp.Compare(a.Provision, b.Provision))
	})
	setup.OwnImages = rendered.imagesOf(resource.OwnModule)
	setup.Choices = f.Project.ChoicesOf(name, slices.Collect(maps.Keys(setup.Instances)), records)
	hash := state.Hash(setup)
	into.Setups[hash] = setup
	return hash
}

func (r Rendered) imagesOf(module spec.Name) []resource.Image {
	return resource.Images(slices.DeleteFunc(slices.Clone(r.Resources), func(r resource.Resource) bool { return r.Module() != string(module) }))
}

// inlineSmallBlobs gives a private part the content of its small binary files, such as a keystore. No cache
// may keep those, so a rollback would otherwise rest on the node's blobs alone.
func inlineSmallBlobs(private state.Module, blobs map[digest.Digest][]byte) {
	for name, id := range private.Blobs {
		if content, atHand := blobs[id]; atHand && len(content) <= largestInline {
			private.Files[name] = content
			delete(private.Blobs, name)
		}
	}
}

func keptModule(i *instance, sources []source) Kept {
	module := state.Module{Manifest: i.module.Source.Flow(), Files: map[string]state.Content{}, Blobs: map[string]digest.Digest{}}
	for _, read := range sources {
		if read.module == i.Use.Module && read.blob != "" {
			module.Blobs[read.name] = read.blob
		} else if read.module == i.Use.Module {
			module.Files[read.name] = read.content
		}
	}
	return Kept{Module: module, install: i.module.Install, root: i.module.Source}
}

// prerequisites returns the modules on an instance's node that it depends on or is served by, however indirectly.
func (i *instance) prerequisites() []string {
	found := []*instance{i}
	for next := 0; next < len(found); next++ {
		user := found[next]
		for _, other := range i.machine.instances {
			_, needed := user.module.Dependencies[other.Use.Module]
			for _, b := range user.Bindings {
				needed = needed || b.Provider == other.Instance
			}
			if needed && !slices.Contains(found, other) {
				found = append(found, other)
			}
		}
	}
	var names []string
	for _, needed := range found[1:] {
		names = append(names, string(needed.Module))
	}
	return names
}
