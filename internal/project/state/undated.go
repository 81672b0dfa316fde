package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
)

// Contested finds the secrets to which a recovered state gives another value, when 0.1.0 made both values. Those have no
// time, so either may be the newer. It also returns the state with its own values dated, so that they win a recovery.
func (s State) Contested(recovered State) (names []string, preferred State) {
	theirs := recovered.underNamesOf(s)
	preferred = s.Clone()
	earliest := Succeeding(time.Time{}, time.Time{})
	for key, ours := range s.Shared {
		other := theirs.Shared[key]
		if other.ID != "" && other.ID != ours.ID && undated(ours.Changed, other.Changed) && ours.isSameSecret(other, key) {
			names = append(names, key)
			ours.Changed = earliest
			preferred.Shared[key] = ours
		}
	}
	for name, node := range preferred.Nodes {
		if s.hasOtherKeys(theirs, name) { // what was sealed to its former keys is of no use
			continue
		}
		for key, ours := range node.Secrets {
			other := theirs.Nodes[name].Secrets[key]
			if areTwoValues(ours.Sealed, other.Sealed) && !ours.SameValue(other) && undated(ours.Changed, other.Changed) {
				names = append(names, fmt.Sprintf("%s/%s", name, key))
				ours.Changed = earliest
				node.Secrets[key] = ours
			}
		}
		for i, ours := range node.Bindings {
			other := theirs.Binding(spec.Instance{Node: name, Module: ours.Module}, ours.Provision, ours.Provider)
			if other != nil && areTwoValues(ours.Credential, other.Credential) && undated(ours.Changed, other.Changed) {
				names = append(names, fmt.Sprintf("%s/%s/%s", name, ours.Module, ours.Provision))
				node.Bindings[i].Changed = earliest
			}
		}
	}
	slices.Sort(names)
	return names, preferred
}

func undated(a, b time.Time) bool { return a.IsZero() && b.IsZero() }

func areTwoValues(a, b string) bool { return a != "" && b != "" && a != b }
