// Package render makes nodes' declarations from modules, settings, state and facts.
// Equal inputs give equal bytes, and no input is modified.
package render

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Module is a module and the files in its folder.
type Module struct {
	*spec.Module
	// Folder is where the module is, as messages show it.
	Folder string
	// Path is the absolute path of its folder, unless it is built in.
	Path string
	// Read returns one of the module's files, and never anything outside the module.
	Read func(name string) ([]byte, error)
	// Sources returns the names that Read has been given so far. Only a module with a Path has it.
	Sources func() []string
	// Blobs are the files of an earlier release that only the nodes still have.
	Blobs map[string]digest.Digest
	// WhyPrivate says what makes one of its files private, apart from its content and its use, or returns "". It may be nil.
	WhyPrivate func(name string) string
	// Incomplete means that it is from an earlier release, and has blanks for its private files.
	Incomplete bool
}

// ImageName returns the name at the gate of one of a module's images.
func ImageName(module spec.Name, key spec.ImageUse) string {
	return path.Join(string(module), string(key))
}

// Facts are what is known of a node beyond the files.
type Facts struct {
	// Root is the absolute path of the node's root, if it has one.
	Root string
	state.Location
	// Busy are the ports that something other than Outfit's containers holds.
	Busy []resource.Socket
	// Absent means that the node isn't enrolled and isn't about to be, so nothing can be sealed to it.
	Absent bool
}

// Inputs are all that rendering reads.
type Inputs struct {
	Project *spec.Project
	// Modules that are missing are left out: reporting them is the loader's job.
	Modules   map[spec.Name]Module
	Placement wiring.Fleet
	State     state.State
	Facts     map[spec.Name]Facts
	// Digests pins images by their name at the gate. One that is missing stays
	// unpinned, and a node refuses such a declaration.
	Digests map[string]digest.Digest
	// Past is set for a rollback, and has every node.
	Past map[spec.Name]Past
}

// Fleet is what the nodes' declarations share: addresses, ports and bindings. Rendering
// changes none of that, so nodes can be rendered at once.
type Fleet struct {
	Inputs
	Warnings []string
	// Switches are the placement's, and those of logins and of unencrypted traffic.
	Switches []wiring.Switch

	names     []spec.Name
	machines  map[spec.Name]*machine
	instances map[spec.Instance]*instance
	mesh      *mesh.Mesh
	passwords map[state.Account]state.Password
	// localPorts are those of all the local nodes.
	localPorts map[resource.Socket]bool
	// backupHosts are the nodes that keep another's backups.
	backupHosts map[spec.Name]bool
	// overruns has the error of each template that went past a limit, by its file, so that no further node waits for it.
	overruns sync.Map
}

// machine is a node's part of a Fleet.
type machine struct {
	Facts
	name      spec.Name
	config    spec.Node
	instances []*instance
	// partial means that modules are missing, so absence proves nothing.
	partial bool
	// overlay is set if the node is on the overlay.
	overlay *overlay
	// explicitPorts are the ports that are published as written, and that no listen guards.
	explicitPorts       []explicitPort
	hasLeavingConsumers bool
}

// instance is a module on a node.
type instance struct {
	*wiring.Placed
	fleet   *Fleet
	machine *machine
	module  Module
	// settings are copied for each rendering, which notes those that it reads.
	settings settings
	listens  []*listen
	// places is nil until ports have been assigned.
	places   *spec.Places
	assigned bool
	bindings map[spec.Name]*binding
	// consumersOf has the bindings to it, by provision.
	consumersOf map[spec.Name][]*binding
	// logins are those that it grants to the consumers that the project has.
	logins map[spec.Login]bool
	// served has a nil for what is still being filled.
	served map[spec.Name]*yamldoc.Node
}

// New works out what the nodes share.
func New(in Inputs, faults *yamldoc.Faults) *Fleet {
	f := &Fleet{
		Inputs:    in,
		Switches:  slices.Clone(in.Placement.Switches),
		names:     slices.Sorted(maps.Keys(in.Project.Nodes)),
		machines:  map[spec.Name]*machine{},
		instances: map[spec.Instance]*instance{},
	}
	for _, name := range f.names {
		f.addMachine(name, faults)
	}
	f.joinMesh(faults)
	f.findLocalPorts()
	f.findBackupHosts()
	for _, name := range f.names {
		f.assignPorts(f.machines[name], faults)
		f.checkAllowances(f.machines[name], faults)
	}
	f.bind(faults)
	return f
}

func (f *Fleet) addMachine(name spec.Name, faults *yamldoc.Faults) {
	m := &machine{Facts: f.Facts[name], name: name, config: f.Project.Nodes[name]}
	f.machines[name] = m
	for _, placed := range f.Placement.Nodes[name] {
		module, loaded := f.of(name).Modules[placed.Use.Module]
		m.partial = m.partial || !loaded
		if !loaded {
			continue
		}
		i := &instance{
			Placed:      placed,
			fleet:       f,
			machine:     m,
			module:      module,
			settings:    newSettings(placed.Module, module.Settings, faults, f.of(name).Settings[placed.Module], m.config.Settings[placed.Module]),
			bindings:    map[spec.Name]*binding{},
			consumersOf: map[spec.Name][]*binding{},
			served:      map[spec.Name]*yamldoc.Node{},
			logins:      map[spec.Login]bool{},
		}
		if m.config.Source != nil {
			i.settings.requireAll(m.config.Source.At, name, faults)
		}
		m.instances = append(m.instances, i)
		f.instances[placed.Instance] = i
	}
}

// each visits the instances in a fixed order.
func (f *Fleet) each(visit func(*instance)) {
	for _, name := range f.names {
		for _, i := range f.machines[name].instances {
			visit(i)
		}
	}
}

func (f *Fleet) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// Alone checks a module that no node uses, as far as that can be done without one.
func Alone(name spec.Name, module Module, projectSettings *yamldoc.Node, faults *yamldoc.Faults) {
	const node = "node"
	placed := &wiring.Placed{Instance: spec.Instance{Node: node, Module: name}, Use: spec.ModuleUse{Name: name, Module: name}}
	f := New(Inputs{
		Project:   &spec.Project{Settings: map[spec.Name]*yamldoc.Node{name: projectSettings}, Nodes: map[spec.Name]spec.Node{node: {}}},
		Modules:   map[spec.Name]Module{name: module},
		Placement: wiring.Fleet{Nodes: map[spec.Name][]*wiring.Placed{node: {placed}}, Partial: true},
		Facts:     map[spec.Name]Facts{node: {Location: state.Location{Host: "127.0.0.1"}}},
	}, faults)
	f.machines[node].partial = true
	f.Node(node, faults)
}

func sortedNames[K ~string, V any](m map[K]V) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		names = append(names, string(name))
	}
	return names
}
