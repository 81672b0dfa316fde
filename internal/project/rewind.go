package project

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Rewind makes a project that WithState read into today's nodes with the setups of some turns. A
// node with none has no modules. It reads nothing but the state.
func (p *Project) Rewind(turns map[spec.Name]state.NodeRelease) error {
	var faults yamldoc.Faults
	rewound, bound, modules := *p.Spec, state.State{}.Clone(), map[string]render.Module{}
	rewound.EveryNode, rewound.Settings, rewound.Images = nil, nil, nil
	rewound.Nodes, rewound.Records = map[spec.Name]spec.Node{}, map[spec.Name]spec.Record{}
	p.past = map[spec.Name]render.Past{}
	// Where turns differ on a record, the latest counts.
	for _, name := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(p.Spec.Nodes))), func(a, b spec.Name) int { return turns[a].Number - turns[b].Number }) {
		var choices spec.Choices
		hash := turns[name].Setup
		if hash != "" {
			if err := p.State.CheckSetup(hash); err != nil {
				return fmt.Errorf("node %s: %w", name, err)
			}
			choices = spec.ParseChoices(state.SetupFile(hash), p.State.Setups[hash].Choices, &faults)
		}
		maps.Copy(rewound.Records, choices.Records)
		rewound.Nodes[name], bound.Nodes[name] = p.Spec.Nodes[name].With(choices), state.Node{Bindings: p.State.Setups[hash].Bindings}
		p.past[name] = p.pastOf(p.State.Setups[hash], choices, modules, &faults)
	}
	if len(faults) > 0 {
		return faults.Err()
	}
	p.Spec, p.Modules = &rewound, nil
	manifests := map[spec.Name]map[spec.Name]*spec.Module{}
	for name, past := range p.past {
		manifests[name] = manifestsOf(past.Modules)
	}
	p.Placement = wiring.PlaceEach(p.Spec, func(node spec.Name) map[spec.Name]*spec.Module { return manifests[node] }, bound, &faults)
	p.renderAll(&faults)
	p.checkRoots(&faults)
	if p.Placement.Partial && len(faults) == 0 {
		return errors.New("a node would need a module that its release didn't keep")
	}
	return faults.Err()
}

// pastOf parses each module once, however many setups have it.
func (p *Project) pastOf(setup state.RenderInputs, choices spec.Choices, parsed map[string]render.Module, faults *yamldoc.Faults) render.Past {
	past := render.Past{Modules: map[spec.Name]render.Module{}, Settings: choices.Settings, Digests: map[string]digest.Digest{}}
	for _, used := range setup.Images() {
		past.Digests[used.Name] = used.Digest
	}
	for name, hash := range setup.Modules {
		if _, done := parsed[hash]; !done {
			kept, file := p.State.Modules[hash], state.ModuleFile(hash)
			parsed[hash] = render.Module{
				Module: spec.ParseModule(file, []byte(kept.Manifest), faults), Folder: file, Blobs: kept.Blobs,
				Read: func(name string) ([]byte, error) {
					if content, found := kept.Files[name]; found {
						return content, nil
					}
					return nil, fmt.Errorf("the release didn't keep the file %q", name)
				},
			}
		}
		past.Modules[name] = parsed[hash]
	}
	return past
}
