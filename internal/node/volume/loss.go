package volume

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
)

// Loss is a volume that a resource would start on, while the data that seems to be its own lies in another.
type Loss struct {
	Wanted Assigned
	// Data is the other volume. It is zero if the node that has it couldn't be asked.
	Data Held
	// Module is the one that Data belongs to.
	Module string
	Cause  Cause
	// StillMounted means that some resource goes on using Data.
	StillMounted bool
	// SameModule means that Data is of the wanted volume's module, under any of its names.
	SameModule bool
}

// Cause is what seems to have happened.
type Cause int

// The causes.
const (
	// Remounted is a change of a resource's own mounts.
	Remounted Cause = iota
	// ImageMoved means that a new image declares its volume at another path.
	ImageMoved
	// Covered means that the wanted volume is mounted over a part of the other.
	Covered
	ResourceRenamed
	ModuleRenamed
	// Moved means that the data is on another node.
	Moved
	// Imported means that the data is in the volume that Compose made for the same stack.
	Imported
)

// Context is what the project knows of a node's modules.
type Context struct {
	// Definitions has the name of what each module is an instance of, for those that the node has or had.
	Definitions map[string]string
	// Abandoned are the modules whose data the user has given up.
	Abandoned map[string]bool
}

// Losses returns those whose data is on the same node. Each volume with data is named once.
func (a Assignment) Losses(c Context) []Loss {
	var losses []Loss
	for _, held := range newestFirst(a.inventory.Held) {
		if !held.Known || !held.HasData() {
			continue
		}
		for _, v := range a.Volumes {
			if v.Source == held.Source || !v.lacksDataOf(held) {
				continue
			}
			if loss, found := a.lossOf(v, held, c); found {
				losses = append(losses, loss)
				break
			}
		}
	}
	return append(losses, a.lossesToCompose()...)
}

// lacksDataOf reports whether v is empty, or was last used before held. A user who has filled
// a new volume or a folder by hand since held last changed has moved the data.
func (v Assigned) lacksDataOf(held Held) bool {
	found := v.Found
	if found.Special {
		return false
	}
	outdated := found.isLeftBehind() && held.isNewerThan(found)
	if v.IsFolder() {
		outdated = outdated && !isSystemFolder(v.Source) && found.Stamp.isOlderThan(held.Stamp)
	}
	return !found.HasData() || found.IsBlankBeside(held) || outdated || v.isOutdatedCopyOf(held)
}

func (a Assignment) lossOf(v Assigned, held Held, c Context) (Loss, bool) {
	for _, m := range v.Mounts {
		if a.isInPlace(v, m) {
			continue
		}
		for _, earlier := range held.mounts() {
			pair := pair{wanted: v.Volume, mount: m, held: held, earlier: earlier}
			if cause, related := a.relate(pair, c); related && a.mayHold(v, held) {
				loss := Loss{Wanted: v, Data: held, Module: earlier.Module(), Cause: cause, StillMounted: !a.strands(held)}
				loss.SameModule = slices.Contains(a.renames.lineage(v.Module), held.Module)
				return loss, true
			}
		}
	}
	return Loss{}, false
}

// mayHold reports whether v could be the place for held's data. A file that is mounted on its own is often just
// configuration, so it goes only with what a container finds at the same path or around it, and never with a managed file.
func (a Assignment) mayHold(v Assigned, held Held) bool {
	if !held.File && !v.Found.File {
		return true
	}
	overlaps := func(m, earlier Mount) bool {
		covers := within(string(earlier.Target), string(m.Target))
		replaces := v.Found.File && within(string(m.Target), string(earlier.Target))
		return m.Target != "" && earlier.Target != "" && (covers || replaces)
	}
	return anyMounts(v.Volume, held, overlaps) && !a.isManaged(v)
}

// isManaged reports whether v is a file whose content a resource decides.
func (a Assignment) isManaged(v Assigned) bool {
	return v.IsFolder() && slices.ContainsFunc(a.resources, func(r resource.Resource) bool {
		p, writes := r.Path()
		return writes && resource.Is[*resource.File](r) && !r.IsSeed() && v.Source == string(p)
	})
}

// isInPlace reports whether one of v's mounts is there already.
func (a Assignment) isInPlace(v Assigned, m Mount) bool {
	return v.Found.InUse && slices.ContainsFunc(v.Found.Mounts, func(present Mount) bool { return a.renames.samePlace(m, present) })
}

