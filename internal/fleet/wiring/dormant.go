package wiring

import (
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// dormantFor returns the logins that a new consumer may have had before an earlier apply removed it: on its
// own node, or else on others. A module that every node has doesn't move. Beside copies that still run,
// several that have left or that arrive are a change in their number, and no move.
func (p *placing) dormantFor(consumer *Placed) []state.DormantLogin {
	if len(p.origins(consumer)) > 0 {
		return nil
	}
	var here, elsewhere []state.DormantLogin
	for _, d := range p.dormant[consumer.Module] {
		switch {
		case d.Consumer == consumer.Instance:
			here = append(here, d)
		case p.placed[d.Consumer] == nil && !consumer.isOnEveryNode():
			elsewhere = append(elsewhere, d)
		}
	}
	if len(here) > 0 {
		return here
	}
	isAnother := func(d state.DormantLogin) bool { return d.Login != elsewhere[0].Login }
	if group := p.namesakes[consumer.Module]; len(group.stay) > 0 && (group.arriving > 1 || slices.ContainsFunc(elsewhere, isAnother)) {
		return nil
	}
	return elsewhere
}

func (p *Placed) isOnEveryNode() bool {
	return p.Cause == EveryNode || p.By != nil && p.By.isOnEveryNode()
}

// wakeLogin is keepLogin for a consumer that has no origins. It reports whether it found any login.
func (p *placing) wakeLogin(consumer *Placed) bool {
	var logins []spec.Login
	dormant := p.dormantFor(consumer)
	for _, d := range dormant {
		if len(p.stating[d.Login]) == 0 && !slices.Contains(logins, d.Login) {
			logins = append(logins, d.Login)
		}
	}
	if len(logins) > 0 {
		p.offerLogins(consumer, dormant[0].Consumer, logins)
	}
	return len(logins) > 0
}

// dormantOrigins leaves out a provider that has gone too. Its own data is guarded where it comes back.
func (p *placing) dormantOrigins(consumer *Placed, provision spec.Name) []origin {
	var origins []origin
	for _, d := range p.dormantFor(consumer) {
		if provider := p.placed[d.Provider]; d.Provision == provision && provider != nil && slices.Contains(provider.offers(), provision) {
			bound := state.Binding{Module: d.Consumer.Module, Provision: provision, Provider: d.Provider, Implied: d.Implied}
			origins = append(origins, origin{Binding: bound, consumer: d.Consumer, dormant: true})
		}
	}
	return origins
}
