package volume

import (
	"fmt"
	"slices"
)

// Stamp tells how recent a volume's or folder's files are. It tells a current copy from an outdated one,
// and a folder that has been filled again from one that was left behind.
type Stamp struct {
	// Identity is the same on two nodes only for a folder that they share, or for equal files.
	Identity string `json:"identity,omitempty"`
	// Changed is when any of the files last changed or arrived, in Unix nanoseconds.
	Changed int64 `json:"changed,omitempty"`
}

func (s Stamp) isOlderThan(other Stamp) bool {
	return s.Identity != "" && s.Identity != other.Identity && s.Changed < other.Changed
}

// isLeftBehind reports whether h was in use once, and isn't now.
func (h Held) isLeftBehind() bool { return h.Known && !h.InUse }

// mayBeCopy reports whether v has files that no resource of the node put there.
func (v Assigned) mayBeCopy() bool {
	return v.Found.HasData() && !v.Found.Known && !isSystemFolder(v.Source)
}

// isOutdatedCopyOf reports whether v is to take held's place, and was filled before held last changed.
func (v Assigned) isOutdatedCopyOf(held Held) bool {
	sameTarget := func(m, earlier Mount) bool { return m.Target != "" && m.Target == earlier.Target }
	replaces := held.Compose || anyMounts(v.Volume, held, sameTarget)
	return replaces && v.mayBeCopy() && v.Found.Stamp.isOlderThan(held.Stamp)
}

// HasOutdatedCopy reports whether a module would start on a copy of some data that has changed since.
func (a Assignment) HasOutdatedCopy(module string, data []Held) bool {
	return slices.ContainsFunc(a.of(module), func(v Assigned) bool { return slices.ContainsFunc(data, v.isOutdatedCopyOf) })
}

// withCopy is for a volume that returns to one which was left behind. That may hold the only copy of
// something, so newer data goes into a spare beside it, which takes its place once it has files.
// One in another engine gives way at once, so that the ledger goes on knowing both.
func (a Assignment) withCopy(v Assigned, wanted []Volume) Assigned {
	if v.IsFolder() || !v.Found.isLeftBehind() {
		return v
	}
	isDeclared := func(other Volume) bool { return other.Source == v.Spare }
	for n := 2; v.Spare == "" || a.inventory.Find(v.Spare).Known || slices.ContainsFunc(wanted, isDeclared); n++ {
		v.Spare = fmt.Sprintf("%s-%d", a.namer(v.Module, v.Name), n)
	}
	copied := a.inventory.Find(v.Spare)
	if !copied.HasData() && !v.Found.Unreachable {
		return v
	}
	v.Source = v.Spare
	copied.Volume = v.Volume
	return Assigned{Volume: v.Volume, Found: copied}
}

// newestFirst puts the volume that a module used last before those that it had left earlier.
func newestFirst(held []Held) []Held {
	return slices.SortedStableFunc(slices.Values(held), func(a, b Held) int {
		switch {
		case a.isNewerThan(b):
			return -1
		case b.isNewerThan(a):
			return 1
		default:
			return 0
		}
	})
}