// parts reports whether a module gives a held volume up, and no other takes it over. One that has been
// mounting it all along, as a backup tool does, takes nothing over.
func (a Assignment) parts(module string, held Held) bool {
	return !slices.ContainsFunc(a.Volumes, func(v Assigned) bool {
		return v.reaches(held) && slices.ContainsFunc(v.Mounts, func(m Mount) bool {
			return !a.isInPlace(v, m) || slices.Contains(a.renames.lineage(m.Module()), module)
		})
	})
}

// pair is a mount that is wanted, and an earlier one of a volume with data.
type pair struct {
	wanted  Volume
	mount   Mount
	held    Held
	earlier Mount
}

func (p pair) sameTarget() bool { return p.mount.Target != "" && p.mount.Target == p.earlier.Target }

func (p pair) sameImage() bool { return p.mount.Image != "" && p.mount.Image == p.earlier.Image }

// looksAlike reports whether the mounts of two modules are those of one program. Names alone count only
// while the earlier one is in use, since unrelated modules share names such as "data".
func (p pair) looksAlike() bool {
	_, name := resource.SplitID(p.mount.Resource)
	_, earlierName := resource.SplitID(p.earlier.Resource)
	sameNames := name == earlierName && p.wanted.Name == p.held.Name && p.mount.Target == p.earlier.Target
	return p.sameTarget() && p.sameImage() || p.held.InUse && sameNames
}

// relate says whether the earlier mount's data is what the wanted one should have.
func (a Assignment) relate(p pair, c Context) (Cause, bool) {
	module := p.mount.Module()
	earlierModule := p.earlier.Module()
	switch {
	case a.renames.sameResource(p.mount, p.earlier):
		return a.relateWithinResource(p)
	case !a.parts(earlierModule, p.held):
		return 0, false
	case slices.Contains(a.renames.lineage(module), earlierModule):
		bothVolumes := !p.wanted.IsFolder() && !p.held.IsFolder()
		sameChange := p.held.InUse && (p.sameTarget() || p.sameImage() && bothVolumes)
		return ResourceRenamed, sameChange || p.looksAlike()
	case c.Abandoned[earlierModule] && !p.held.InUse:
		return 0, false
	case a.declares(earlierModule):
		return ResourceRenamed, p.held.InUse && p.sameTarget() && p.sameImage()
	default:
		sameDefinition := c.Definitions[module] == c.Definitions[earlierModule] && !isSystemFolder(p.held.Source)
		return ModuleRenamed, a.arrives(module) && !a.wasRestored(module) && sameDefinition || p.looksAlike()
	}
}

func (a Assignment) relateWithinResource(p pair) (Cause, bool) {
	current := p.held.InUse || a.arrives(p.mount.Module())
	switch {
	case p.mount.Target == p.earlier.Target:
		return Remounted, p.held.InUse || a.parts(p.earlier.Module(), p.held)
	case p.held.InUse && slices.Contains(p.held.Covered, p.mount.Target):
		return Covered, !a.isManaged(Assigned{Volume: p.wanted})
	case p.wanted.Implicit && p.earlier.ImageVolume && !a.imageDeclares(p.mount, p.earlier.Target):
		return ImageMoved, current
	default:
		return Remounted, current && a.parts(p.earlier.Module(), p.held)
	}
}

func (a Assignment) imageDeclares(m Mount, target resource.Location) bool {
	return slices.Contains(a.inventory.ImageVolumes[m.Image], target)
}

func (a Assignment) declares(module string) bool {
	return slices.ContainsFunc(a.resources, func(r resource.Resource) bool { return r.Module() == module })
}

// arrives reports whether a module uses no volume on the node now.
func (a Assignment) arrives(module string) bool {
	lineage := a.renames.lineage(module)
	return !slices.ContainsFunc(a.inventory.Held, func(held Held) bool {
		return held.InUse && slices.ContainsFunc(held.Mounts, func(m Mount) bool { return slices.Contains(lineage, m.Module()) })
	})
}

// of returns the volumes that a module uses.
func (a Assignment) of(module string) []Assigned {
	return slices.DeleteFunc(slices.Clone(a.Volumes), func(v Assigned) bool {
		return !slices.ContainsFunc(v.Mounts, func(m Mount) bool { return m.Module() == module })
	})
}

// wasRestored reports whether someone has put data in place for a module. A folder that it only mounts,
// such as a share, may always have had files.
func (a Assignment) wasRestored(module string) bool {
	return slices.ContainsFunc(a.of(module), func(v Assigned) bool {
		isOwn := !v.IsFolder() || a.declaresFolder(module, v.Source)
		return v.Found.HasData() && !v.Found.Known && isOwn && !isSystemFolder(v.Source)
	})
}

