package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

// removedUnderFormat1 returns the logins of the consumers that only the kept releases still have, since format 1
// stored no dormant logins. The first apply that succeeds stores them, and from then on this returns nothing.
func (s State) removedUnderFormat1() []DormantLogin {
	for _, release := range s.Releases {
		if release.Clock != 0 && release.Outcome == Applied {
			return nil
		}
	}
	archive := s.Archive()
	arrived := s.latestArrivals()
	var dormant []DormantLogin
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		seen := map[spec.Name]bool{}
		for _, b := range s.Nodes[name].Bindings {
			seen[b.Module] = true
		}
		for _, entry := range slices.Backward(s.Nodes[name].History) {
			setup := s.Setups[entry.Setup]
			for _, b := range setup.Bindings {
				// One of its name that came later has started afresh, and may have data of its own by now.
				if seen[b.Module] || arrived[b.Module] > entry.Number || s.Nodes[name].successor(b.Module) != "" {
					continue
				}
				if d, granted := archive.loginOf(spec.Instance{Node: name, Module: b.Module}, b); granted {
					dormant = append(dormant, d)
				}
			}
			for module := range setup.Instances {
				seen[module] = true
			}
		}
	}
	return dormant
}

// latestArrivals returns, by the names of today's consumers, the last release in which one came to its node.
func (s State) latestArrivals() map[spec.Name]int {
	arrived := map[spec.Name]int{}
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		for _, entry := range s.Nodes[consumer.Node].History {
			if _, has := s.Setups[entry.Setup].Instances[b.Module]; has && b.InUse() {
				arrived[b.Module] = max(arrived[b.Module], entry.Number)
				return
			}
		}
	})
	return arrived
}

// loginOf works out the login of a binding in a consumer's last setup, and whether the provider granted it.
func (a *Archive) loginOf(consumer spec.Instance, b Binding) (_ DormantLogin, granted bool) {
	use, manifest := a.last(consumer)
	_, provider := a.last(b.Provider)
	var slug spec.Slug
	if written := manifest.Get("slug"); written != nil {
		slug = spec.Slug(written.Text)
	}
	return DormantLogin{
		Consumer:  consumer,
		Provision: b.Provision,
		Provider:  b.Provider,
		Implied:   b.Implied,
		Login:     cmp.Or(use.Login, b.Login, use.DerivedLogin(consumer.Node, slug)),
		Likeness:  LikenessOf(use.Module, manifest),
	}, provider.Get("grants").Has(string(b.Provision))
}
