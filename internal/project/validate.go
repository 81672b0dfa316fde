package project

import (
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/wire"
)

// standInAddress fills ${node:address} while validating, which must work offline.
const standInAddress = "192.0.2.1"

// Place works out Placement from Modules.
func (p *Project) Place(faults *document.Faults) {
	manifests := map[spec.Name]*spec.Module{}
	for name, module := range p.Modules {
		manifests[name] = module.Module
	}
	for _, name := range p.Unread {
		manifests[name] = nil
	}
	p.Placement = wire.Place(p.Spec, manifests, faults)
}

// Validate checks the project as a whole, once it has its Modules, and places them.
func (p *Project) Validate(faults *document.Faults) {
	p.Place(faults)
	onANode := map[spec.Name]bool{}
	for name, node := range p.Spec.Nodes {
		modules := p.Placement.Order(name)
		for _, module := range modules {
			onANode[module] = true
		}
		unknown := slices.ContainsFunc(modules, func(module spec.Name) bool { return p.Modules[module].Module == nil })
		for _, pair := range node.Source.Get("settings").Entries() {
			if !slices.Contains(modules, spec.Name(pair.Key)) && !document.IsExtension(pair.Key) && !unknown {
				faults.Addf(pair.At, "these settings would do nothing: the module %s is not on node %s", pair.Key, name)
			}
		}
		p.Render(name, render.Facts{Root: p.Path(node.Root), Address: func() (string, error) { return standInAddress, nil }}, faults)
	}
	for name, module := range p.Modules {
		if !onANode[name] {
			render.Alone(name, module, p.Spec.Settings[name], faults)
		}
	}
	p.checkRoots(faults)
	p.checkNamedFiles(faults)
	p.loadSigners(faults)
	p.resolveImages(faults)
}

// Render returns a node's declaration.
func (p *Project) Render(node spec.Name, facts render.Facts, faults *document.Faults) render.Rendered {
	return render.Node(p.Spec, p.Modules, node, p.Placement.Order(node), facts, faults)
}

// checkRoots refuses nodes that would undo each other's work.
func (p *Project) checkRoots(faults *document.Faults) {
	places := map[string]spec.Name{}
	for _, name := range slices.Sorted(maps.Keys(p.Spec.Nodes)) {
		node := p.Spec.Nodes[name]
		place := "ssh " + string(node.SSH)
		if node.Local {
			place = p.Path(node.Root)
		} else if node.SSH == "" {
			continue
		}
		if place == "/" {
			faults.Addf(node.Source.Where("root"), "leave root out to manage the whole machine")
		}
		if other, taken := places[place]; taken {
			faults.Addf(node.Source.At, "the nodes %s and %s are the same machine", other, name)
		}
		places[place] = name
	}
}

func (p *Project) checkNamedFiles(faults *document.Faults) {
	exists := func(source *document.Node, key string, path spec.LocalPath) {
		if _, err := os.Stat(p.Path(path)); path != "" && err != nil {
			faults.Addf(source.Where(key), "%s: %v", path, errors.Unwrap(err))
		}
	}
	exists(p.Spec.Source, "ssh_config", p.Spec.SSHConfig)
	for _, registry := range p.Spec.Registries {
		exists(registry.Source, "ca_file", registry.CAFile)
	}
}
