package volume

import "slices"

// Listed returns the volumes that exist, and the folders and files in which a module has or had data.
func (i Inventory) Listed() []Held {
	return slices.DeleteFunc(slices.Clone(i.Held), func(h Held) bool {
		return !h.Exists || h.Compose || h.IsFolder() && (!h.HasData() || isSystemFolder(h.Source))
	})
}

// Declarer returns the id of a resource that would use a held volume, or "". The declaration's images needn't be known:
// a container that isn't on the node yet is taken to want the volumes that its image declared before.
func (a Assignment) Declarer(held Held) string {
	for _, v := range a.Volumes {
		if v.Source == held.Source {
			return v.Mounts[0].Resource
		}
	}
	for _, r := range a.resources {
		isSame := func(earlier Mount) bool { return a.renames.sameResource(Mount{Resource: r.ID}, earlier) }
		isPresent := func(other Held) bool { return other.InUse && slices.ContainsFunc(other.Mounts, isSame) }
		if held.Implicit && slices.ContainsFunc(held.Mounts, isSame) && !slices.ContainsFunc(a.inventory.Held, isPresent) {
			return r.ID
		}
	}
	return ""
}
