package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// OnceFacts are what a plan needs to know of a `once` step. The node isn't told.
type OnceFacts struct {
	// Module is the one that the step's instance is of.
	Module spec.Name
	// Command is the same for the copies that one run can stand for, if they have one scope too.
	Command string
	// Databases are those of the scope that a provider's login tells from all others.
	Databases []string
	// FormerScopes are those that it had before renames.
	FormerScopes []string
	// Providers are the modules that may hold its data, beside its own.
	Providers []spec.Instance
}

// definition is what a resource was rendered from, less all that is the node's own.
type definition struct {
	instance *instance
	entry    *yamldoc.Node
	// settings, provisions and sources are those that rendering it read.
	settings   []string
	provisions []spec.Name
	sources    []source
}

// tracked renders one entry of a module's install, and notes what that read.
func (m *installer) tracked(entry *yamldoc.Node, add func()) {
	settings := len(m.settings.read)
	sources := len(m.out.sources)
	m.provisionsRead = nil
	add()
	m.definitions[m.out.Resources[len(m.out.Resources)-1].ID] = definition{
		instance:   m.instance,
		entry:      entry,
		settings:   m.settings.read[settings:],
		provisions: m.provisionsRead,
		sources:    m.out.sources[sources:],
	}
}

// settleOnce gives each `once` step its scope, its version and its place. It comes after the checks, which go by the order as written.
func (n *node) settleOnce() {
	steps := slices.DeleteFunc(slices.Clone(n.out.Resources), func(r resource.Resource) bool { return r.Once() == nil })
	if len(steps) == 0 {
		return
	}
	byID := map[string]resource.Resource{}
	for _, r := range n.out.Resources {
		byID[r.ID] = r
	}
	n.out.Once = map[string]OnceFacts{}
	for _, step := range steps {
		n.refuseServingContainer(step, byID)
		n.hoist(step, byID)
		scopes, databases := n.scopesOf(step)
		*step.Once() = resource.Once{Scope: scopes[0], Version: n.versionOf(step, byID)}
		n.out.Once[step.ID] = OnceFacts{
			Module:       n.definitions[step.ID].instance.Use.Module,
			Command:      shortHash(n.describe(step)),
			Databases:    databases,
			FormerScopes: scopes[1:],
			Providers:    n.definitions[step.ID].instance.dataProviders(),
		}
	}
	// The version stands for what a step follows, so that no repair of that makes the step due.
	for i, r := range n.out.Resources {
		if r.Once() != nil {
			n.out.Resources[i].RestartOn = nil
		}
	}
}

func (n *node) refuseServingContainer(step resource.Resource, byID map[string]resource.Resource) {
	if host, exists := byID[step.Runs()[0].Container]; exists && takesTraffic(host) {
		n.faults.Addf(n.definitions[step.ID].entry.Where("container"),
			"%s would take traffic before a `once` step could run in it; give the step an image instead", host.ID)
	}
}

func takesTraffic(container resource.Resource) bool {
	return len(container.Ports()) > 0 || container.ListensOnMachine()
}

// hoist moves a step ahead of its module's containers that must wait for it, along with what it may need.
func (n *node) hoist(step resource.Resource, byID map[string]resource.Resource) {
	end := slices.IndexFunc(n.out.Resources, func(r resource.Resource) bool { return r.ID == step.ID }) + 1
	var ahead, behind []resource.Resource
	isBehind := map[string]bool{}
	for _, r := range n.out.Resources[:end-1] {
		follows := slices.ContainsFunc(r.RestartOn, func(id string) bool { return isBehind[id] })
		switch {
		case r.Module() != step.Module(), r.Once() != nil, r.ID == step.Runs()[0].Container:
		case resource.Is[*resource.Container](r):
			isBehind[r.ID] = follows || !supports(r, step, byID)
		case r.OnlyRuns(), resource.Is[*resource.Service](r):
			isBehind[r.ID] = len(behind) > 0 // it may need the container before it
		}
		if isBehind[r.ID] {
			behind = append(behind, r)
		} else {
			ahead = append(ahead, r)
		}
	}
	copy(n.out.Resources, slices.Concat(ahead, []resource.Resource{step}, behind))
}

// supports reports whether a container that is listed before a step is one that the step needs, such as the module's own database.
func supports(container, step resource.Resource, byID map[string]resource.Resource) bool {
	image, _ := container.Image()
	own, _ := step.Image()
	if host, exists := byID[step.Runs()[0].Container]; exists {
		own, _ = host.Image()
	}
	return image.Name != own.Name && (!takesTraffic(container) || slices.Contains(step.RestartOn, container.ID))
}

// scopesOf returns a hash of the data that a step works on, as far as the wiring tells. The further ones are what
// that hash was before a module or a node was renamed.
func (n *node) scopesOf(step resource.Resource) (scopes, databases []string) {
	defined := n.definitions[step.ID]
	i := defined.instance
	_, name := resource.SplitID(step.ID)
	// Each part has its present form first.
	parts := [][]string{{string(i.Use.Module)}, {name}}
	if i.Use.Module == i.Module { // its folder may have been renamed with it
		parts[0] = append(parts[0], i.formerNames()...)
	}
	bindings := i.dataBindings(defined.provisions)
	for _, b := range bindings {
		var login string
		switch {
		case b.granted():
			login = " " + string(b.login)
		case b.provider == nil: // a record has one key, so only a stated login sets a copy apart
			login = " " + string(i.Use.Login)
		}
		var forms []string
		for _, provider := range n.fleet.namesOf(b.Provider) {
			forms = append(forms, fmt.Sprint(provider, " ", n.fleet.State.Nodes[b.Provider.Node].Replaced)+login)
		}
		if b.granted() {
			databases = append(databases, forms[0])
		}
		parts = append(parts, forms)
	}
	// With no login to go by, two instances of a module may differ in anything.
	if len(databases) == 0 {
		parts = append(parts, append([]string{string(i.Module)}, i.formerNames()...))
	}
	if own := n.fleet.State.Nodes[n.name]; !slices.ContainsFunc(bindings, (*binding).hasKey) && n.keepsOwnData(step) {
		parts = append(parts, []string{fmt.Sprint(n.name, " ", own.Replaced), fmt.Sprint(cmp.Or(own.RenamedFrom, n.name), " ", own.Replaced)})
	}
	return hashesOf(parts, nil), databases
}

