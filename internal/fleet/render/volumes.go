package render

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// Data is what a node's modules say of their data. A plan uses it, and the node isn't told.
type Data struct {
	Renames volume.Renames
	// Shared has, by module, the paths that someone else's containers may write too.
	Shared map[string][]string
	// Files has the path of each module's module.yaml.
	Files map[string]string
}

func newData() Data {
	return Data{
		Renames: volume.Renames{Modules: map[string][]string{}, Resources: map[string]string{}, Volumes: map[string]string{}},
		Shared:  map[string][]string{},
		Files:   map[string]string{},
	}
}

// WithVolumeNames returns the declaration with each resource's volumes under the given names in the engine.
func (r Rendered) WithVolumeNames(names map[string]resource.VolumeNames) Rendered {
	r.Resources = slices.Clone(r.Resources)
	for i, item := range r.Resources {
		r.Resources[i] = item.WithVolumeNames(names[item.ID])
	}
	return r
}

// RenamedFrom notes the id that a resource had.
func (m *installer) RenamedFrom(head *spec.Header, former spec.ID) {
	if former != "" {
		m.out.Data.Renames.Resources[m.Qualify(string(head.ID))] = string(former)
	}
}

// formerNames returns the module's earlier names on its node.
func (i *instance) formerNames() []string {
	var names []string
	for _, name := range i.fleet.State.Nodes[i.Node].FormerNames(i.Module) {
		names = append(names, string(name))
	}
	return names
}

// addData comes once the module's resources are declared.
func (m *installer) addData() {
	module := string(m.Module)
	data := m.out.Data
	data.Renames.Modules[module] = m.formerNames()
	if source := m.module.Source; source != nil {
		data.Files[module] = source.At.File
	}
	for _, access := range m.places.Accesses {
		if access.Shared {
			data.Shared[module] = append(data.Shared[module], string(access.Path))
		}
	}
	var mounted []string
	for _, r := range m.out.Resources {
		for _, mount := range r.Volumes() {
			if r.Module() == module && mount.Named() {
				mounted = append(mounted, mount.Source)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.module.Volumes)) {
		if !slices.Contains(mounted, string(name)) {
			m.node.faults.Addf(m.module.Source.Get("volumes").Where(string(name)),
				"this would do nothing: no container of %s mounts the volume %s%s", module, name, text.Suggest(string(name), mounted))
		}
		data.Renames.Volumes[module+"/"+string(name)] = string(m.module.Volumes[name].RenamedFrom)
	}
}
