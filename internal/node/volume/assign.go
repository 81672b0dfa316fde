package volume

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
)

// Renames are the earlier names of what a node declares.
type Renames struct {
	// Modules has all of each module's earlier names on the node.
	Modules map[string][]string
	// Resources has, by a resource's id, its earlier name within its module.
	Resources map[string]string
	// Volumes has, by a volume's Key, its earlier NAME or MODULE/NAME, or the path at which an image declared it.
	Volumes map[string]string
}

// lineage returns a module's name, and its earlier ones.
func (r Renames) lineage(module string) []string {
	return append([]string{module}, r.Modules[module]...)
}

// sameResource reports whether a wanted mount's resource is the one that had an earlier mount.
func (r Renames) sameResource(wanted, earlier Mount) bool {
	_, name := resource.SplitID(wanted.Resource)
	_, earlierName := resource.SplitID(earlier.Resource)
	sameName := earlierName != "" && (earlierName == name || earlierName == r.Resources[wanted.Resource])
	return sameName && slices.Contains(r.lineage(wanted.Module()), earlier.Module())
}

// samePlace is sameResource, at the same target.
func (r Renames) samePlace(wanted, earlier Mount) bool {
	return r.sameResource(wanted, earlier) && wanted.Target == earlier.Target
}

// anyMounts reports whether a mount of a wanted volume and one of a held volume go together.
func anyMounts(wanted Volume, held Held, match func(wanted, earlier Mount) bool) bool {
	return slices.ContainsFunc(wanted.Mounts, func(m Mount) bool {
		return slices.ContainsFunc(held.mounts(), func(earlier Mount) bool { return match(m, earlier) })
	})
}

// names reports whether the declaration says that a held volume is the wanted one.
func (r Renames) names(wanted Volume, held Held) bool {
	from := r.Volumes[wanted.Key()]
	switch {
	case held.Key() == from:
		return true
	case !slices.Contains(r.lineage(wanted.Module), held.Module):
		// A volume that came from another module goes back there in a rollback.
		return held.InUse && slices.Contains(held.Former, wanted.Key())
	case held.Name == wanted.Name, held.Name == from, slices.Contains(held.Former, wanted.Key()):
		return true
	case wanted.Implicit && held.Implicit:
		return anyMounts(wanted, held, r.samePlace)
	default:
		return strings.HasPrefix(from, "/") && held.Implicit && anyMounts(wanted, held, func(m, earlier Mount) bool {
			return r.sameResource(m, earlier) && string(earlier.Target) == from
		})
	}
}

// implies reports whether a volume only gains a name, or loses it, and stays where it is mounted.
func (r Renames) implies(wanted Volume, held Held) bool {
	return wanted.Implicit != held.Implicit && anyMounts(wanted, held, r.samePlace)
}

// Assigned is a declared volume, with the Source that it gets.
type Assigned struct {
	Volume
	// Found is what the node has there now.
	Found Held
	// Spare is the name for a new volume with newer data, if Found was left behind.
	Spare string
}

// Assignment is where all of a node's declared volumes lie.
type Assignment struct {
	Volumes   []Assigned
	inventory Inventory
	renames   Renames
	resources []resource.Resource
	namer     Namer
}

// Assign gives each volume of some resources the engine's volume that has its data, or else a new one.
func Assign(resources []resource.Resource, inventory Inventory, renames Renames, namer Namer) Assignment {
	a := Assignment{inventory: inventory, renames: renames, resources: resources, namer: namer}
	wanted := Used(resources, inventory.ImageVolumes, namer)
	found := a.match(wanted)
	for i, v := range wanted {
		switch {
		case v.IsFolder():
			found[i] = inventory.Find(v.Source)
		case found[i].Source != "":
			v.Source = found[i].Source
		default:
			v.Source = a.unusedName(v.Source, wanted)
		}
		a.Volumes = append(a.Volumes, a.withCopy(Assigned{Volume: v, Found: found[i]}, wanted))
	}
	return a
}

// match returns the held volume for each wanted one, or a zero one. What the declaration names goes before what it implies.
func (a Assignment) match(wanted []Volume) []Held {
	declared := map[string]bool{}
	for _, v := range wanted {
		declared[v.Key()] = true
	}
	taken := map[string]bool{}
	found := make([]Held, len(wanted))
	for _, matches := range []func(Volume, Held) bool{a.renames.names, a.renames.implies} {
		for i, v := range wanted {
			if v.IsFolder() || found[i].InUse || found[i].HasData() {
				continue
			}
			held := a.latest(v, func(held Held) bool {
				unclaimed := !taken[held.Source] && (held.Key() == v.Key() || !declared[held.Key()])
				return unclaimed && matches(v, held)
			})
			if held.Source != "" {
				found[i] = held
				taken[held.Source] = true
			}
		}
	}
	return found
}

