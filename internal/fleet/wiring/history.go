package wiring

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// namesakes are the consumers with one name, on whichever nodes.
type namesakes struct {
	// stay have bindings in the state, and are still in the project. gone are only in the state.
	stay, gone []spec.Instance
	// arriving counts those that are only in the project.
	arriving int
}

// history is what the state says of consumers.
type history struct {
	archive   *state.Archive
	namesakes map[spec.Name]namesakes
	// dormantAt has the logins of removed consumers. dormantAway has them by name, without those whose consumers are back.
	dormantAt   map[spec.Instance][]state.DormantLogin
	dormantAway map[spec.Name][]state.DormantLogin
	// stating has the consumers that state each login.
	stating map[spec.Login][]spec.Instance
	// used has the modules of which the project has an instance.
	used map[spec.Name]bool
	// leaving has those of removed that still run, by their nodes.
	removed []removed
	leaving map[spec.Name][]state.DormantLogin

	// These remember answers that are the same for every copy that comes to a node.
	inheritances map[kin]Doubt
	lookalikes   map[renaming]Doubt
	movedFrom    map[requirement][]origin
}

// requirement is that of the consumers with one name.
type requirement struct{ consumer, provision spec.Name }

// readHistory comes once every module is placed.
func (p *placing) readHistory() {
	p.history = history{
		archive:      p.earlier.Archive(),
		namesakes:    map[spec.Name]namesakes{},
		dormantAt:    map[spec.Instance][]state.DormantLogin{},
		dormantAway:  map[spec.Name][]state.DormantLogin{},
		stating:      map[spec.Login][]spec.Instance{},
		used:         map[spec.Name]bool{},
		leaving:      map[spec.Name][]state.DormantLogin{},
		inheritances: map[kin]Doubt{},
		lookalikes:   map[renaming]Doubt{},
		movedFrom:    map[requirement][]origin{},
	}
	p.findNamesakes()
	dormant := p.earlier.DormantLogins()
	p.indexDormant(dormant)
	p.findRemoved(dormant)
}

func (p *placing) findNamesakes() {
	for _, node := range slices.Sorted(maps.Keys(p.earlier.Nodes)) {
		var seen []spec.Name
		for _, b := range p.earlier.Nodes[node].Bindings {
			if slices.Contains(seen, b.Module) {
				continue
			}
			seen = append(seen, b.Module)
			consumer := spec.Instance{Node: node, Module: b.Module}
			group := p.namesakes[b.Module]
			if p.placed[consumer] == nil {
				group.gone = append(group.gone, consumer)
			} else {
				group.stay = append(group.stay, consumer)
			}
			p.namesakes[b.Module] = group
		}
	}
	for _, placed := range p.placed {
		p.used[placed.Use.Module] = true
		if login := placed.Use.Login; login != "" {
			p.stating[login] = append(p.stating[login], placed.Instance)
		}
		if !p.isKnown(placed) && !placed.IsRecord() {
			group := p.namesakes[placed.Module]
			group.arriving++
			p.namesakes[placed.Module] = group
		}
	}
}

// isKnown reports whether the state has bindings of a consumer on the node where it is now.
func (p *placing) isKnown(consumer *Placed) bool {
	return slices.ContainsFunc(p.bindingsOf(consumer.Instance), func(b state.Binding) bool { return b.Stage != state.Left })
}

func (p *placing) bindingsOf(consumer spec.Instance) []state.Binding {
	return slices.DeleteFunc(slices.Clone(p.earlier.Nodes[consumer.Node].Bindings), func(b state.Binding) bool { return b.Module != consumer.Module })
}

// origin is a binding that a consumer had, on the node where it had it.
type origin struct {
	state.Binding
	consumer spec.Instance
	// dormant means that it was withdrawn, with its credential, in an earlier apply.
	dormant bool
}

func (o origin) isGranted() bool { return o.dormant || o.Credential != "" }

// boundBefore returns how a consumer got a provision: on its own node, or else as the consumers of its name that have left others.
// Of those that got it in the same way, it returns the first.
func (p *placing) boundBefore(consumer *Placed, provision spec.Name) []origin {
	gone := p.namesakes[consumer.Module].gone
	switch {
	case p.isKnown(consumer):
		if bound := p.earlier.Bound(consumer.Instance, provision); bound.Module != "" {
			return []origin{{Binding: bound, consumer: consumer.Instance}}
		}
		return nil
	case len(gone) == 0 && p.staysHome(consumer):
		return p.dormantOrigins(p.dormantAt[consumer.Instance], provision)
	}
	return remember(p.movedFrom, requirement{consumer.Module, provision}, func() []origin {
		if len(gone) == 0 {
			return distinctBy(p.dormantOrigins(p.dormantAway[consumer.Module], provision), origin.way)
		}
		return distinctBy(p.goneOrigins(gone, provision), origin.way)
	})
}