// namesOf returns an instance, and then what it has been called.
func (f *Fleet) namesOf(at spec.Instance) (names []spec.Instance) {
	known := f.State.Nodes[at.Node]
	for _, node := range slices.Compact([]spec.Name{at.Node, cmp.Or(known.RenamedFrom, at.Node)}) {
		for _, module := range append([]spec.Name{at.Module}, known.FormerNames(at.Module)...) {
			names = append(names, spec.Instance{Node: node, Module: module})
		}
	}
	return names
}

// hashesOf returns one for each way to choose a form of every part, after those that are chosen.
func hashesOf(parts [][]string, chosen []string) (hashes []string) {
	if len(parts) == 0 {
		return []string{shortHash(chosen...)}
	}
	for _, form := range slices.Compact(parts[0]) {
		hashes = append(hashes, hashesOf(parts[1:], append(slices.Clip(chosen), form))...)
	}
	return hashes
}

// dataProviders returns those that the instance logs in to, or else all but its proxy.
func (i *instance) dataProviders() (providers []spec.Instance) {
	for _, b := range i.dataBindings(nil) {
		if b.provider != nil {
			providers = append(providers, b.Provider)
		}
	}
	return providers
}

// hasKey reports whether the consumer logs in to its provider.
func (b *binding) hasKey() bool { return b.granted() || b.provider == nil }

// dataBindings returns those that may lead to a step's database. read are the provisions that the step names.
func (i *instance) dataBindings(read []spec.Name) []*binding {
	var all, named, keyed []*binding
	for _, provision := range slices.Sorted(maps.Keys(i.bindings)) {
		b := i.bindings[provision]
		if provision == routeProvision {
			continue
		}
		all = append(all, b)
		if slices.Contains(read, provision) {
			named = append(named, b)
		}
		if b.hasKey() || slices.Contains(read, provision) {
			keyed = append(keyed, b)
		}
	}
	switch {
	case slices.ContainsFunc(named, (*binding).hasKey):
		return slices.DeleteFunc(named, func(b *binding) bool { return !b.hasKey() })
	case len(keyed) > 0:
		return keyed
	default:
		return all
	}
}

// keepsOwnData reports whether a step, or a container of its module that starts before it, writes a named volume.
func (n *node) keepsOwnData(step resource.Resource) bool {
	for _, r := range n.out.Resources {
		writes := slices.ContainsFunc(r.Volumes(), func(v resource.Volume) bool { return v.Named() && !v.ReadOnly() })
		if r.ID == step.ID {
			return writes
		}
		if writes && r.Module() == step.Module() && resource.Is[*resource.Container](r) {
			return true
		}
	}
	return false
}

// versionOf returns a hash of a step's definition, and of those of all that it follows or runs in.
func (n *node) versionOf(step resource.Resource, byID map[string]resource.Resource) string {
	var parts []string
	ids := []string{step.ID}
	for next := 0; next < len(ids); next++ {
		r, exists := byID[ids[next]]
		if !exists {
			continue
		}
		parts = append(parts, n.describe(r))
		needed := slices.Clone(r.RestartOn)
		if run, isRun := r.Body.(*resource.Run); isRun {
			needed = append(needed, run.Container)
		}
		for _, id := range needed {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return shortHash(slices.DeleteFunc(parts, func(part string) bool { return part == "" })...)
}

// describe returns "" for what Outfit generated, and for a private file, whose hash would let its content be guessed.
func (n *node) describe(r resource.Resource) string {
	defined, written := n.definitions[r.ID]
	if !written || n.out.WhyPrivate[r.ID] != "" {
		return ""
	}
	image, _ := r.Image()
	keys := func(key string) bool { return key != "renamed_from" && !yamldoc.IsExtension(key) }
	parts := []string{string(image.Digest)}
	for _, pair := range slices.SortedFunc(slices.Values(defined.entry.Only(keys).Entries()), byKey) {
		parts = append(parts, pair.Key, pair.Value.Flow())
	}
	settings := settings{values: defined.instance.settings.values}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(defined.settings))) {
		value, _ := settings.get(path) // rendering has reported any failure
		parts = append(parts, value.Flow())
	}
	for _, file := range defined.sources {
		parts = append(parts, digest.FromBytes(file.content).String())
	}
	return shortHash(parts...)
}

func byKey(a, b yamldoc.Pair) int { return cmp.Compare(a.Key, b.Key) }

func shortHash(parts ...string) string {
	return digest.FromString(fmt.Sprintf("%q", parts)).Encoded()[:16]
}

// withoutOnceHashes returns r as an outline has it, since a version covers the images' digests.
func withoutOnceHashes(r resource.Resource) resource.Resource {
	if run, isRun := r.Body.(*resource.Run); isRun && run.Once != nil {
		blank := *run
		blank.Once = &resource.Once{}
		r.Body = &blank
	}
	return r
}
