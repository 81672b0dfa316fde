package render

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Rendered is a declaration, and what goes with it.
type Rendered struct {
	resource.Declaration
	// Blobs has the content of the files that aren't inline.
	Blobs map[digest.Digest][]byte
	Wants
	Data Data
	// Once is by the steps' ids.
	Once map[string]OnceFacts
	// Provisional means that something stands in for a key or a certificate that doesn't exist yet.
	Provisional bool
	// Notes are about this node, and Warnings about modules.
	Notes, Warnings []string
	// WhyPrivate has a reason for each file whose content is private, by its id. Private is where their content is from.
	WhyPrivate map[string]string
	Private    PrivateOrigins
	// Incomplete means that blanks stand for some private files, so the node must not be given this.
	Incomplete bool

	sources []source
	// onceJobs are the ids of the `once` jobs that this node runs.
	onceJobs []string
}

// Wants are what a node needs from the state, whether or not it is there yet.
type Wants struct {
	Secrets                []state.Secret
	Certificate, Authority bool
}

// node is a declaration being made.
type node struct {
	*machine
	fleet  *Fleet
	faults *yamldoc.Faults
	out    Rendered
	// sources[i] is where out.Resources[i] was written.
	sources []*yamldoc.Node
	// origins are those of the modules' own files.
	origins []fileOrigin
	// definitions are those of the modules' own resources, by their ids.
	definitions map[string]definition
	// aliases map an id in restart_on to the resources that it stands for, if that isn't just the one.
	aliases map[string][]string
	// dataRules has the modules that don't opt out of backups.
	dataRules map[spec.Name]*resource.DataRules
	// rules is the machine's rule set, if it has one.
	rules                string
	withLeavingConsumers bool
}

// Outline changes when the declaration does, other than in its images' digests and the engine's names for its volumes.
func (r Rendered) Outline() string {
	hash := digest.Canonical.Digester()
	for _, resource := range r.Resources {
		text, _ := withoutOnceHashes(resource.WithVolumeNames(nil)).MarshalJSON() // it can't fail
		if image, _ := resource.Image(); image.Digest != "" {
			text = bytes.Replace(text, []byte(image.String()), []byte(image.Name+"@"), 1)
		}
		_, _ = hash.Hash().Write(text)
	}
	return hash.Digest().Encoded()[:16]
}

// Node renders one node. If it can't be rendered with the consumers that are leaving, whose
// values may be out of date, it does without them.
func (f *Fleet) Node(name spec.Name, faults *yamldoc.Faults) Rendered {
	var first, second yamldoc.Faults
	rendered := f.render(name, true, &first)
	if len(first) > 0 && f.machines[name].hasLeavingConsumers {
		without := f.render(name, false, &second)
		if len(second) == 0 {
			warning := fmt.Sprintf("node %s drops the consumers that are leaving before they have stopped, because with them: %s",
				name, first[0].Message)
			without.Warnings = append(without.Warnings, warning)
			return without
		}
		first = second
	}
	*faults = append(*faults, first...)
	return rendered
}

func (f *Fleet) render(name spec.Name, withLeavingConsumers bool, faults *yamldoc.Faults) Rendered {
	n := &node{
		machine:              f.machines[name],
		fleet:                f,
		faults:               faults,
		withLeavingConsumers: withLeavingConsumers,
		definitions:          map[string]definition{},
		aliases:              map[string][]string{},
		dataRules:            map[spec.Name]*resource.DataRules{},
		out: Rendered{
			Declaration: resource.Declaration{
				Version:   resource.Version,
				Project:   string(f.Project.Name),
				Node:      string(name),
				Root:      f.Facts[name].Root,
				Modules:   map[string]resource.Module{},
				Resources: []resource.Resource{},
				Reserved:  f.mesh.Reserved,
			},
			Blobs:      map[digest.Digest][]byte{},
			WhyPrivate: map[string]string{},
			Private:    PrivateOrigins{},
			Data:       newData(),
		},
	}
	n.addNames()
	n.rules = n.ruleSet()
	// The filter comes as late as it may, so that a module before it can install nftables.
	guarded := max(0, slices.IndexFunc(n.instances, (*instance).needsFilter))
	for place, i := range n.instances {
		if place == guarded && n.rules != "" && n.Root == "" {
			n.add(i.module.Source, resource.Resource{ID: resource.FilterID, Body: &resource.Filter{Rules: n.rules}})
		}
		n.install(i)
	}
	n.addBackups()
	n.markPrivate()
	n.limitReplicas()
	n.guardWorkloads()
	n.warnOfUnfiltered()
	n.crossCheck()
	n.settleOnce()
	n.dropUnusedNames()
	return n.out
}

