package volume

import (
	"path"
	"slices"
)

// Writer is a place that something writes which isn't one of the node's resources.
type Writer struct {
	// Container is the name of a running one in the node's engine. Process describes any other writer.
	Container string `json:"container,omitempty"`
	Process   string `json:"process,omitempty"`
	// Doubtful is enough to keep a new mount away, but not to call a node unhealthy.
	Doubtful bool `json:"doubtful,omitempty"`
	// Volume is the engine's name, if it mounts one of the engine's volumes.
	Volume string `json:"volume,omitempty"`
	// Path is where the place is on the node, with every link followed.
	Path string `json:"path,omitempty"`
}

func (w Writer) String() string {
	if w.Process != "" {
		return w.Process
	}
	return "the container " + w.Container
}

// LacksMountOf reports whether any of some volumes is to be written by a container that doesn't write it now.
func (i Inventory) LacksMountOf(wanted []Volume) bool {
	return slices.ContainsFunc(wanted, func(v Volume) bool {
		held := i.Find(v.Source)
		return slices.ContainsFunc(v.Mounts, func(m Mount) bool {
			isPresent := func(present Mount) bool { return present.writes() && present.Module() == m.Module() }
			return m.writes() && (!held.InUse || !slices.ContainsFunc(held.Mounts, isPresent))
		})
	})
}

// Writable returns the places where another writer could clash with the present mounts, or the wanted ones.
func (i Inventory) Writable(wanted []Volume) []Held {
	return slices.DeleteFunc(slices.Clone(i.Held), func(h Held) bool {
		isUsed := len(wanted) > 0 || h.InUse && slices.ContainsFunc(h.Mounts, Mount.writes)
		return !isUsed || !h.Exists || h.Special || h.Path == ""
	})
}

// Clash is a writable mount that someone else writes too.
type Clash struct {
	Wanted   Assigned
	Resource string
	Writer   Writer
}

// Path returns the one for an access that allows both writers.
func (c Clash) Path() string {
	if c.Wanted.IsFolder() {
		return c.Wanted.Source
	}
	return c.Wanted.Found.Path
}

// Clashes returns those of the mounts that their modules don't have yet. shared has, by module, the
// paths that it shares on purpose.
func (a Assignment) Clashes(shared map[string][]string) []Clash {
	var clashes []Clash
	for _, v := range a.Volumes {
		isNew := func(m Mount) bool { return !a.writes(m.Module(), v.Found) }
		clashes = append(clashes, a.inventory.clashesOn(v, isNew, shared)...)
	}
	return clashes
}

// Clashes returns those of the mounts that some resources have now.
func (i Inventory) Clashes(ids []string, shared map[string][]string) []Clash {
	isListed := func(m Mount) bool { return slices.Contains(ids, m.Resource) }
	i.Writers = slices.DeleteFunc(slices.Clone(i.Writers), func(w Writer) bool { return w.Doubtful })
	var clashes []Clash
	for _, held := range i.Held {
		if held.InUse {
			clashes = append(clashes, i.clashesOn(Assigned{Volume: held.Volume, Found: held}, isListed, shared)...)
		}
	}
	return clashes
}

// clashesOn names each other writer of a volume once.
func (i Inventory) clashesOn(v Assigned, counts func(Mount) bool, shared map[string][]string) []Clash {
	isShared := func(p string) bool { return p == "/" || within(v.Source, p) || within(v.Found.Path, p) }
	var clashes []Clash
	for _, m := range v.Mounts {
		if !m.writes() || !counts(m) || slices.ContainsFunc(shared[m.Module()], isShared) {
			continue
		}
		for _, writer := range i.Writers {
			isNamed := func(c Clash) bool { return c.Writer.String() == writer.String() }
			if writer.overlaps(v) && !slices.ContainsFunc(clashes, isNamed) {
				clashes = append(clashes, Clash{Wanted: v, Resource: m.Resource, Writer: writer})
			}
		}
	}
	return clashes
}

// writes reports whether one of a module's containers has a writable mount of the same place now.
func (a Assignment) writes(module string, found Held) bool {
	lineage := a.renames.lineage(module)
	isOwn := func(m Mount) bool { return m.writes() && slices.Contains(lineage, m.Module()) }
	return slices.ContainsFunc(a.inventory.Held, func(held Held) bool {
		same := held.Source == found.Source || held.Path != "" && held.Path == found.Path
		return same && held.InUse && slices.ContainsFunc(held.Mounts, isOwn)
	})
}

// overlaps reports whether both write the same files. A mount of a system folder, or of all of an engine's
// volumes, is a tool's view of the machine, and isn't taken for writing all that lies below it.
func (w Writer) overlaps(v Assigned) bool {
	own := v.Found.Path
	switch {
	case w.Volume == v.Source:
		return true
	case own == "" || w.Path == "" || v.Found.Special || holdsNoData(own):
		return false
	case own == w.Path:
		return true
	case within(own, w.Path):
		return !isEngineStorage(own) && !isSystemFolder(w.Path)
	default:
		return within(w.Path, own) && !isEngineStorage(w.Path) && !isSystemFolder(own) && !isSystemFolder(v.Source)
	}
}

// isEngineStorage reports whether a folder is where Docker or Podman keeps a volume's files.
func isEngineStorage(folder string) bool { return path.Base(folder) == "_data" }
