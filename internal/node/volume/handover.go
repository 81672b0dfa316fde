package volume

import "slices"

// Handover is a volume that one resource ceases to write, and that another writes from then on. The two must not run together.
type Handover struct {
	From Mount
	To   Mount
}

// Handovers compares the volumes that are in use at two moments.
func Handovers(before, after []Volume) []Handover {
	var handovers []Handover
	for _, now := range after {
		at := slices.IndexFunc(before, func(v Volume) bool { return v.Source == now.Source })
		if at < 0 {
			continue
		}
		was := before[at]
		for _, from := range was.writersBesides(now) {
			for _, to := range now.writersBesides(was) {
				handovers = append(handovers, Handover{From: from, To: to})
			}
		}
	}
	return handovers
}

// writersBesides returns v's writable mounts, but none of a resource that writes other too.
func (v Volume) writersBesides(other Volume) []Mount {
	return slices.DeleteFunc(slices.Clone(v.Mounts), func(m Mount) bool {
		return !m.writes() || slices.ContainsFunc(other.Mounts, func(theirs Mount) bool { return theirs.writes() && theirs.Resource == m.Resource })
	})
}
