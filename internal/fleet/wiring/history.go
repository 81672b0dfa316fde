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

// readHistory comes once every module is placed.
func (p *placing) readHistory() {
	p.namesakes = map[spec.Name]namesakes{}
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
	p.dormant = map[spec.Name][]state.DormantLogin{}
	for _, d := range p.earlier.DormantLogins() {
		p.dormant[d.Consumer.Module] = append(p.dormant[d.Consumer.Module], d)
	}
	p.stating = map[spec.Login][]spec.Instance{}
	for _, placed := range p.placed {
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

// origins returns what a consumer was when it was last applied: itself, or the consumers of its name that
// have left other nodes. It returns nothing for one that is new.
func (p *placing) origins(consumer *Placed) []spec.Instance {
	if p.isKnown(consumer) {
		return []spec.Instance{consumer.Instance}
	}
	return p.namesakes[consumer.Module].gone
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

// boundBefore returns how each of a consumer's origins got a provision.
func (p *placing) boundBefore(consumer *Placed, provision spec.Name) (origins []origin) {
	for _, earlier := range p.origins(consumer) {
		bound := p.earlier.Bound(earlier, provision)
		if bound.Module == "" && earlier.Node != consumer.Node { // its old node may have been applied first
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
	return append(origins, p.dormantOrigins(consumer, provision)...)
}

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
	var logins []spec.Login
	origins := p.origins(consumer)
	if len(origins) == 0 {
		if !p.wakeLogin(consumer) {
			p.noteReplaced(consumer)
		}
		return
	}
	for _, earlier := range origins {
		if login := p.loginOf(earlier); login != "" && !p.staysWithOthers(earlier, login) && !slices.Contains(logins, login) {
			logins = append(logins, login)
		}
	}
	p.offerLogins(consumer, origins[0], logins)
}

// offerLogins gives a consumer the one login that can be meant, or else notes those that may be.
func (p *placing) offerLogins(consumer *Placed, from spec.Instance, logins []spec.Login) {
	if len(logins) == 1 && (from.Node == consumer.Node || p.namesakes[consumer.Module].arriving == 1) {
		consumer.KeptLogin = logins[0]
	} else {
		consumer.PossibleLogins = logins
	}
}

// noteReplaced finds the consumer that a new one may be, if it was renamed without renamed_from.
func (p *placing) noteReplaced(consumer *Placed) {
	for _, b := range p.earlier.Nodes[consumer.Node].Bindings {
		earlier := spec.Instance{Node: consumer.Node, Module: b.Module}
		movesAway := p.namesakes[b.Module].arriving > 0
		if b.Credential == "" || !b.InUse() || p.placed[earlier] != nil || movesAway {
			continue
		}
		login := p.loginOf(earlier)
		if p.earlier.ModulesOn(consumer.Node)[b.Module] == consumer.Use.Module && len(p.stating[login]) == 0 {
			consumer.Replaces = b.Module
			consumer.PossibleLogins = []spec.Login{login}
			return
		}
	}
	p.noteRenamedElsewhere(consumer)
}

// noteRenamedElsewhere finds the logins of a new consumer's former name on other nodes. A rename is followed only within a node.
func (p *placing) noteRenamedElsewhere(consumer *Placed) {
	former := consumer.Use.RenamedFrom
	if former == "" && consumer.module != nil && consumer.Module == consumer.Use.Module {
		former = consumer.module.RenamedFrom
	}
	if group := p.namesakes[former]; group.arriving == 0 {
		for _, earlier := range group.gone {
			login := p.loginOf(earlier)
			if login != "" && len(p.stating[login]) == 0 && !slices.Contains(consumer.PossibleLogins, login) {
				consumer.PossibleLogins = append(consumer.PossibleLogins, login)
			}
		}
	}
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
