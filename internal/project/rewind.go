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

// Rewind gives today's nodes the modules and settings that they had in earlier releases. A node that
// isn't in releases gets no modules. The project must come from WithState, and only its state is read.
// A private file that isn't among opened is blank.
func (p *Project) Rewind(releases map[spec.Name]state.NodeRelease, opened state.Opened) error {
	rewound := *p.Spec
	rewound.EveryNode = nil
	rewound.Settings = nil
	rewound.Images = nil
	rewound.Backups = nil
	rewound.Nodes = map[spec.Name]spec.Node{}
	rewound.Records = map[spec.Name]spec.Record{}
	p.past = map[spec.Name]render.Past{}

	// Oldest first, so that the latest release wins where they differ on a record.
	names := p.NodeNames()
	order := p.State.Order()
	slices.SortStableFunc(names, func(a, b spec.Name) int { return order.Compare(releases[a], releases[b]) })

	var faults yamldoc.Faults
	bound := state.State{}.Clone()
	modules := map[string]render.Module{}
	for _, name := range names {
		hash := releases[name].Setup
		inputs := p.State.Setups[hash]
		var choices spec.Choices
		if hash != "" {
			if err := p.State.CheckSetup(hash); err != nil {
				return fmt.Errorf("node %s: %w", name, err)
			}
			choices = spec.ParseChoices(state.SetupFile(hash), inputs.Choices, &faults)
		}
		maps.Copy(rewound.Records, choices.Records)
		rewound.Nodes[name] = p.Spec.Nodes[name].With(choices)
		bound.Nodes[name] = state.Node{Bindings: inputs.Bindings}
		past := p.pastOf(inputs, choices, opened, modules, &faults)
		past.Ports = p.portsAt(name, releases[name])
		p.past[name] = past
	}
	if len(faults) > 0 {
		return faults.Err()
	}
	p.Spec = &rewound
	p.Modules = nil
	manifests := map[spec.Name]map[spec.Name]*spec.Module{}
	for name, past := range p.past {
		manifests[name] = manifestsOf(past.Modules)
	}
	p.Placement = wiring.PlaceEach(p.Spec, func(node spec.Name) map[spec.Name]*spec.Module { return manifests[node] }, bound, &faults)
	p.followRenames(&faults)
	p.renderAll(&faults)
	p.checkRoots(&faults)
	if p.Placement.Partial && len(faults) == 0 {
		return errors.New("a node would need a module that its release didn't keep")
	}
	return faults.Err()
}

// portsAt returns the ports that a node had in a release. Format 1 didn't keep those, so there a
// port is today's, unless that comes from a `ports` entry.
func (p *Project) portsAt(name spec.Name, entry state.NodeRelease) state.Ports {
	if entry.Ports != nil {
		return entry.Ports
	}
	node := p.State.Nodes[name]
	latest := node.Latest().Setup
	if latest == "" || latest == entry.Setup {
		return node.Ports
	}
	// A setup that can't be read fixes no port.
	fixed := spec.ParseChoices(state.SetupFile(latest), p.State.Setups[latest].Choices, new(yamldoc.Faults)).Node.Ports
	ports := state.Ports{}
	for module, listens := range node.Ports {
		ports[module] = maps.Clone(listens)
		for listen := range fixed[module] {
			delete(ports[module], listen)
		}
	}
	return ports
}

// pastOf keeps the modules that it parses in parsed, by their hashes, so that nodes share them.
func (p *Project) pastOf(inputs state.RenderInputs, choices spec.Choices, opened state.Opened, parsed map[string]render.Module, faults *yamldoc.Faults) render.Past {
	past := render.Past{Modules: map[spec.Name]render.Module{}, Settings: choices.Settings, Digests: map[string]digest.Digest{}, Backups: choices.Backups}
	for _, used := range inputs.Images() {
		past.Digests[used.Name] = used.Digest
	}
	for name, hash := range inputs.Modules {
		if _, done := parsed[hash]; !done {
			parsed[hash] = p.storedModule(hash, opened, faults)
		}
		past.Modules[name] = parsed[hash]
	}
	return past
}

func (p *Project) storedModule(hash string, opened state.Opened, faults *yamldoc.Faults) render.Module {
	private, whole := opened.PrivatePart(p.State.Modules[hash])
	stored := p.State.Modules[hash].With(private)
	file := state.ModuleFile(hash)
	return render.Module{
		Module:     spec.ParseModule(file, []byte(stored.Manifest), faults),
		Folder:     file,
		Blobs:      stored.Blobs,
		Incomplete: !whole,
		WhyPrivate: func(name string) string {
			if private.Has(name) || name == render.ManifestName && private.Manifest != "" {
				return "it was in that release"
			}
			return ""
		},
		Read: func(name string) ([]byte, error) {
			if content, found := stored.Files[name]; found || !whole {
				return content, nil
			}
			return nil, fmt.Errorf("the release didn't keep the file %q", name)
		},
	}
}