func (p *placing) goneOrigins(gone []spec.Instance, provision spec.Name) (origins []origin) {
	for _, earlier := range gone {
		bound := p.earlier.Bound(earlier, provision)
		if bound.Module == "" { // its old node may have been applied first
			for _, b := range p.bindingsOf(earlier) {
				if b.Provision == provision {
					bound = b
				}
			}
		}
		if bound.Module != "" {
			origins = append(origins, origin{Binding: bound, consumer: earlier})
		}
	}
	return origins
}

// way is all of an origin that the choice of a provider goes by.
type way struct {
	provider                spec.Instance
	local, implied, granted bool
}

func (o origin) way() way { return way{o.Provider, o.isLocal(), o.Implied, o.isGranted()} }

// loginOf returns the login that a consumer was last applied with, or else the one that it was about to get.
func (p *placing) loginOf(consumer spec.Instance) spec.Login {
	var former, inUse, other spec.Login
	for _, b := range p.bindingsOf(consumer) {
		former = cmp.Or(former, b.Former)
		other = cmp.Or(other, b.Login)
		if b.InUse() {
			inUse = cmp.Or(inUse, b.Login)
		}
	}
	return cmp.Or(former, inUse, other)
}

// keepLogin gives a consumer that states no login the one that it had, since its data goes by that.
func (p *placing) keepLogin(consumer *Placed) {
	if consumer.Use.Login != "" {
		return
	}
	if p.isKnown(consumer) {
		if login := p.loginOf(consumer.Instance); !p.staysWithOthers(consumer.Instance, login) {
			consumer.KeptLogin = login
		}
		return
	}
	doubt := p.inheritance(consumer)
	onlyHeir := doubt.Former.Node == consumer.Node || p.namesakes[consumer.Module].arriving == 1
	switch {
	case len(doubt.Logins) == 0:
		consumer.Doubt = p.doubtOfRename(consumer)
	case len(doubt.Logins) == 1 && onlyHeir && doubt.Kind != Stranger:
		consumer.KeptLogin = doubt.Logins[0]
	default:
		consumer.Doubt = doubt
	}
}

// inheritance returns the logins that the consumers of a new one's name have left.
func (p *placing) inheritance(consumer *Placed) Doubt {
	gone := p.namesakes[consumer.Module].gone
	if len(gone) == 0 && p.staysHome(consumer) {
		return consumer.inherit(p.unstated(p.dormantAt[consumer.Instance]))
	}
	return remember(p.inheritances, consumer.kin(), func() Doubt {
		if len(gone) == 0 {
			return consumer.inherit(p.unstated(p.dormantAway[consumer.Module]))
		}
		var left []state.DormantLogin
		for _, earlier := range gone {
			if login := p.loginOf(earlier); login != "" && !p.staysWithOthers(earlier, login) {
				left = append(left, state.DormantLogin{Consumer: earlier, Login: login, Likeness: p.archive.Likeness(earlier)})
			}
		}
		return consumer.inherit(left)
	})
}

func (p *Placed) inherit(left []state.DormantLogin) Doubt {
	if len(left) == 0 {
		return Doubt{}
	}
	doubt := Doubt{Kind: AnyCopy, Former: left[0].Consumer}
	if p.isStrangerTo(left[0].Likeness) {
		doubt.Kind = Stranger
	}
	for _, d := range left {
		doubt.Logins = append(doubt.Logins, d.Login)
	}
	doubt.Logins = distinct(doubt.Logins)
	return doubt
}

// staysWithOthers reports whether a consumer shared its login with one that still states it, and so keeps the data in use.
func (p *placing) staysWithOthers(consumer spec.Instance, login spec.Login) bool {
	for _, other := range p.stating[login] {
		for _, b := range p.bindingsOf(consumer) {
			theirs := p.earlier.Binding(other, b.Provision, b.Provider)
			if b.Credential != "" && theirs != nil && theirs.InUse() && cmp.Or(theirs.Former, theirs.Login) == login {
				return true
			}
		}
	}
	return false
}
