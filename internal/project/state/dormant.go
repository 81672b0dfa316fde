package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

// DormantLogin is the login of a consumer that has been removed. Its provider may still have data under it.
// The provider's node has the record, since the consumer's may be deleted and forgotten.
type DormantLogin struct {
	Consumer  spec.Instance `json:"consumer"`
	Provision spec.Name     `json:"provision"`
	Provider  spec.Instance `json:"provider"`
	Implied   bool          `json:"implied,omitempty"`
	Login     spec.Login    `json:"login"`
	// Likeness tells the consumer from another that comes to have its name.
	Likeness Likeness `json:"likeness,omitzero"`
}

// DormantLogins returns those that no consumer has taken up, or is about to.
func (s State) DormantLogins() []DormantLogin {
	live := s.liveBindings()
	return slices.DeleteFunc(s.allDormant(), live.supersede)
}

// liveBindings are the consumers and logins of the bindings that haven't left.
type liveBindings struct {
	consumers map[spec.Instance]bool
	logins    map[spec.Login]bool
}

func (s State) liveBindings() liveBindings {
	live := liveBindings{consumers: map[spec.Instance]bool{}, logins: map[spec.Login]bool{}}
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		if b.Stage != Left && b.isGranted() {
			live.consumers[consumer] = true
			live.logins[b.Login] = true
		}
	})
	return live
}

func (l liveBindings) supersede(d DormantLogin) bool {
	return l.consumers[d.Consumer] || l.logins[d.Login]
}

// isGranted holds also while a credential has been dropped, to be minted again.
func (b Binding) isGranted() bool { return b.Credential != "" || !b.Changed.IsZero() }

func (s State) eachBinding(visit func(consumer spec.Instance, b Binding)) {
	for name, node := range s.Nodes {
		for _, b := range node.Bindings {
			visit(spec.Instance{Node: name, Module: b.Module}, b)
		}
	}
}

// WithDormantLogins returns the state of an apply that has succeeded, with the logins of the consumers that have left.
// It drops those that were taken up, and those that a new consumer of their name has passed over since before.
func (s State) WithDormantLogins(before State) State {
	all := slices.Concat(s.DormantLogins(), before.removedUnderFormat1()) // the release may have pushed those out
	archive := before.Archive()
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		if b.Stage == Left && b.isGranted() {
			all = append(all, DormantLogin{
				Consumer:  consumer,
				Provision: b.Provision,
				Provider:  b.Provider,
				Implied:   b.Implied,
				Login:     b.Login,
				Likeness:  archive.Likeness(consumer),
			})
		}
	})
	passedOver := s.startedAfresh(before, slices.Concat(all, before.allDormant()))
	slices.SortStableFunc(all, compareDormant)
	live := s.liveBindings()
	byNode := map[spec.Name][]DormantLogin{}
	for _, d := range slices.CompactFunc(all, func(a, b DormantLogin) bool { return compareDormant(a, b) == 0 }) {
		if !live.supersede(d) && !passedOver[d.Consumer.Module] {
			byNode[d.Provider.Node] = append(byNode[d.Provider.Node], d)
		}
	}
	next := s.Clone()
	for name, node := range next.Nodes {
		node.Dormant = byNode[name]
		next.Nodes[name] = node
	}
	return next
}

func (s State) allDormant() []DormantLogin {
	var all []DormantLogin
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		all = append(all, s.Nodes[name].Dormant...)
	}
	return append(all, s.removedUnderFormat1()...)
}

// startedAfresh returns the names of the consumers that have come since before, with none of the dormant logins.
func (s State) startedAfresh(before State, dormant []DormantLogin) map[spec.Name]bool {
	names := map[spec.Name]bool{}
	known := map[spec.Instance]bool{}
	logins := map[spec.Login]bool{}
	before.eachBinding(func(consumer spec.Instance, b Binding) {
		if b.InUse() {
			known[consumer] = true
			logins[b.Login] = true
		}
	})
	for _, d := range dormant {
		logins[d.Login] = true
	}
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		if b.InUse() && b.isGranted() && !known[consumer] && !logins[b.Login] {
			names[b.Module] = true
		}
	})
	return names
}

func compareDormant(a, b DormantLogin) int {
	return cmp.Or(
		cmp.Compare(a.Consumer.String(), b.Consumer.String()),
		cmp.Compare(a.Provision, b.Provision),
		cmp.Compare(a.Provider.String(), b.Provider.String()),
		cmp.Compare(a.Login, b.Login),
	)
}

func (d *DormantLogin) rename(from, to spec.Instance) {
	if d.Consumer == from {
		d.Consumer = to
	}
	if d.Provider == from {
		d.Provider = to
		d.Implied = false
	}
}
