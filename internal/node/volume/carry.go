package volume

import (
	"errors"
	"fmt"
	"slices"
)

// Carry is a volume on another node, and the place on this one that is to get its data.
type Carry struct {
	From Held
	// To is the Source of the copy.
	To string
}

// Carries pairs each volume that a module has on another node with the one that takes its place.
// It fails unless all of the data has a place, and that holds nothing else.
func (a Assignment) Carries(module string, data []Held) ([]Carry, error) {
	var carries []Carry
	for _, held := range current(data) {
		wanted, err := a.counterpart(module, held)
		if err != nil {
			return nil, err
		}
		to := wanted.Source
		if wanted.Found.HasData() {
			to = wanted.Spare
		}
		isTaken := func(c Carry) bool { return c.To == to }
		overlaps := func(c Carry) bool {
			return held.IsFolder() && (within(held.Source, c.From.Source) || within(c.From.Source, held.Source))
		}
		switch {
		case held.Path == "":
			return nil, fmt.Errorf("the files of %s can't be read, since they lie on a device, on a share or in another engine", held.Source)
		case slices.ContainsFunc(held.Mounts, func(m Mount) bool { return m.Module() != held.Mounts[0].Module() }):
			return nil, fmt.Errorf("several modules use %s", held.Source)
		case to == "" || wanted.Found.InUse || wanted.IsFolder() && isSystemFolder(to):
			return nil, fmt.Errorf("%s has files of its own, or is in use, on the new node", wanted.Source)
		case held.File && !wanted.IsFolder(), slices.ContainsFunc(carries, isTaken), slices.ContainsFunc(carries, overlaps):
			return nil, fmt.Errorf("%s has no place of its own", held.Source)
		}
		carries = append(carries, Carry{From: held, To: to})
	}
	if len(carries) == 0 {
		return nil, errors.New("it has none that is current")
	}
	return carries, nil
}

// current returns the volumes that a module uses, or else those that it used last. An empty one counts, since it may yet be written.
func current(data []Held) []Held {
	return slices.DeleteFunc(slices.Clone(data), func(held Held) bool {
		return slices.ContainsFunc(data, func(other Held) bool {
			return other.InUse && !held.InUse || !held.InUse && other.Release > held.Release
		})
	})
}

// counterpart goes by a volume's name, or else by where it is mounted.
func (a Assignment) counterpart(module string, held Held) (Assigned, error) {
	sameName := func(v Assigned) bool { return v.Name == held.Name && (!v.IsFolder() || v.Source == held.Source) }
	sameTarget := func(v Assigned) bool {
		return anyMounts(v.Volume, held, func(m, earlier Mount) bool { return m.Target != "" && m.Target == earlier.Target })
	}
	for _, fits := range []func(Assigned) bool{sameName, sameTarget} {
		found := slices.DeleteFunc(a.of(module), func(v Assigned) bool { return !fits(v) })
		if len(found) == 1 {
			return found[0], nil
		}
	}
	return Assigned{}, fmt.Errorf("no single volume takes the place of %s; move the module first, and change its volumes afterwards", held.Label())
}

// Movable returns all that a module has on the node and could write to, with or without files.
func (i Inventory) Movable(module string) []Held {
	return slices.DeleteFunc(slices.Clone(i.Held), func(h Held) bool {
		belongs := slices.ContainsFunc(h.mounts(), func(m Mount) bool { return m.Module() == module })
		mayHaveData := h.HasData() || h.InUse && h.Exists && !h.Special && !h.File
		return !belongs || !h.Known || !mayHaveData || isSystemFolder(h.Source)
	})
}

// Expecting returns the inventory as it will be once some copies are whole. An unfinished copy that isn't among them holds no data.
func (i Inventory) Expecting(carries []Carry, names func(source string) Volume) Inventory {
	i.Held = slices.Clone(i.Held)
	for at, held := range i.Held {
		if held.Mark.Reason == Incoming {
			i.Held[at].Size = Size{}
		}
	}
	for _, c := range carries {
		i.Held = slices.DeleteFunc(i.Held, func(held Held) bool { return held.Source == c.To })
		copied := Held{Volume: names(c.To), Exists: true, File: c.From.File, Size: c.From.Size}
		copied.Size.Files = max(copied.Size.Files, 1)
		i.Held = append(i.Held, copied)
	}
	return i
}
