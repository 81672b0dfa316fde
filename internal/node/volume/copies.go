package volume

import (
	"fmt"
	"slices"
)

// Stamp tells how recent a folder's files are. A folder can't take another name, as a volume can, so
// this is how one that has been filled again is told from one that was left behind.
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