// latest returns the volume that v uses now, or else the most recently used of those that fit.
func (a Assignment) latest(v Volume, fits func(Held) bool) (best Held) {
	for _, held := range a.inventory.Held {
		switch {
		case held.IsFolder() || held.Compose || !fits(held):
		case held.InUse && held.Key() == v.Key():
			return held
		case best.Source != "" && held.Unreachable != best.Unreachable:
			if best.Unreachable {
				best = held
			}
		case best.Source == "" || held.isNewerThan(best):
			best = held
		}
	}
	return best
}

// unusedName returns a volume's default name, unless a renamed volume has kept that.
func (a Assignment) unusedName(standard string, wanted []Volume) string {
	name := standard
	isDeclared := func(v Volume) bool { return v.Source == name && name != standard }
	for n := 2; a.inventory.Find(name).Source != "" || slices.ContainsFunc(wanted, isDeclared); n++ {
		name = fmt.Sprintf("%s-%d", standard, n)
	}
	return name
}

// Names returns, by resource, the engine's names of the volumes that don't have their default ones.
func (a Assignment) Names() map[string]resource.VolumeNames {
	names := map[string]resource.VolumeNames{}
	for _, v := range a.Volumes {
		if v.IsFolder() || v.Source == a.namer(v.Module, v.Name) {
			continue
		}
		for _, m := range v.Mounts {
			if names[m.Resource] == nil {
				names[m.Resource] = resource.VolumeNames{}
			}
			names[m.Resource][v.Name] = v.Source
		}
	}
	return names
}

// Action is what a release does with a volume.
type Action string

// The actions. None deletes or copies anything.
const (
	// Create starts on a volume that is new or empty.
	Create Action = "create"
	// Rename goes on with a volume's data under another name.
	Rename Action = "rename"
	// Reuse starts on data that nothing uses now.
	Reuse Action = "reuse"
	// Leave stops using a volume, which stays on the node.
	Leave Action = "leave"
)

// Change is a line of a plan.
type Change struct {
	Action Action `json:"action"`
	// Kind is "volume", "folder" or "file", and Name its Label.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Module string `json:"module"`
	Source string `json:"source"`
	// From is the Label that a renamed volume had.
	From string `json:"from,omitempty"`
	Size Size   `json:"size"`
}

func newChange(action Action, v Volume, size Size) Change {
	return Change{Action: action, Kind: v.Kind(), Name: v.Label(), Module: v.Module, Source: v.Source, Size: size}
}

// Changes lists what happens to the volumes. changing are the resources that have a step.
func (a Assignment) Changes(changing []resource.Resource) []Change {
	hasStep := func(m Mount) bool {
		return slices.ContainsFunc(changing, func(r resource.Resource) bool { return r.ID == m.Resource })
	}
	var changes []Change
	for _, v := range a.Volumes {
		switch found := v.Found; {
		case v.IsFolder() || !slices.ContainsFunc(v.Mounts, hasStep):
		case !found.Exists || !found.InUse && !found.HasData():
			changes = append(changes, newChange(Create, v.Volume, Size{}))
		case found.Key() != v.Key():
			change := newChange(Rename, v.Volume, found.Size)
			change.From = found.Label()
			changes = append(changes, change)
		case !found.InUse:
			changes = append(changes, newChange(Reuse, v.Volume, found.Size))
		}
	}
	for _, held := range a.inventory.Held {
		if held.InUse && held.HasData() && a.strands(held) {
			change := newChange(Leave, held.Volume, held.Size)
			change.Kind = held.Kind()
			changes = append(changes, change)
		}
	}
	return changes
}

// strands reports whether nothing that is declared uses a held volume.
func (a Assignment) strands(held Held) bool {
	return !slices.ContainsFunc(a.Volumes, func(v Assigned) bool { return v.reaches(held) })
}

// reaches reports whether v is a held volume, or a folder above or below it.
func (v Assigned) reaches(held Held) bool {
	return v.Source == held.Source || v.IsFolder() && (within(v.Source, held.Source) || within(held.Source, v.Source))
}