func (a Assignment) declaresFolder(module, folder string) bool {
	return slices.ContainsFunc(a.resources, func(r resource.Resource) bool {
		directory, isDirectory := r.Body.(*resource.Directory)
		return isDirectory && r.Module() == module && string(directory.Path) == folder
	})
}

// Arrivals returns the modules that begin to use volumes on the node, in order.
func (a Assignment) Arrivals() []string {
	var modules []string
	for _, v := range a.Volumes {
		if !slices.Contains(modules, v.Module) && a.arrives(v.Module) {
			modules = append(modules, v.Module)
		}
	}
	return modules
}

// MayLack reports whether any of a module's volumes could be without its data.
func (a Assignment) MayLack(module string) bool {
	newest := Held{InUse: true, Size: Size{Bytes: 1}, Stamp: Stamp{Changed: math.MaxInt64}}
	return slices.ContainsFunc(a.of(module), func(v Assigned) bool { return v.lacksDataOf(newest) || v.mayBeCopy() })
}

// Departed is a module that the project no longer puts on another node.
type Departed struct {
	Module string
	// Running means that it hasn't been removed there yet.
	Running bool
	// Same means that it is the arriving module by name, or another instance that gives way to it.
	Same bool
	// Data is what it has there. That is only known if Asked.
	Data  []Held
	Asked bool
}

// Pattern is equal for departed modules that LossTo tells apart only by the age of their data.
func (d Departed) Pattern() string {
	parts := []string{fmt.Sprint(d.Module, d.Running, d.Asked)}
	for _, held := range d.Data {
		parts = append(parts, fmt.Sprintf("%q %t %t %v", held.Name, held.InUse, held.File, held.mounts()))
	}
	return strings.Join(parts, "\n")
}

// AtItsNewest returns d with data that is newer than any other. What misses none of that misses none with its Pattern.
func (d Departed) AtItsNewest() Departed {
	d.Data = slices.Clone(d.Data)
	for i := range d.Data {
		d.Data[i].Release = math.MaxInt
		d.Data[i].Stamp = Stamp{Changed: math.MaxInt64}
	}
	return d
}

// LossTo returns the loss of a module that arrives without the data that it has on another node.
func (a Assignment) LossTo(module string, from Departed) (Loss, bool) {
	whole := from.Same && !a.wasRestored(module)
	for _, v := range a.of(module) {
		if !from.Asked && whole && v.lacksDataOf(Held{InUse: from.Running}) && !a.holdsDeclaredFiles(v) {
			return Loss{Wanted: v, Module: from.Module, Cause: Moved}, true
		}
		for _, held := range newestFirst(from.Data) {
			alike := anyMounts(v.Volume, held, func(m, earlier Mount) bool {
				p := pair{wanted: v.Volume, mount: m, held: held, earlier: earlier}
				return from.Same && m.Target == earlier.Target || from.Running && p.looksAlike()
			})
			if (alike || whole && !a.hasData(module)) && v.lacksDataOf(held) && a.mayHold(v, held) {
				return Loss{Wanted: v, Data: held, Module: from.Module, Cause: Moved}, true
			}
		}
	}
	return Loss{}, false
}

// Copied reports whether an arriving module starts on data that it didn't leave on the node itself: that in a place which
// it never used, or in a folder that has been filled since the data last changed on the node where it still runs.
func (a Assignment) Copied(module string, from Departed) bool {
	return slices.ContainsFunc(a.of(module), func(v Assigned) bool {
		refilled := v.IsFolder() && from.Running && len(from.Data) > 0 && !slices.ContainsFunc(from.Data, v.lacksDataOf)
		return v.Found.HasData() && !isSystemFolder(v.Source) && !a.holdsDeclaredFiles(v) && (!v.Found.Known || refilled)
	}) || a.wasRestored(module)
}

// MayBeCopied reports whether Copied holds for any departed module.
func (a Assignment) MayBeCopied(module string) bool {
	return a.Copied(module, Departed{Running: true, Data: []Held{{}}})
}

func (a Assignment) hasData(module string) bool {
	return slices.ContainsFunc(a.of(module), func(v Assigned) bool { return v.Found.HasData() && !v.Found.File && !isSystemFolder(v.Source) })
}

// holdsDeclaredFiles reports whether v is a file that Outfit writes, or a folder for such files. A seed is its program's.
func (a Assignment) holdsDeclaredFiles(v Assigned) bool {
	return v.IsFolder() && slices.ContainsFunc(a.resources, func(r resource.Resource) bool {
		p, writes := r.Path()
		return writes && !resource.Is[*resource.Directory](r) && !r.IsSeed() && within(string(p), v.Source)
	})
}
