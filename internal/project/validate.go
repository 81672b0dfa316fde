package project

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/admin"
)

const (
	// placeholderAddress fills ${node:address} while validating, which must work offline.
	placeholderAddress = "192.0.2.1"
	loopback           = "127.0.0.1"
)

// Place works out Placement from Modules.
func (p *Project) Place(faults *yamldoc.Faults) {
	manifests := manifestsOf(p.Modules)
	for _, name := range p.Unread {
		manifests[name] = nil
	}
	p.Placement = wiring.Place(p.Spec, manifests, p.stateForPlacing(), faults)
}

func manifestsOf(modules map[spec.Name]render.Module) map[spec.Name]*spec.Module {
	manifests := map[spec.Name]*spec.Module{}
	for name, module := range modules {
		manifests[name] = module.Module
	}
	return manifests
}

// Validate checks the project as a whole, once it has its Modules, and places them.
func (p *Project) Validate(faults *yamldoc.Faults) {
	for name, module := range p.Modules {
		module.WhyPrivate = p.PrivacyIn(module.Path)
		p.Modules[name] = module
	}
	p.Place(faults)
	p.followRenames(faults)
	p.renderAll(faults)
	onANode := map[spec.Name]bool{}
	for name := range p.Spec.Nodes {
		for _, instance := range p.Placement.Nodes[name] {
			onANode[instance.Use.Module] = true
		}
		p.checkNodeSettings(name, faults)
	}
	for name, module := range p.Modules {
		if !onANode[name] {
			render.Alone(name, module, p.Spec.Settings[name], faults)
		}
	}
	p.checkRoots(faults)
	p.checkNamedFiles(faults)
	p.checkAttestations(faults)
	p.checkAdmins(faults)
	p.loadSigners(faults)
	p.loadVEX(faults)
	p.checkImages(faults)
}

// Inputs returns what rendering reads, with the facts that are known without contacting a node.
func (p *Project) Inputs() render.Inputs {
	facts := map[spec.Name]render.Facts{}
	for name, node := range p.Spec.Nodes {
		last := p.State.Nodes[name].Location
		found := state.Location{
			Written:  cmp.Or(string(node.Address), string(node.SSH)),
			Host:     string(node.Address),
			SSHPorts: last.SSHPorts,
		}
		if node.Local {
			found.Host = cmp.Or(found.Host, loopback)
		}
		found.Address = resource.ParseIP(found.Host)
		if !found.Address.IsValid() && last.Written == found.Written {
			found = last
		}
		facts[name] = render.Facts{Root: p.Path(node.Root), Location: found}
	}
	return render.Inputs{Project: p.Spec, Modules: p.Modules, Placement: p.Placement, State: p.State, Facts: facts, Past: p.past}
}

// Wiring is render.New for work that stays offline, where a node's address may not be known.
func (p *Project) Wiring(faults *yamldoc.Faults) *render.Fleet {
	in := p.Inputs()
	for name, facts := range in.Facts {
		facts.Host = cmp.Or(facts.Host, placeholderAddress)
		in.Facts[name] = facts
	}
	return render.New(in, faults)
}

// Uses is what a node's declaration has, whatever the node's facts and the images' digests.
type Uses struct {
	// Images are names at the gate.
	Images  []string
	Private render.PrivateOrigins
}

func usesOf(rendered render.Rendered) Uses {
	uses := Uses{Private: rendered.Private}
	for _, image := range resource.Images(rendered.Resources) {
		uses.Images = append(uses.Images, image.Name)
	}
	return uses
}

func (p *Project) renderAll(faults *yamldoc.Faults) {
	type findings struct {
		wants    render.Wants
		uses     Uses
		warnings []string
		faults   yamldoc.Faults
	}
	wiring := p.Wiring(faults)
	names := p.NodeNames()
	all := parallel.Map(names, runtime.GOMAXPROCS(0), func(name spec.Name) findings {
		var faults yamldoc.Faults
		rendered := wiring.Node(name, &faults)
		return findings{rendered.Wants, usesOf(rendered), rendered.Warnings, faults}
	})
	p.Wants = map[spec.Name]render.Wants{}
	p.Uses = map[spec.Name]Uses{}
	p.Warnings = slices.Clone(wiring.Warnings)
	p.Switches = nil
	for _, unasked := range wiring.Switches {
		p.Switches = append(p.Switches, unasked.Fault)
	}
	for i, found := range all {
		p.Wants[names[i]] = found.wants
		p.Uses[names[i]] = found.uses
		p.Warnings = append(p.Warnings, found.warnings...)
		*faults = append(*faults, found.faults...)
	}
}

func (p *Project) checkNodeSettings(node spec.Name, faults *yamldoc.Faults) {
	for _, pair := range p.Spec.Nodes[node].Source.Get("settings").Entries() {
		mayBeUsed := slices.ContainsFunc(p.Placement.Nodes[node], func(placed *wiring.Placed) bool {
			unread := p.Modules[placed.Use.Module].Module == nil
			return string(placed.Module) == pair.Key || unread
		})
		if !mayBeUsed && !yamldoc.IsExtension(pair.Key) {
			faults.Addf(pair.At, "these settings would do nothing: the module %s is not on node %s", pair.Key, node)
		}
	}
}

// checkAdmins tries each key with those before it, since not all kinds go together.
func (p *Project) checkAdmins(faults *yamldoc.Faults) {
	var keys []string
	for _, stated := range p.Spec.Admins {
		if stated.Key == "" {
			continue
		}
		if _, err := admin.Seal("", append(keys, stated.Key)); err != nil {
			faults.Addf(stated.At, "%v", err)
		} else {
			keys = append(keys, stated.Key)
		}
	}
}

// checkRoots refuses nodes that would undo each other's work.
func (p *Project) checkRoots(faults *yamldoc.Faults) {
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

func (p *Project) checkNamedFiles(faults *yamldoc.Faults) {
	exists := func(source *yamldoc.Node, key string, path spec.LocalPath) {
		if _, err := os.Stat(p.Path(path)); path != "" && err != nil {
			faults.Addf(source.Where(key), "%s: %v", path, errors.Unwrap(err))
		}
	}
	exists(p.Spec.Source, "ssh_config", p.Spec.SSHConfig)
	for _, registry := range p.Spec.Registries {
		exists(registry.Source, "ca_file", registry.CAFile)
	}
}