func (n *node) addNames() {
	names := &resource.Names{Hosts: n.fleet.mesh.Hosts}
	if n.overlay == nil {
		names.Direct = mesh.NameOf(n.name)
	}
	n.add(&yamldoc.Node{}, resource.Resource{ID: resource.NamesID, Body: names})
}

// dropUnusedNames removes the hosts entries if no resource can read them, so that an emptied
// machine is left as it was found. Under a root, only containers read them.
func (n *node) dropUnusedNames() {
	if !slices.ContainsFunc(n.out.Resources[1:], func(r resource.Resource) bool {
		return n.Root == "" || r.NeedsEngine() || slices.Contains(r.RestartOn, resource.NamesID)
	}) {
		n.out.Resources = n.out.Resources[1:]
	}
}

func (n *node) install(i *instance) {
	own := i.settings
	own.read = slices.Clone(own.read)
	m := &installer{node: n, filler: &filler{instance: i, faults: n.faults, settings: &own}}
	declared := resource.Module{
		Version:    i.module.Version.String(),
		Timeout:    i.module.Timeout,
		RetryCount: i.module.RetryCount,
		Needs:      i.module.Needs,
	}
	if !i.module.Revert {
		declared.Irreversible = true
		// Bringing an earlier name back would start a second server on the same volumes.
		declared.Prerequisites = append(i.prerequisites(), i.formerNames()...)
	}
	n.out.Modules[string(i.Module)] = declared
	m.addGenerated()
	phases := m.phaseSteps()
	m.addPhases(phases, resource.PreInstall)
	if n.overlay != nil && n.overlay.instance == i {
		m.addOverlay()
	}
	for place, entry := range i.module.Install {
		m.tracked(entry, func() { m.addEntry(place, entry) })
	}
	m.addPhases(phases, resource.PhaseNames[1:]...)
	m.addProbes()
	m.addData()
	m.addDataRules()
	m.checkPortsRead()
	m.noteImpliedListens()
	m.warnOfExposed()
	m.checkIgnoredKeys()
	if i.module.Incomplete { // a private template may be what reads a setting
		n.out.Incomplete = true
		return
	}
	own.refuseUnread(n.faults)
}

// addEntry adds the resource at a place in the module's install.
func (m *installer) addEntry(place int, entry *yamldoc.Node) {
	m.place = place
	item := spec.DecodeResource(m.fillResource(entry), m.node.faults)
	if item == nil {
		// Its id still exists for those that follow it.
		m.add(entry, resource.Resource{ID: m.Qualify(textOf(entry.Get("id"))), Body: &resource.Run{}})
		return
	}
	m.add(item.Head().Source, m.declare(item))
	if file, isFile := item.(*spec.File); isFile {
		m.notePrivacy(place, file, m.out.Resources[len(m.out.Resources)-1])
	}
}

func (n *node) add(source *yamldoc.Node, resource resource.Resource) {
	n.out.Resources = append(n.out.Resources, resource)
	n.sources = append(n.sources, source)
}

func textOf(n *yamldoc.Node) string {
	if n == nil {
		return ""
	}
	return n.Text
}
